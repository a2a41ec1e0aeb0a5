#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/records/record_store.h"
#include "core/tiers/context.h"
#include "policies/run_identity.h"

namespace stage {

// The last renames that the user's commands have noticed. It leads from a path that was written
// down earlier, as a copy's source is, to where that thing is now.
struct RenameLog {
  struct Entry {
    Rename rename;
    Time noticed;  // Renames with the same time happened together, as when two folders swap names.
  };
  std::vector<Entry> entries;  // The oldest first.

  // Empty if it cannot be read.
  static RenameLog read(Context& context);
  static void add(Context& context, const std::vector<Rename>& renames);

  // Where that is now which was at `path` at the time `then`.
  std::string present_path(std::string path, Time then) const;
  // `path`, and all that may have become it.
  std::set<std::string> paths_until_now(const std::string& path) const;

  static constexpr const char* kFormat = "renames";
  static RenameLog decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
};

}  // namespace stage
