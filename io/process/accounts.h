#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace stage {

struct User {
  std::uint32_t id = 0;
  std::vector<std::uint32_t> groups;  // The primary one first.
  std::string home;                   // From the passwd entry; empty if there is none.

  // Whether the user can give a file to `group`.
  bool may_use_group(std::uint32_t group) const;
};

User current_user();

// The name, or the number where there is none, as is common on compute nodes and in containers.
std::string user_name(std::uint32_t id);
std::string group_name(std::uint32_t id);

// Takes a name or a number.
std::optional<std::uint32_t> find_group(const std::string& name);

}  // namespace stage
