#include "daemon/watch/run_poller.h"

#include <algorithm>

#include "core/layouts/save_files.h"
#include "core/tiers/state.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::size_t kMaxFolders = 20'000;
constexpr std::size_t kMaxNames = 5'000;  // A folder with more names is taken for a data set.
constexpr std::size_t kMaxActiveSaves = 16;
constexpr std::size_t kMaxStampsOfSave = 4;
constexpr std::size_t kMaxSavesInTurn = 1'000;
constexpr std::size_t kOlderSavesPerPoll = 4;
// A folder is left out of the polls for a hundredth of the time for which it has been quiet.
constexpr int kQuietPerPause = 100;
// The file by which a save is recognized may lie this many folders deep in it.
constexpr int kLevelsOfSave = 2;

std::optional<Stamp> stamp_of(Context& context, const std::string& path) {
  const std::optional<FileStatus> status = context.disk.status_of(path);
  return status ? std::optional(status->stamp) : std::nullopt;
}

std::uint64_t hash_of(const FolderScan& run) {
  std::uint64_t sum = 0;
  for (const FoundCheckpoint& save : run.saves) {
    for (const std::string& member : save.members) sum += hash(join(save.folder, member)).low;
  }
  for (const std::string& name : run.pointed_at) sum += hash(name).low;
  return sum;
}

// The paths whose stamps show a change of the save: its first member, and the marker files in that.
std::vector<std::string> probe_paths(const SeriesEntry& entry) {
  const FoundCheckpoint& save = *entry.checkpoint->save;
  std::vector<std::string> paths{entry.paths.front()};
  for (const std::string& name : markers_of(save)) {
    const std::string path = join(save.folder, name);
    if (paths.size() < kMaxStampsOfSave && is_within(path, paths.front())) paths.push_back(path);
  }
  return paths;
}

// The saves that may still change, the last written first: those that are unfinished, and the last
// written of each series.
std::vector<const SeriesEntry*> active_saves(Survey& scan) {
  std::vector<const SeriesEntry*> saves;
  for (const Series& series : scan.series()) {
    const SeriesEntry* last = nullptr;
    for (const SeriesEntry& entry : series.entries) {
      if (!entry.checkpoint->save) continue;
      if (series.is_judged && !is_complete(entry)) {
        saves.push_back(&entry);
      } else if (last == nullptr || entry.usage.last_change > last->usage.last_change) {
        last = &entry;
      }
    }
    if (last != nullptr) saves.push_back(last);
  }
  std::ranges::sort(saves, std::greater(),
                    [](const SeriesEntry* h) { return h->usage.last_change; });
  saves.resize(std::min(saves.size(), kMaxActiveSaves));
  return saves;
}

}  // namespace

RunPoller::RunPoller(std::string top, PollIntervals intervals)
    : top_(std::move(top)), intervals_(intervals) {
  folders_[top_];
}

// This works in waves, since a poll finds more folders to poll. No folder is added or erased during
// a wave, whose tasks hold references into the map.
std::set<std::string> RunPoller::poll(Context& context, const Settings& settings) {
  const StorageView view(context);
  const Layouts layouts(view, settings);
  const Instant start = Scheduler::now();
  std::set<std::string> runs;
  std::set<std::string> seen;
  while (true) {
    std::vector<PollResult> results;
    for (const auto& [path, polled] : folders_) {
      if (polled.next_look <= start && seen.insert(path).second) results.push_back({path});
    }
    if (results.empty()) return runs;
    for_each_index(context.scheduler, results.size(), context.depth(), [&](std::size_t i) {
      go_on_after([&] { look(context, layouts, results[i]); },
                  [&](const Error& error) {
                    folders_.at(results[i].path).stamp.doubt();
                    context.reporter.warn(error.what());
                  });
      PolledFolder& polled = folders_.at(results[i].path);
      const Duration quiet = context.caller.now() - polled.changed;
      polled.next_look =
          start + std::clamp<Duration>(quiet / kQuietPerPause, {}, intervals_.longest);
    });
    for (PollResult& result : results) {
      apply(context, result);
      runs.merge(result.runs);
    }
  }
}

void RunPoller::look(Context& context, const Layouts& layouts, PollResult& result) {
  PolledFolder& polled = folders_.at(result.path);
  const std::optional<FileStatus> status = context.disk.status_of(result.path);
  result.is_gone = !status || status->type != FileType::kFolder;
  if (result.is_gone) {
    polled = {.changed = context.caller.now()};
    return;
  }
  result.has_changed = polled.stamp.differs_from(status->stamp);
  polled.changed = std::max(polled.changed, time_from_ns(status->stamp.mtime_ns));
  if (polled.stamp.needs_listing(status->stamp)) list(context, layouts, result);
  if (!result.runs.contains(result.path) && have_changed(context, layouts, polled))
    result.runs.insert(result.path);
}

void RunPoller::list(Context& context, const Layouts& layouts, PollResult& result) {
  const std::string& path = result.path;
  const FolderScan found = layouts.find_run_alone(path);
  std::uint64_t& known = folders_.at(path).saves;
  if (!found.saves.empty() && hash_of(found) != known)
    result.runs.insert(run_of(layouts, path, found.saves.front()));
  known = hash_of(found);

  const StorageView view(context);
  const std::vector<std::string> all = view.names(path);
  std::set<std::string> names(all.begin(), all.end());
  for (const FoundCheckpoint& save : found.saves) {
    if (save.folder != path) continue;
    for (const std::string& member : save.members) {
      names.erase(member);
      if (folders_.contains(join(path, member))) result.members.push_back(join(path, member));
    }
  }
  if (names.size() > kMaxNames) {
    if (path == top_)
      context.reporter.warn(
          path +
          " holds too many files to look for runs in it; track or watch the runs themselves");
    return;
  }
  std::vector<std::string> others;
  for (const std::string& name : names) {
    if (!is_own_name(name) && !folders_.contains(join(path, name)))
      others.push_back(join(path, name));
  }
  view.for_each(others.size(), [&](std::size_t i) {
    const std::optional<FileStatus> status = context.disk.status_of(others[i]);
    if (status && status->type == FileType::kFolder) result.new_folders.push_back(others[i]);
  });
}

// The run that a sweep would assign `save` to: the outermost folder among whose saves it is found.
std::string RunPoller::run_of(const Layouts& layouts, const std::string& folder,
                              const FoundCheckpoint& save) const {
  std::string above = top_;
  for (const std::string& name : split_path(relative_to(folder, top_))) {
    if (std::ranges::count(layouts.find_run_alone(above).saves, save.folder,
                           &FoundCheckpoint::folder) > 0)
      break;
    above = join(above, name);
  }
  return above;
}

bool RunPoller::have_changed(Context& context, const Layouts& layouts, PolledFolder& polled) {
  const Probes& probes = polled.probes;
  const auto differs = [&](const Probe& probe) {
    return stamp_of(context, probe.first) != probe.second;
  };
  if (std::ranges::any_of(probes.stamps, differs)) return true;
  for (std::size_t i = 0; i < std::min(probes.in_turn.size(), kOlderSavesPerPoll); ++i) {
    if (differs(probes.in_turn[polled.turn++ % probes.in_turn.size()])) return true;
  }
  return std::ranges::any_of(probes.unfinished, [&](const std::string& path) {
    const std::optional<FoundCheckpoint> save = layouts.find_save(path);
    return save && layouts.inspect(*save).state == CheckpointState::kComplete;
  });
}

void RunPoller::apply(Context& context, const PollResult& result) {
  if (!knows(result.path)) return;
  if (result.is_gone) return forget(result.path);
  for (const std::string& member : result.members) {
    if (knows(member) && !folders_.at(member).holds_series) forget(member);
  }
  for (const std::string& folder : result.new_folders) {
    if (folders_.size() >= kMaxFolders) {
      context.reporter.warn(top_ + " holds too many folders to look for runs in them all; " +
                            "track or watch the runs themselves");
      break;
    }
    folders_[folder];
  }
  std::string above = result.path;
  for (int level = 0; result.has_changed && level < kLevelsOfSave && above != top_; ++level) {
    above = parent_of(above);
    if (!knows(above)) continue;
    folders_.at(above).stamp.doubt();
    folders_.at(above).next_look = {};
  }
}

void RunPoller::forget(const std::string& path) {
  if (path != top_) folders_.erase(path);
  folders_.erase(folders_.lower_bound(path + '/'), folders_.lower_bound(path + char{'/' + 1}));
}

void RunPoller::learn_from(Survey& scan, Time now) {
  const std::string& run = scan.tracked().path;
  if (!knows(run)) return;
  PolledFolder& polled = folders_.at(run);
  polled.probes = {};
  const auto probe_of = [&](const std::string& path) {
    const Snapshot::Node* node = scan.snapshot().node(path);
    return Probe(path, node != nullptr ? std::optional(node->stamp) : std::nullopt);
  };
  const std::vector<const SeriesEntry*> active = active_saves(scan);
  for (const SeriesEntry* entry : active) {
    const Checkpoint& checkpoint = *entry->checkpoint;
    for (const std::string& path : probe_paths(*entry))
      polled.probes.stamps.push_back(probe_of(path));
    if (checkpoint.inspection && !is_complete(*entry) &&
        !is_abandoned(entry->usage.last_change, true, now))
      polled.probes.unfinished.push_back(checkpoint.path);
    polled.changed = std::max(polled.changed, entry->usage.last_change);
  }
  for (const Series& series : scan.series()) {
    if (is_within(series.folder, run) && folders_.size() < kMaxFolders)
      folders_[series.folder].holds_series = true;
    for (const SeriesEntry& entry : series.entries) {
      if (!entry.checkpoint->save || std::ranges::count(active, &entry) > 0 ||
          polled.probes.in_turn.size() == kMaxSavesInTurn)
        continue;
      const std::vector<std::string> paths = probe_paths(entry);
      const auto marker = std::find_if(paths.begin() + 1, paths.end(), [&](const auto& path) {
        return scan.snapshot().node(path) != nullptr;
      });
      polled.probes.in_turn.push_back(probe_of(marker != paths.end() ? *marker : paths.front()));
    }
  }
}

}  // namespace stage
