#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/stored_json.h"
#include "core/tiers/context.h"
#include "core/tiers/create.h"

namespace stage {

// Whether the fault lies in one record, and not in the storage.
bool is_bad_record(const Error& error);

// The name of the record that is kept about `path`.
std::string record_name_for(std::string_view path);

// Sixteen hex digits, for the name of a record.
std::string short_hash(std::string_view text);

// Opens a folder, first making it and those above it, for the user alone, where they are absent.
Folder make_own_folders(Context& context, const std::string& absolute_path);

// $XDG_STATE_HOME/stage, or what stands for it. Empty for a user with no home.
std::string user_state_root(const Caller& caller);

// A folder of the user's own records on this cluster, which no purge reaches. A `section` that
// begins with a slash is the same folder on all clusters.
class UserState {
 public:
  UserState(Context& context, std::string_view section);

  const std::string& path() const;
  std::optional<Folder> find() const;
  Folder make() const;
  Permissions file_permissions(const Folder& folder) const { return {0600, folder.status().group}; }

 private:
  Context& context_;
  std::string section_;
  mutable std::string path_;  // Empty for a user with no home.
};

}  // namespace stage
