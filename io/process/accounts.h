#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stage {

// A user's account on this machine.
struct User {
  std::uint32_t id = 0;
  std::vector<std::uint32_t> groups;  // The primary group comes first.

  // Whether the user can give a file to `group`.
  bool may_use_group(std::uint32_t group) const;
};

User current_user();

// Returns the home folder in the user's passwd entry, or the empty string if there is no entry.
std::string home_of(std::uint32_t id);

// These return the number as text if the id has no name, which is common on compute nodes and in
// containers.
std::string user_name(std::uint32_t id);
std::string group_name(std::uint32_t id);

// Returns the id of the group that has this name or number.
std::optional<std::uint32_t> find_group(const std::string& name);

}  // namespace stage
