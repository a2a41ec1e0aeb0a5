#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <cstddef>
#include <functional>
#include "core/base/stored_json.h"
#include "core/tiers/context.h"
#include "core/tiers/create.h"

namespace stage {

// Whether `error` says that one record is damaged or from a later release, as opposed to a failure
// of the storage.
bool is_bad_record(const Error& error);
// The same, or the user may not read the record.
bool is_bad_or_closed_record(const Error& error);

// Returns the file name for a record whose key is `path`.
std::string record_name_for(std::string_view path);

// Hashes `text` to sixteen hex digits, for use in the file name of a record.
std::string short_hash(std::string_view text);

// Returns a few hex digits for each name in `path`. They fit into a file name, and still show
// which paths may lie in one another.
std::string path_key(std::string_view path);
// False only if neither of the two keys' paths is at or below the other.
bool may_overlap(std::string_view key, std::string_view other_key);

// Calls `is_fresh` for the numbers below `count` in a random order, and stops once many in a row
// have been fresh. The call is to clear away what is not. So tidying a folder of thousands of
// records costs about as much as it finds to do, and what it misses is left for the next time.
void tidy_by_sampling(std::size_t count, const std::function<bool(std::size_t)>& is_fresh);

// Removes the files in `folder` that were last written before `limit`, by tidy_by_sampling().
void remove_old_records(const std::optional<Folder>& folder, Time limit);

// Opens a folder. First creates it and its ancestors if they are absent, private to the user.
Folder make_own_folders(Context& context, const std::string& absolute_path);

// Returns $XDG_STATE_HOME/stage, by default ~/.local/state/stage. It is empty for a user without a
// home.
std::string user_state_root(const Caller& caller);

// One folder of the user's own records, below user_state_root(), where no purge reaches. Each
// cluster has its own folder for a `section`, unless the section begins with a slash.
class UserState {
 public:
  UserState(Context& context, std::string_view section) : context_(context), section_(section) {}

  const std::string& path() const;
  // find() opens the folder if it exists, and make() creates it if not.
  std::optional<Folder> find() const;
  Folder make() const;
  Permissions file_permissions(const Folder& folder) const { return {0600, folder.status().group}; }

 private:
  Context& context_;
  std::string section_;
  mutable std::string path_;  // Empty for a user with no home.
};

}  // namespace stage
