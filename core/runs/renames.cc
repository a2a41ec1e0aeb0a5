#include "core/runs/renames.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "core/holds/hold.h"
#include "core/items/storage_view.h"
#include "core/layouts/layouts.h"
#include "core/records/cluster.h"
#include "core/records/rename_log.h"
#include "core/runs/tracked.h"
#include "io/base/path.h"
#include "io/engine/tasks.h"
#include "io/fs/links.h"

namespace stage {
namespace {

constexpr std::size_t kMaxFormerNames = 32;
constexpr std::size_t kMaxAskedModels = 8;
constexpr std::chrono::days kLostAnchorLife{90};

using Renames = std::vector<Rename>;

// Moves the pins, rules and run records of renamed folders. It writes every new record before it
// removes an old one. So a kill or a full disk loses none, and the next command repeats the move.
class Relocation {
 public:
  // A rename from a path to itself exempts that path from the rename of a folder above it. Unless
  // `is_certain`, the new place may be a backup, which the rules of the old place must not prune.
  Relocation(Context& context, Renames renames, bool is_certain)
      : context_(context), renames_(std::move(renames)), is_certain_(is_certain) {
    std::ranges::copy_if(renames_, std::back_inserter(moves_),
                         [](const Rename& one) { return one.from != one.to; });
  }

  // Writes the records for the new paths, and returns whether all of them could be written.
  bool write_new(const std::vector<RunRecord>& runs) {
    for (const RunRecord& run : runs) {
      if (run.has_past() && has_moved(run.run.path)) runs_.push_back(run);
    }
    std::set<std::string> pinned;
    for (const Rename& move : moves_) {
      context_.reporter.note(move.from + " is now " + move.to);
      attempt([&] { pinned.merge(pinned_paths(context_, move.from)); });
    }
    for (const std::string& path : pinned) attempt([&] { carry_pin(path); });
    tracked_ = read_tracked(context_);
    for (const Tracked& one : tracked_) attempt([&] { carry(one); });
    for (const RunRecord& run : runs_) attempt([&] { carry(run); });
    return is_written_;
  }

  // Removes the records for the old paths. Requires: write_new() has returned true.
  void clear_old() {
    if (!moves_.empty()) attempt([&] { RenameLog::add(context_, moves_); });
    // Rules are for future runs too, so an old path stays tracked if one can still be made there.
    for (const Tracked& one : tracked_) {
      attempt([&] {
        const auto takes_its_path = [&](const Tracked& other) {
          return renamed(renames_, other.path) == one.path;
        };
        if (has_moved(one.path) && std::ranges::none_of(tracked_, takes_its_path) &&
            (one.inherits || one.is_carried || context_.tier_of(one.path) == nullptr ||
             resolve_path(context_.disk, one.path).path != one.path))
          remove_tracked(context_, one.path);
      });
    }
    std::set<std::string> taken;
    for (const std::string& path : pins_) taken.insert(renamed(renames_, path));
    for (const std::string& path : pins_) {
      if (!taken.contains(path)) attempt([&] { unpin(context_, path); });
    }
    for (const RunRecord& run : runs_) {
      attempt([&] {
        change_run_record(context_, run.run.path, [&](RunRecord& stored) {
          if (stored.run == run.run) stored = stored.successor(0);
        });
      });
    }
  }

  void attempt(const std::function<void()>& write) {
    go_on_after(write, [&](const Error& error) {
      context_.reporter.warn(std::string("could not record a rename: ") + error.what());
      is_written_ = false;
    });
  }

 private:
  bool has_moved(const std::string& path) const { return renamed(renames_, path) != path; }

  // Moves the pin on `path`. Anything that was moved out of the pinned folder gets a pin of its
  // own.
  void carry_pin(const std::string& path) {
    if (has_moved(path)) {
      pins_.insert(path);
      pin(context_, renamed(renames_, path));
    }
    for (const Rename& move : moves_) {
      if (is_within(move.from, path) && !is_within(move.to, renamed(renames_, path)))
        pin(context_, move.to);
    }
  }

  void carry(Tracked tracked) const {
    if (!has_moved(tracked.path)) return;
    tracked.path = renamed(renames_, tracked.path);
    const Tracked* there = tracked_holding(tracked_, tracked.path);
    const bool is_exempt = there != nullptr && there->path == tracked.path &&
                           !there->rules.may_drop() && !has_moved(there->path);
    if (is_exempt || context_.tier_of(tracked.path) == nullptr) return;
    if (!is_certain_ && there == nullptr) tracked.rules = {};
    tracked.is_carried = true;
    write_tracked(context_, tracked);
  }

  void carry(RunRecord record) const {
    const RunName old{record.run.path, record.run.generation};
    const std::string path = renamed(renames_, old.path);
    keep_rules(tracked_holding(tracked_, old.path), path);
    std::vector<RunName> former = record.run.names();
    if (former.size() > kMaxFormerNames) former.erase(former.begin() + 1);
    record.seen.was_emptied = false;
    change_run_record(context_, path, [&](RunRecord& there) {
      if (std::ranges::count(there.run.former, old) > 0) return;
      record.run = there.successor(hash(old.path).low + old.generation).run;
      record.run.former = former;
      there = record;
    });
    anchor_run(context_, read_run_record(context_, path));
  }

  // Tracks `run` by itself if it needs that after leaving the tracked folder `left`. Whoever moves
  // a run to where no rule prunes may want to save it from the rules, so those are not carried
  // there. But they hardly want to leave it to the purge, or to share it.
  void keep_rules(const Tracked* left, const std::string& run) const {
    const std::vector<Tracked> all = read_tracked(context_);
    const Tracked* now = tracked_holding(all, run);
    const Tier* tier = context_.tier_of(run);
    if (left == nullptr || tier == nullptr) return;
    Tracked own = *left;
    own.path = run;
    own.share = left->share && now != nullptr && now->share;
    if (now == nullptr || !now->rules.may_drop()) own.rules = {};
    const bool is_needed =
        now == nullptr ? tier->purge_after.has_value()
                       : now->path != run &&
                             (own.rules != now->rules || own.share != now->share ||
                              !is_same_project(context_, own.shell_settings, now->shell_settings));
    if (!is_needed) return;
    own.inherits = false;
    own.is_carried = true;
    write_tracked(context_, own);
    context_.reporter.note(run + " is now tracked on its own, since it was moved out of " +
                           left->path);
  }

  Context& context_;
  const Renames renames_;
  const bool is_certain_;
  Renames moves_;
  std::set<std::string> pins_;
  std::vector<Tracked> tracked_;
  std::vector<RunRecord> runs_;
  bool is_written_ = true;
};

std::vector<RunRecord> readable_run_records(Context& context) {
  return read_run_records(context,
                          [&](const Error& error) { context.reporter.warn(error.what()); });
}

bool is_in(Context& context, const SeenSave& save, const std::string& folder) {
  return save.sample != 0 &&
         sample_of(StorageView(context), std::vector{join(folder, save.name)}).hash == save.sample;
}

bool has_a_save_of(Context& context, const RunRecord& record, const std::string& folder) {
  return std::ranges::any_of(record.seen.saves,
                             [&](const SeenSave& save) { return is_in(context, save, folder); });
}

// Whether `path`, which has the anchor's inode, is the same folder. Without a birth time the inode
// may have been reused, except on Lustre, so then one of the run's saves must be there.
bool is_surely_the_same(Context& context, const Anchor& anchor, const std::string& path,
                        const std::vector<RunRecord>& runs) {
  const bool has_birth = anchor.id.is_surely(FileId::of(context.disk.status_of(path)));
  const Renames rename{{anchor.path, path}};
  return has_birth || context.disk.enter_folder(parent_of(path)).file_system().is_lustre ||
         std::ranges::any_of(runs, [&](const RunRecord& run) {
           return is_within(run.run.path, anchor.path) &&
                  has_a_save_of(context, run, renamed(rename, run.run.path));
         });
}

// A link on the way does not count: a link that was left at the old name leads to the new place.
bool is_at_its_path(Context& context, const Anchor& anchor) {
  const ResolvedPath place = resolve_path(context.disk, anchor.path);
  return place.path == anchor.path && anchor.id.matches(FileId::of(place.status));
}

// Whether the run's path still has one of its saves, or any save if it is still the same folder.
// The folder alone shows nothing, since rsync leaves empty folders behind.
bool is_still_at_its_path(Context& context, const RunRecord& record) {
  const ResolvedPath place = resolve_path(context.disk, record.run.path);
  if (place.path != record.run.path || !place.status) return false;
  if (has_unnumbered_save_of(context, record.seen, place.path)) return true;
  const StorageView view(context);
  const Layouts layouts(view, context.settings);
  return std::ranges::any_of(
      layouts.find_in_run(Entries(view, place.path)).saves, [&](const FoundCheckpoint& save) {
        const std::uint64_t sample = sample_of(view, save).hash;
        return sample != 0 &&
               (record.seen.folder.matches(FileId::of(place.status)) ||
                std::ranges::count(record.seen.saves, sample, &SeenSave::sample) > 0);
      });
}

void note_loss(Context& context, Anchor anchor) {
  const std::vector<Tracked> tracked = read_tracked(context);
  if (std::ranges::count(tracked, anchor.path, &Tracked::path) > 0 &&
      !context.disk.status_of(anchor.path))
    context.reporter.warn(anchor.path +
                          " has vanished; if you moved it, run stage track on its new path");
  anchor.lost_since = context.caller.now();
  Anchors(context).put(anchor);
}

std::vector<std::uint64_t> anchored_samples(const SeenRun& seen) {
  if (seen.saves.empty()) return {};
  return {seen.saves.front().sample, seen.saves.back().sample};
}

}  // namespace

bool has_unnumbered_save_of(Context& context, const SeenRun& seen, const std::string& folder) {
  auto newest = seen.saves | std::views::reverse | std::views::take(kMaxAskedModels);
  return std::ranges::any_of(newest, [&](const SeenSave& save) {
    return !save.key.is_set() && is_in(context, save, folder);
  });
}

bool follow_moved_tiers(Context& context) {
  bool has_moved = false;
  for (const auto& move : moved_tiers(context)) {
    const Renames renames{{move.first, move.second}};
    const auto is_this = [&](const RenameLog::Entry& entry) { return entry.rename == renames[0]; };
    if (context.tier_of(move.second) == nullptr ||
        std::ranges::any_of(RenameLog::read(context).entries, is_this))
      continue;
    Relocation relocation(context, renames, true);
    if (relocation.write_new(readable_run_records(context))) relocation.clear_old();
    has_moved = true;
  }
  return has_moved;
}

bool follow_renames(Context& context, const Tier* tier, std::vector<Anchor> anchors,
                    const std::vector<std::string>& near) {
  std::erase_if(anchors, [&](const Anchor& one) { return context.tier_of(one.path) != tier; });
  const Anchors store(context);
  const Problem ignore = [&](const Error& error) { context.reporter.detail(error.what()); };
  Renames renames;
  std::vector<Anchor> lost;
  // Most anchors share their folder with many others, so the way there is checked once.
  std::map<std::string, bool> is_linked;
  for (const Anchor& anchor : anchors) is_linked[parent_of(anchor.path)] = false;
  for (auto& folder : is_linked)
    go_on_after(
        [&] { folder.second = resolve_path(context.disk, folder.first).path != folder.first; },
        ignore);
  for_each_index(context.scheduler, anchors.size(), context.depth(), [&](std::size_t i) {
    const Anchor& anchor = anchors[i];
    const auto check = [&] {
      if (!is_linked.at(parent_of(anchor.path)) &&
          anchor.id.matches(FileId::of(context.disk.status_of(anchor.path)))) {
        renames.push_back({anchor.path, anchor.path});
        if (anchor.lost_since) store.put({anchor.path, anchor.id});
      } else if (!anchor.lost_since) {
        lost.push_back(anchor);
      } else if (*anchor.lost_since < context.caller.now() - kLostAnchorLife) {
        store.remove(anchor.id);
      }
    };
    go_on_after(check, ignore);
  });
  if (lost.empty()) return false;

  std::vector<std::string> first = near;
  for (const Anchor& anchor : lost)
    go_on_after([&] { first.push_back(parent_of(resolve_path(context.disk, anchor.path).path)); },
                ignore);
  const std::vector<std::string> places = search_for(context, lost, first);
  const Renames in_place = renames;
  std::optional<std::vector<RunRecord>> runs;
  std::vector<Anchor> found;
  for (std::size_t i = 0; i < lost.size(); ++i) {
    if (!places[i].empty() && !runs) runs = readable_run_records(context);
    if (places[i].empty() || !is_surely_the_same(context, lost[i], places[i], *runs)) continue;
    // If another folder has since been recorded at the old path, the records belong to that folder.
    if (std::ranges::count(in_place, lost[i].path, &Rename::from) == 0) {
      renames.push_back({lost[i].path, places[i]});
      found.push_back({places[i], lost[i].id});
    }
  }
  Relocation relocation(context, renames, true);
  if (!found.empty() && !relocation.write_new(*runs)) return true;
  relocation.clear_old();
  for (Anchor& anchor : lost) {
    anchor.path = renamed(renames, anchor.path);
    const bool is_found = std::ranges::count(found, anchor.id, &Anchor::id) > 0;
    go_on_after([&] { is_found ? store.put(anchor) : note_loss(context, anchor); }, ignore);
  }
  return !found.empty();
}

bool follow_renames_at(Context& context, const std::string& path, const FileId& expected) {
  bool has_moved = follow_moved_tiers(context);
  const Anchors store(context);
  std::vector<Anchor> suspects;
  std::vector<std::string> near;
  if (const auto anchor = store.find(expected); anchor && !anchor->lost_since)
    suspects.push_back(*anchor);
  const std::string top = context.root_above(path);
  for (std::string at = path; at != top; at = parent_of(at)) {
    const std::optional<Anchor> anchor = store.find(FileId::of(context.disk.status_of(at)));
    if (!anchor || anchor->path == at) continue;
    suspects.push_back({anchor->path, anchor->id});
    near.push_back(parent_of(at));
  }
  std::set<const Tier*> tiers;
  for (const Anchor& suspect : suspects) tiers.insert(context.tier_of(suspect.path));
  for (const Tier* tier : tiers) {
    std::vector<Anchor> anchors = tier != nullptr ? store.all() : std::vector<Anchor>();
    for (const Anchor& suspect : suspects) {
      std::erase_if(anchors, [&](const Anchor& one) { return one.id == suspect.id; });
      anchors.push_back(suspect);
    }
    has_moved = follow_renames(context, tier, std::move(anchors), near) || has_moved;
  }
  return has_moved;
}

bool follow_renames_around(Context& context, const std::string& path) {
  const bool has_moved = follow_renames_at(context, path);
  const Anchors store(context);
  const auto has_left = [&](const Anchor& one) { return !is_at_its_path(context, one); };
  return (std::ranges::any_of(store.near(path), has_left) &&
          follow_renames(context, context.tier_of(path), store.all())) ||
         has_moved;
}

bool follow_copied_run(Context& context, const std::string& run, const std::string& save,
                       std::uint64_t sample) {
  const std::optional<Anchor> anchor = Anchors(context).find_sample(sample);
  if (!anchor || anchor->path == run) return false;
  // A run's folder with only its final model left looks like a save of the folder above it.
  if (is_within(anchor->path, run) && is_within(save, anchor->path)) return false;
  const RunRecord present = read_run_record(context, anchor->path);
  // If another run has taken the old path, only the name of this one is left.
  const bool is_replaced = present.run.generation != anchor->generation;
  const RunRecord record = is_replaced ? RunRecord{.run = RunId{anchor->path, anchor->generation},
                                                   .seen = SeenRun{.was_emptied = true}}
                                       : present;
  const Tier* tier = context.tier_of(anchor->path);
  // Where the purge has taken the run, this may be a backup of it in another tier, and the run's
  // job still needs its copies at the old path.
  const bool is_purged =
      tier != nullptr && tier->purge_after && tier != context.tier_of(run) &&
      !record.seen.saves.empty() &&
      may_be_purged(record.seen.saves.back().modified, *tier->purge_after, context.caller.now());
  // A file system that is not mounted leaves an empty folder.
  const std::string top = tier != nullptr ? context.root_of(*tier) : parent_of(anchor->path);
  const bool may_be_unmounted =
      StorageView(context).names(nearest_folder(context.disk, top)).empty();
  if (is_purged || may_be_unmounted || is_still_at_its_path(context, record)) return false;
  Relocation relocation(context, {{anchor->path, run}}, false);
  if (relocation.write_new({record}) && !is_replaced) relocation.clear_old();
  return true;
}

void anchor_run(Context& context, const RunRecord& record, const SeenRun& before) {
  const Anchors store(context);
  if (record.seen.folder != before.folder) store.add_parents_of(record.run.path);
  store.add(record.run.path);
  const std::vector<std::uint64_t> old = anchored_samples(before);
  const std::vector<std::uint64_t> now = anchored_samples(record.seen);
  for (const std::uint64_t sample : std::set(now.begin(), now.end())) {
    if (sample != 0 && std::ranges::count(old, sample) == 0)
      store.put_sample(sample, {.path = record.run.path, .generation = record.run.generation});
  }
  for (const std::uint64_t sample : old) {
    if (std::ranges::count(now, sample) == 0) store.remove_sample(sample);
  }
}

}  // namespace stage
