#include "daemon/watch/run_poller.h"

#include <algorithm>

#include "core/layouts/save_files.h"
#include "core/lifecycle/verdicts.h"
#include "core/tiers/state.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::size_t kMaxSpots = 20'000;
constexpr std::size_t kMaxNames = 5'000;  // A folder with more holds data, and no runs.
constexpr std::size_t kMaxSignedSaves = 16;
constexpr std::size_t kMaxStampsOfSave = 4;
constexpr std::size_t kMaxSavesInTurn = 1'000;
constexpr std::size_t kTurnsOfLook = 4;
constexpr int kQuietPerPause = 100;
// A save may be known for one only by what lies this far inside it.
constexpr int kLevelsOfSave = 2;

std::optional<Stamp> stamp_of(Context& context, const std::string& path) {
  const std::optional<FileStatus> status = context.disk.status_of(path);
  return status ? std::optional(status->stamp) : std::nullopt;
}

std::uint64_t hash_of(const Run& run) {
  std::uint64_t sum = 0;
  for (const Save& save : run.saves) {
    for (const std::string& member : save.members) sum += hash(join(save.folder, member)).low;
  }
  for (const std::string& name : run.pointed_at) sum += hash(name).low;
  return sum;
}

// The save's first member, and then the markers in that.
std::vector<std::string> telling_paths(const Holding& holding) {
  const Save& save = *holding.checkpoint->save;
  std::vector<std::string> paths{holding.paths.front()};
  for (const std::string& name : markers_of(save)) {
    const std::string path = join(save.folder, name);
    if (paths.size() < kMaxStampsOfSave && is_within(path, paths.front())) paths.push_back(path);
  }
  return paths;
}

// Those that may still change: the unfinished, and the last written of each series. The last first.
std::vector<const Holding*> unsettled_saves(Survey& survey) {
  std::vector<const Holding*> saves;
  for (const Series& series : survey.series()) {
    const Holding* last = nullptr;
    for (const Holding& holding : series.holdings) {
      if (!holding.checkpoint->save) continue;
      if (series.is_judged && !is_complete(holding)) {
        saves.push_back(&holding);
      } else if (last == nullptr || holding.usage.last_change > last->usage.last_change) {
        last = &holding;
      }
    }
    if (last != nullptr) saves.push_back(last);
  }
  std::ranges::sort(saves, std::greater(), [](const Holding* h) { return h->usage.last_change; });
  saves.resize(std::min(saves.size(), kMaxSignedSaves));
  return saves;
}

}  // namespace

RunPoller::RunPoller(std::string top, Pace pace) : top_(std::move(top)), pace_(pace) {
  spots_[top_];
}

// In waves, since a look finds folders to look at. No spot is added or erased during one.
std::set<std::string> RunPoller::poll(Context& context, const Settings& settings) {
  const StorageView view(context);
  const Layouts layouts(view, settings);
  const Instant start = Scheduler::now();
  std::set<std::string> runs;
  std::set<std::string> seen;
  while (true) {
    std::vector<Sight> sights;
    for (const auto& [path, spot] : spots_) {
      if (spot.next_look <= start && seen.insert(path).second) sights.push_back({path});
    }
    if (sights.empty()) return runs;
    for_each_index(context.scheduler, sights.size(), context.depth(), [&](std::size_t i) {
      go_on_after([&] { look(context, layouts, sights[i]); },
                  [&](const Error& error) {
                    spots_.at(sights[i].path).stamp.doubt();
                    context.reporter.warn(error.what());
                  });
      Spot& spot = spots_.at(sights[i].path);
      const Duration quiet = context.caller.now() - spot.changed;
      spot.next_look = start + std::clamp<Duration>(quiet / kQuietPerPause, {}, pace_.longest);
    });
    for (Sight& sight : sights) {
      take_in(context, sight);
      runs.merge(sight.runs);
    }
  }
}

void RunPoller::look(Context& context, const Layouts& layouts, Sight& sight) {
  Spot& spot = spots_.at(sight.path);
  const std::optional<FileStatus> status = context.disk.status_of(sight.path);
  sight.is_gone = !status || status->type != FileType::kFolder;
  if (sight.is_gone) {
    spot = {.changed = context.caller.now()};
    return;
  }
  sight.has_changed = spot.stamp.differs_from(status->stamp);
  spot.changed = std::max(spot.changed, time_from_ns(status->stamp.mtime_ns));
  if (spot.stamp.needs_listing(status->stamp)) list(context, layouts, sight);
  if (!sight.runs.contains(sight.path) && have_changed(context, layouts, spot))
    sight.runs.insert(sight.path);
}

void RunPoller::list(Context& context, const Layouts& layouts, Sight& sight) {
  const std::string& path = sight.path;
  const Run found = layouts.find_run_alone(path);
  std::uint64_t& known = spots_.at(path).saves;
  if (!found.saves.empty() && hash_of(found) != known)
    sight.runs.insert(run_of(layouts, path, found.saves.front()));
  known = hash_of(found);

  const StorageView view(context);
  const std::vector<std::string> all = view.names(path);
  std::set<std::string> names(all.begin(), all.end());
  for (const Save& save : found.saves) {
    if (save.folder != path) continue;
    for (const std::string& member : save.members) {
      names.erase(member);
      if (spots_.contains(join(path, member))) sight.members.push_back(join(path, member));
    }
  }
  if (names.size() > kMaxNames) {
    if (path == top_) context.reporter.warn(path + " holds too many names to look for runs in it");
    return;
  }
  std::vector<std::string> others;
  for (const std::string& name : names) {
    if (!is_own_name(name) && !spots_.contains(join(path, name)))
      others.push_back(join(path, name));
  }
  view.for_each(others.size(), [&](std::size_t i) {
    const std::optional<FileStatus> status = context.disk.status_of(others[i]);
    if (status && status->type == FileType::kFolder) sight.new_folders.push_back(others[i]);
  });
}

// The outermost folder whose saves lie where this one does, as a sweep would find it.
std::string RunPoller::run_of(const Layouts& layouts, const std::string& folder,
                              const Save& save) const {
  std::string above = top_;
  for (const std::string& name : split_path(relative_to(folder, top_))) {
    if (std::ranges::count(layouts.find_run_alone(above).saves, save.folder, &Save::folder) > 0)
      break;
    above = join(above, name);
  }
  return above;
}

bool RunPoller::have_changed(Context& context, const Layouts& layouts, Spot& spot) {
  const Signs& signs = spot.signs;
  const auto differs = [&](const Sign& sign) {
    return stamp_of(context, sign.first) != sign.second;
  };
  if (std::ranges::any_of(signs.stamps, differs)) return true;
  for (std::size_t i = 0; i < std::min(signs.in_turn.size(), kTurnsOfLook); ++i) {
    if (differs(signs.in_turn[spot.turn++ % signs.in_turn.size()])) return true;
  }
  return std::ranges::any_of(signs.unfinished, [&](const std::string& path) {
    const std::optional<Save> save = layouts.find_save(path);
    return save && layouts.inspect(*save).state == CheckpointState::kComplete;
  });
}

void RunPoller::take_in(Context& context, const Sight& sight) {
  if (!knows(sight.path)) return;
  if (sight.is_gone) return forget(sight.path);
  for (const std::string& member : sight.members) {
    if (knows(member) && !spots_.at(member).holds_series) forget(member);
  }
  for (const std::string& folder : sight.new_folders) {
    if (spots_.size() >= kMaxSpots) {
      context.reporter.warn(top_ + " holds too many folders to look for runs in them all; " +
                            "track or watch the runs themselves");
      break;
    }
    spots_[folder];
  }
  std::string above = sight.path;
  for (int level = 0; sight.has_changed && level < kLevelsOfSave && above != top_; ++level) {
    above = parent_of(above);
    if (!knows(above)) continue;
    spots_.at(above).stamp.doubt();
    spots_.at(above).next_look = {};
  }
}

void RunPoller::forget(const std::string& path) {
  if (path != top_) spots_.erase(path);
  spots_.erase(spots_.lower_bound(path + '/'), spots_.lower_bound(path + char{'/' + 1}));
}

void RunPoller::learn_from(Survey& survey, Time now) {
  const std::string& run = survey.tracked().path;
  if (!knows(run)) return;
  Spot& spot = spots_.at(run);
  spot.signs = {};
  const auto sign_of = [&](const std::string& path) {
    const Snapshot::Node* node = survey.snapshot().node(path);
    return Sign(path, node != nullptr ? std::optional(node->stamp) : std::nullopt);
  };
  const std::vector<const Holding*> unsettled = unsettled_saves(survey);
  for (const Holding* holding : unsettled) {
    const Checkpoint& checkpoint = *holding->checkpoint;
    for (const std::string& path : telling_paths(*holding))
      spot.signs.stamps.push_back(sign_of(path));
    if (checkpoint.inspection && !is_complete(*holding) &&
        !is_abandoned(holding->usage.last_change, true, now))
      spot.signs.unfinished.push_back(checkpoint.path);
    spot.changed = std::max(spot.changed, holding->usage.last_change);
  }
  for (const Series& series : survey.series()) {
    if (is_within(series.folder, run) && spots_.size() < kMaxSpots)
      spots_[series.folder].holds_series = true;
    for (const Holding& holding : series.holdings) {
      if (!holding.checkpoint->save || std::ranges::count(unsettled, &holding) > 0 ||
          spot.signs.in_turn.size() == kMaxSavesInTurn)
        continue;
      const std::vector<std::string> paths = telling_paths(holding);
      const auto marker = std::find_if(paths.begin() + 1, paths.end(), [&](const auto& path) {
        return survey.snapshot().node(path) != nullptr;
      });
      spot.signs.in_turn.push_back(sign_of(marker != paths.end() ? *marker : paths.front()));
    }
  }
}

}  // namespace stage
