#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "policies/inode_id.h"

// One $HOME may serve several clusters, and each keeps its own rules. This file decides which
// cluster a command runs on, by comparing the tiers' root folders with the recorded ones.
namespace stage {

// The root folder of a tier, as a command saw it.
struct KnownRoot {
  unsigned cluster = 0;
  std::string tier;
  std::string path;        // With links resolved.
  bool is_purged = false;  // The site purges this tier, so it is a scratch area.
  InodeId id;
  std::uint32_t group = 0;
  std::string mount;  // The mount point of its file system.
  InodeId mount_id;
  // A random word that is stored in the tier's state folder, and so goes along when the tier is
  // copied. Empty if the tier has none.
  std::string mark;

  // Whether this root and `seen` are the same folder, or one is a copy of the other.
  bool is_same_storage(const KnownRoot& seen) const;

  // Whether `seen` is the bare mount point that is left when this root is not mounted.
  bool has_lost_mount(const KnownRoot& seen) const;
};

struct ClusterChoice {
  unsigned number = 0;      // Clusters are numbered in the order in which they were first seen.
  bool is_new = false;      // The cluster is not on record yet.
  bool is_guess = false;    // The storage does not settle the choice, as when nothing is mounted.
  bool has_rivals = false;  // The choice is a guess among several clusters.

  bool operator==(const ClusterChoice&) const = default;
};

struct ClusterFacts {
  std::span<const KnownRoot> recorded;  // The roots of all clusters.
  std::set<std::string> tier_roots;     // The resolved paths of this command's tiers.
  bool is_in_job = false;
  // The user vouches for the tiers, so an empty root is not taken for a bare mount point.
  bool trusts_empty = false;
};

// The facts that cost requests to a file system, which may hang. choose_cluster() asks only for
// those that it needs. A question that cannot be answered counts as "no".
class StorageFacts {
 public:
  virtual ~StorageFacts() = default;

  // The roots of this command's tiers that exist now, without home and the node's own tiers.
  virtual const std::vector<KnownRoot>& present() = 0;
  // Whether the recorded `root` is still at its path.
  virtual bool is_here(const KnownRoot& root) = 0;
  // Whether the present root `seen` has any entry.
  virtual bool has_entries(const KnownRoot& seen) = 0;
  // Whether any path was tracked before clusters were recorded, and whether that happened here.
  virtual bool has_unassigned_paths() = 0;
  virtual bool has_unassigned_path_here() = 0;
  // Whether any question so far could not be answered.
  virtual bool has_failed() const = 0;
};

// Returns nothing if no recorded root is recognised and some storage could not be looked at.
std::optional<ClusterChoice> choose_cluster(const ClusterFacts& facts, StorageFacts& storage);

}  // namespace stage
