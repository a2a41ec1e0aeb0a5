#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/records/record_store.h"
#include "core/tiers/file_id.h"

namespace stage {

// The root of a tier, as it was seen.
struct KnownRoot {
  unsigned cluster = 0;
  std::string tier;
  std::string path;  // Resolved.
  bool is_purged = false;
  FileId id;
  std::uint32_t group = 0;
  std::string mount;  // The mount point that holds it.
  FileId mount_id;
  // A random word that is kept in the tier's state, and so goes along when the tier is copied.
  // Empty if there is none.
  std::string mark;

  // Whether both are one folder, or one is a copy of the other.
  bool is_same_storage(const KnownRoot& seen) const;
};

struct KnownRoots {
  static constexpr const char* kFormat = "clusters";
  static KnownRoots decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;

  std::vector<KnownRoot> roots;
  // Paths that were tracked up to then were tracked with no record of their cluster.
  std::int64_t unsorted_until_ns = 0;
};

// The folder at the resolved `path` as it is now, or nothing. If it is surely `expected`, the rest
// is taken from that.
std::optional<KnownRoot> look_at_root(Context& context, const std::string& tier,
                                      const std::string& path, const KnownRoot* expected = nullptr);

// The mark in the tier at `root`, or the empty text.
std::string mark_in(Context& context, const std::string& root);
// Gives it one, unless it has one.
std::string leave_mark_in(Context& context, const std::string& root);

// Where a tier may keep what is the user's own, whoever owns its root.
std::vector<std::string> own_state_folders(const Context& context, const std::string& root);

}  // namespace stage
