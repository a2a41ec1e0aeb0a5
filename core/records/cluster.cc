#include "core/records/cluster.h"

#include <algorithm>
#include <set>

#include "core/records/known_roots.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr const char* kClustersSection = "/clusters";
constexpr const char* kClustersFile = "clusters.json";
constexpr std::size_t kMaxKnownRoots = 256;
constexpr std::chrono::days kSoonestPurge{7};

RecordStore<KnownRoots> store_of_roots(Context& context) { return {context, kClustersSection}; }

// With one cluster, a damaged record can be made anew.
KnownRoots read_known_roots(Context& context) {
  const RecordStore<KnownRoots> store = store_of_roots(context);
  try {
    return store.find(kClustersFile).value_or(KnownRoots());
  } catch (const Error& error) {
    if (error.failure() != Failure::kDamaged ||
        context.disk.status_of(join(user_state_root(context.caller), folder_of_cluster(1))))
      throw;
  }
  store.remove(kClustersFile);
  return {};
}

// The tiers that are the same on all nodes of a cluster, and that $HOME does not bring along.
std::vector<const Tier*> tiers_of_cluster(Context& context) {
  const Tier* home = context.settings.find_tier("home");
  std::vector<const Tier*> tiers;
  for (const Tier& tier : context.settings.tiers) {
    if (tier.name == "local" || tier.name == "ram") continue;
    if (home == nullptr || !is_within(context.root_of(tier), context.root_of(*home)))
      tiers.push_back(&tier);
  }
  return tiers;
}

bool root_is_here(Context& context, const KnownRoot& root) {
  const std::optional<KnownRoot> seen = look_at_root(context, root.tier, root.path, &root);
  return seen && root.is_same_storage(*seen);
}

// What a tracked path's record says of where it was tracked.
struct TrackedPlace {
  std::string path;
  std::vector<std::string> tier_paths;
  std::int64_t since_ns = 0;

  static constexpr const char* kFormat = "tracked";
  static TrackedPlace decode(const StoredRecord& stored) {
    TrackedPlace place{stored.json.text("path"), {}, stored.json.signed_number("since_ns")};
    const StoredJson settings = stored.json.object("settings");
    for (const std::string& key : settings.keys()) {
      if (key.ends_with(".path") && key != "tiers.home.path" && key != "tiers.local.path")
        place.tier_paths.push_back(settings.text(key.c_str()));
    }
    return place;
  }
};

// Compares the storage that is here with that on record.
class ClusterFinder {
 public:
  ClusterFinder(Context& context, KnownRoots& known, bool trusts_empty)
      : context_(context), known_(known), trusts_empty_(trusts_empty) {}

  ClusterChoice choose() {
    // Clusters may share a lasting tier, but each has a scratch area of its own.
    for (const bool is_in_use : {true, false}) {
      for (const KnownRoot& root : known_.roots) {
        if (root.is_purged && is_a_tiers_root(root.path) == is_in_use && is_here(root))
          return {.number = root.cluster};
      }
    }
    const std::vector<TrackedPlace> unsorted = unsorted_places();
    if (known_.roots.empty() && unsorted.empty()) return {.is_new = true};

    const std::set<unsigned> found = clusters_with_a_root_here();
    if (found.size() == 1) return {.number = *found.begin()};
    if (!found.empty()) return {.number = *found.begin(), .is_guess = true, .has_rivals = true};
    if (std::ranges::any_of(unsorted, [&](const auto& one) { return was_tracked_here(one); }))
      return {.is_new = true};
    // A scratch folder that was made anew lies on the same file system as before.
    for (const KnownRoot& root : known_.roots) {
      const auto replaces_it = [&](const KnownRoot& seen) {
        return seen.path == root.path && seen.mount == root.mount &&
               seen.mount_id.is_surely(root.mount_id);
      };
      if (std::ranges::any_of(present(), replaces_it)) return {.number = root.cluster};
    }
    if (failure_ && !known_.roots.empty()) throw Error(*failure_);
    unsigned last = 0;
    for (const KnownRoot& root : known_.roots) last = std::max(last, root.cluster);
    if (!failure_ && std::ranges::any_of(present(), [&](auto& one) { return is_other(one); }))
      return {.number = last + 1, .is_new = true};
    return {.is_guess = true, .has_rivals = last > 0};
  }

  void record(unsigned cluster) {
    for (KnownRoot seen : present()) {
      const auto earlier = std::ranges::find_if(known_.roots, [&](const KnownRoot& root) {
        return root.cluster == cluster && root.path == seen.path;
      });
      const bool is_known = earlier != known_.roots.end();
      if (!is_known && known_.roots.size() >= kMaxKnownRoots && !trusts_empty_) continue;
      if (!(is_known && earlier->is_same_storage(seen)) &&
          ((is_known && has_lost_mount(*earlier, seen)) || !is_real(seen)))
        continue;
      if (seen.mark.empty()) seen.mark = new_mark(seen.path);
      seen.cluster = cluster;
      (is_known ? *earlier : known_.roots.emplace_back()) = std::move(seen);
    }
  }

 private:
  // A place that is closed to the user counts as absent.
  bool holds(const std::function<bool()>& question) {
    bool answer = false;
    go_on_after([&] { answer = question(); },
                [&](const Error& error) {
                  if (error.failure() != Failure::kDenied) failure_ = error;
                });
    return answer;
  }

  bool is_here(const KnownRoot& root) {
    return holds([&] { return root_is_here(context_, root); });
  }

  bool is_a_tiers_root(const std::string& path) const {
    return std::ranges::any_of(context_.settings.tiers,
                               [&](const Tier& tier) { return context_.root_of(tier) == path; });
  }

  const std::vector<KnownRoot>& present() {
    if (present_) return *present_;
    present_.emplace();
    for (const Tier* tier : tiers_of_cluster(context_)) {
      holds([&] {
        std::optional<KnownRoot> seen = look_at_root(context_, tier->name, context_.root_of(*tier));
        if (!seen) return false;
        seen->is_purged = tier->purge_after.has_value();
        present_->push_back(*seen);
        return true;
      });
    }
    return *present_;
  }

  static bool has_lost_mount(const KnownRoot& root, const KnownRoot& seen) {
    return root.path == seen.path && root.mount.size() > seen.mount.size();
  }

  // An empty folder may be a mount point that has lost its file system.
  bool is_real(const KnownRoot& seen) {
    return trusts_empty_ ||
           holds([&] { return !context_.disk.open_folder(seen.path).names().empty(); });
  }

  // Whether a root that is none of those on record shows that this is another cluster.
  bool is_other(const KnownRoot& seen) {
    const auto lost_it = [&](const KnownRoot& root) { return has_lost_mount(root, seen); };
    if (trusts_empty_) return true;
    if (std::ranges::any_of(known_.roots, lost_it)) return false;
    // A tier that was empty is not on record, so all paths must be new.
    const bool has_new_path =
        !known_.roots.empty() && std::ranges::none_of(present(), [&](const KnownRoot& one) {
          return std::ranges::count(known_.roots, one.path, &KnownRoot::path) > 0;
        });
    const auto has_other_mount = [&](const KnownRoot& root) {
      return root.path == seen.path && root.mount == seen.mount &&
             !root.mount_id.matches(seen.mount_id);
    };
    return has_new_path || std::ranges::any_of(known_.roots, has_other_mount) || is_real(seen);
  }

  // Whether another file system is in the place of the cluster's scratch area. A job may have a
  // scratch folder of its own.
  bool has_other_scratch(unsigned cluster) {
    for (const KnownRoot& seen : present()) {
      std::set<bool> differs;
      for (const KnownRoot& root : known_.roots) {
        if (root.cluster != cluster || !root.is_purged || root.tier != seen.tier) continue;
        const bool is_same_mount = root.mount == seen.mount;
        const bool is_comparable = root.path == seen.path ? is_same_mount : !context_.caller.job();
        differs.insert(is_comparable && !root.is_same_storage(seen) &&
                       !(is_same_mount && root.mount_id.matches(seen.mount_id)));
      }
      if (!failure_ && differs == std::set{true} && is_real(seen)) return true;
    }
    return false;
  }

  std::set<unsigned> clusters_with_a_root_here() {
    std::set<unsigned> found;
    for (const KnownRoot& root : known_.roots) {
      const auto is_it = [&](const KnownRoot& seen) {
        return seen.tier == root.tier && root.is_same_storage(seen);
      };
      if (found.contains(root.cluster)) continue;
      if (std::ranges::any_of(present(), is_it) || (!is_a_tiers_root(root.path) && is_here(root)))
        found.insert(root.cluster);
    }
    std::erase_if(found, [&](unsigned cluster) { return has_other_scratch(cluster); });
    return found;
  }

  // The paths in the first cluster's folder that were tracked before any root was on record.
  std::vector<TrackedPlace> unsorted_places() {
    if (!known_.roots.empty() && known_.unsorted_until_ns == 0) return {};
    std::vector<TrackedPlace> places =
        RecordStore<TrackedPlace>(context_, "/tracked").all([&](const Error& error) {
          if (!is_bad_record(error)) throw Error(error);
        });
    for (const TrackedPlace& place : places) {
      if (known_.roots.empty())
        known_.unsorted_until_ns = std::max(known_.unsorted_until_ns, place.since_ns);
    }
    std::erase_if(places, [&](const auto& one) { return one.since_ns > known_.unsorted_until_ns; });
    return places;
  }

  // Tracking a path, and each sweep, leaves a trash folder in its tier. If there has been neither
  // for long, the purge may have taken that.
  bool was_tracked_here(const TrackedPlace& place) {
    const auto is_there = [&](const std::string& path) {
      return holds([&] { return context_.disk.status_of(path).has_value(); });
    };
    bool has_tier_here = false;
    for (const std::string& tier_path : place.tier_paths) {
      if (!tier_path.starts_with('/')) continue;
      const std::string root = resolve_tier(context_.caller, context_.disk, tier_path, tier_path);
      for (const std::string& folder : own_state_folders(context_, root)) {
        if (is_there(join(folder, "trash"))) return true;
      }
      has_tier_here = has_tier_here || is_within(place.path, root);
    }
    const std::optional<FileStatus> swept =
        context_.disk.status_of(join(user_state_root(context_.caller), "sweeps/last.json"));
    const Time last = time_from_ns(std::max(place.since_ns, swept ? swept->stamp.mtime_ns : 0));
    return std::ranges::count(known_.roots, 0U, &KnownRoot::cluster) == 0 &&
           (!has_tier_here || last < context_.caller.now() - kSoonestPurge) && is_there(place.path);
  }

  // Unasked, only where stage has been already.
  std::string new_mark(const std::string& root) {
    std::string mark;
    holds([&] {
      if (!trusts_empty_ && !context_.disk.status_of(join(root, kStateFolder))) return false;
      mark = leave_mark_in(context_, root);
      return true;
    });
    return mark;
  }

  Context& context_;
  KnownRoots& known_;
  const bool trusts_empty_;
  std::optional<std::vector<KnownRoot>> present_;
  std::optional<Error> failure_;
};

void record_storage(Context& context, bool trusts_empty) {
  const ClusterChoice before = this_cluster(context);
  if (context.dry_run || (!trusts_empty && (before.is_guess || context.has_noted_storage))) return;
  ClusterChoice choice = before;
  const auto edit = [&](KnownRoots& known) {
    ClusterFinder finder(context, known, trusts_empty);
    // Another command may have put a cluster on record meanwhile.
    if (before.is_new || trusts_empty) choice = finder.choose();
    if (!choice.is_guess) finder.record(choice.number);
  };
  const auto save = [&] {
    const RecordStore<KnownRoots> store = store_of_roots(context);
    store.update(kClustersFile, edit);
    // Whoever wrote it may have been killed before syncing its name.
    if (const std::optional<Folder> folder = store.folder()) folder->sync();
  };
  go_on_after(save, [&](const Error& error) {
    if (choice.is_new && choice.number > 0) throw Error(error);
    context.reporter.detail(error.what());
  });
  if (std::exchange(choice.is_new, false) && choice.number > 0) {
    context.reporter.note("these tiers are another cluster's, which keeps rules of its own in " +
                          join(user_state_root(context.caller), folder_of_cluster(choice.number)));
  }
  *context.caller.cluster = choice;
  context.has_noted_storage = true;
}

// A copy that has another group is another project's.
bool has_moved(Context& context, const KnownRoot& from, const KnownRoot& to) {
  if (from.tier != to.tier || from.path == to.path || !from.is_same_storage(to)) return false;
  if (!root_is_here(context, to)) return false;
  const std::string now = resolve_tier(context.caller, context.disk, from.path, from.path);
  if (now == to.path) return true;
  const bool is_gone =
      from.mark.empty() ? !root_is_here(context, from) : mark_in(context, now) != from.mark;
  return is_gone && (from.group == to.group || from.id.is_surely(to.id));
}

}  // namespace

ClusterChoice this_cluster(Context& context) {
  std::optional<ClusterChoice>& choice = *context.caller.cluster;
  if (choice && !choice->has_rivals) return *choice;
  KnownRoots known = read_known_roots(context);
  return *(choice = ClusterFinder(context, known, false).choose());
}

std::string folder_of_cluster(unsigned number) {
  return number == 0 ? "" : "cluster-" + std::to_string(number);
}

void note_storage(Context& context) { record_storage(context, false); }

void adopt_storage(Context& context) { record_storage(context, true); }

std::vector<std::pair<std::string, std::string>> moved_tiers(Context& context) {
  const ClusterChoice cluster = this_cluster(context);
  if (cluster.is_guess) return {};
  std::vector<KnownRoot> roots = read_known_roots(context).roots;
  std::erase_if(roots, [&](const KnownRoot& root) { return root.cluster != cluster.number; });
  const std::size_t recorded = roots.size();
  const Problem pass_over = [&](const Error& error) { context.reporter.detail(error.what()); };
  for (const Tier* tier : tiers_of_cluster(context)) {
    const std::string& path = context.root_of(*tier);
    if (recorded == 0 || std::ranges::count(roots, path, &KnownRoot::path) > 0) continue;
    const auto add = [&] {
      if (const auto seen = look_at_root(context, tier->name, path)) roots.push_back(*seen);
    };
    go_on_after(add, pass_over);
  }
  std::vector<std::pair<std::string, std::string>> moves;
  for (std::size_t from = 0; from < recorded; ++from) {
    // Of several copies, the last to be seen.
    for (std::size_t to = roots.size(); to-- > 0;) {
      bool is_move = false;
      go_on_after([&] { is_move = has_moved(context, roots[from], roots[to]); }, pass_over);
      if (!is_move) continue;
      moves.emplace_back(roots[from].path, roots[to].path);
      if (to >= recorded) note_storage(context);  // A sweep from cron has no other way to learn it.
      break;
    }
  }
  return moves;
}

}  // namespace stage
