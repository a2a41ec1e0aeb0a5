#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/records/record_store.h"
#include "policies/clusters.h"

namespace stage {

// The record of the tiers' roots on all clusters that share this $HOME.
struct KnownRoots {
  static constexpr const char* kFormat = "clusters";
  static KnownRoots decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;

  std::vector<KnownRoot> roots;
  // Paths that were tracked up to this time have no record of their cluster.
  std::int64_t unsorted_until_ns = 0;
};

// Describes the folder at the resolved `path` as it is now, or returns nothing if it is absent. If
// its id proves it to be `expected`, returns `expected` and saves the further requests.
std::optional<KnownRoot> look_at_root(Context& context, const std::string& tier,
                                      const std::string& path, const KnownRoot* expected = nullptr);

// Returns the mark of the tier at `root` (see KnownRoot::mark), or an empty string.
std::string mark_in(Context& context, const std::string& root);
// Gives the tier a mark unless it has one, and returns the mark.
std::string leave_mark_in(Context& context, const std::string& root);

// Returns the two paths at which the tier at `root` may keep the user's own state. Which of them is
// used depends on who owns the root.
std::vector<std::string> own_state_folders(const Context& context, const std::string& root);

}  // namespace stage
