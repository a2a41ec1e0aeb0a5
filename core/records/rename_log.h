#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/records/record_store.h"
#include "core/tiers/context.h"
#include "policies/run_identity.h"

namespace stage {

// The most recent renames that the user's commands have noticed. The log translates a path that was
// stored earlier, such as the source of a copy, into the present path.
struct RenameLog {
  struct Entry {
    Rename rename;
    Time noticed;  // Renames with equal times happened together, as when two folders swap names.
  };
  std::vector<Entry> entries;  // The oldest first.

  // Warns, and returns an empty log, if the record cannot be read.
  static RenameLog read(Context& context);
  static void add(Context& context, const std::vector<Rename>& renames);

  // Returns the present path of what was at `path` at the time `then`.
  std::string present_path(std::string path, Time then) const;
  // Returns `path`, and all earlier paths that may have been renamed to it.
  std::set<std::string> paths_until_now(const std::string& path) const;

  static constexpr const char* kFormat = "renames";
  static RenameLog decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
};

}  // namespace stage
