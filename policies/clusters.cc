#include "policies/clusters.h"

#include <algorithm>

namespace stage {
namespace {

// An empty folder may be a mount point that has lost its file system.
bool is_real_storage(const KnownRoot& seen, const ClusterFacts& facts, StorageFacts& storage) {
  return facts.trusts_empty || storage.has_entries(seen);
}

// Whether another file system is in the place of the cluster's scratch area. Inside a job, a
// scratch folder at another path proves nothing, because a job may be given its own.
bool has_other_scratch(unsigned cluster, const ClusterFacts& facts, StorageFacts& storage) {
  for (const KnownRoot& seen : storage.present()) {
    std::set<bool> differs;
    for (const KnownRoot& root : facts.recorded) {
      if (root.cluster != cluster || !root.is_purged || root.tier != seen.tier) continue;
      const bool is_same_mount = root.mount == seen.mount;
      const bool is_comparable = root.path == seen.path ? is_same_mount : !facts.is_in_job;
      differs.insert(is_comparable && !root.is_same_storage(seen) &&
                     !(is_same_mount && root.mount_id.matches(seen.mount_id)));
    }
    if (!storage.has_failed() && differs == std::set{true} && is_real_storage(seen, facts, storage))
      return true;
  }
  return false;
}

std::set<unsigned> clusters_with_a_root_here(const ClusterFacts& facts, StorageFacts& storage) {
  std::set<unsigned> found;
  for (const KnownRoot& root : facts.recorded) {
    const auto is_this_root = [&](const KnownRoot& seen) {
      return seen.tier == root.tier && root.is_same_storage(seen);
    };
    if (found.contains(root.cluster)) continue;
    if (std::ranges::any_of(storage.present(), is_this_root) ||
        (!facts.tier_roots.contains(root.path) && storage.is_here(root)))
      found.insert(root.cluster);
  }
  std::erase_if(found, [&](unsigned number) { return has_other_scratch(number, facts, storage); });
  return found;
}

// Whether `seen`, which matches no recorded root, shows that this is a further cluster.
bool shows_new_cluster(const KnownRoot& seen, const ClusterFacts& facts, StorageFacts& storage) {
  if (facts.trusts_empty) return true;
  const auto is_unmounted = [&](const KnownRoot& root) { return root.has_lost_mount(seen); };
  if (std::ranges::any_of(facts.recorded, is_unmounted)) return false;

  // A tier that was empty has not been recorded, so one new path is no evidence: all must be new.
  const auto has_recorded_path = [&](const KnownRoot& present) {
    return std::ranges::count(facts.recorded, present.path, &KnownRoot::path) > 0;
  };
  const auto had_other_mount = [&](const KnownRoot& root) {
    return root.path == seen.path && root.mount == seen.mount &&
           !root.mount_id.matches(seen.mount_id);
  };
  return (!facts.recorded.empty() && std::ranges::none_of(storage.present(), has_recorded_path)) ||
         std::ranges::any_of(facts.recorded, had_other_mount) || storage.has_entries(seen);
}

}  // namespace

bool KnownRoot::is_same_storage(const KnownRoot& seen) const {
  if (id.is_surely(seen.id)) return true;
  if (!mark.empty() && !seen.mark.empty()) return mark == seen.mark;
  // The purge may have deleted the mark, and then the inode number must do. It will not do for a
  // mount point, because all file systems of one type give their top folder the same number.
  return id.matches(seen.id) && (mark.empty() || (is_purged && path != mount));
}

bool KnownRoot::has_lost_mount(const KnownRoot& seen) const {
  return path == seen.path && mount.size() > seen.mount.size();
}

std::optional<ClusterChoice> choose_cluster(const ClusterFacts& facts, StorageFacts& storage) {
  // Clusters may share a lasting tier, but each has its own scratch area. So scratch areas are
  // asked first, beginning with those that this command uses anyway.
  for (const bool is_in_use : {true, false}) {
    for (const KnownRoot& root : facts.recorded) {
      if (root.is_purged && facts.tier_roots.contains(root.path) == is_in_use &&
          storage.is_here(root))
        return ClusterChoice{.number = root.cluster};
    }
  }
  if (!storage.has_unassigned_paths() && facts.recorded.empty())
    return ClusterChoice{.is_new = true};

  if (const std::set<unsigned> found = clusters_with_a_root_here(facts, storage); !found.empty()) {
    const bool is_tie = found.size() > 1;
    return ClusterChoice{.number = *found.begin(), .is_guess = is_tie, .has_rivals = is_tie};
  }
  if (storage.has_unassigned_path_here()) return ClusterChoice{.is_new = true};

  // A scratch folder that was deleted and made again lies on the same file system as before.
  unsigned last = 0;
  for (const KnownRoot& root : facts.recorded) {
    const auto replaces_root = [&](const KnownRoot& seen) {
      return seen.path == root.path && seen.mount == root.mount &&
             seen.mount_id.is_surely(root.mount_id);
    };
    if (std::ranges::any_of(storage.present(), replaces_root))
      return ClusterChoice{.number = root.cluster};
    last = std::max(last, root.cluster);
  }

  if (storage.has_failed() && !facts.recorded.empty()) return std::nullopt;
  const auto is_new = [&](const KnownRoot& seen) {
    return shows_new_cluster(seen, facts, storage);
  };
  if (!storage.has_failed() && std::ranges::any_of(storage.present(), is_new))
    return ClusterChoice{.number = last + 1, .is_new = true};
  return ClusterChoice{.is_guess = true, .has_rivals = last > 0};
}

}  // namespace stage
