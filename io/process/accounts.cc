#include "io/process/accounts.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

namespace stage {

// The look-ups below return static memory. That is safe, since only the main thread makes them.

bool User::may_use_group(std::uint32_t group) const {
  return id == 0 || std::ranges::count(groups, group) > 0;
}

User current_user() {
  std::vector<gid_t> groups(std::max(::getgroups(0, nullptr), 0));
  groups.resize(std::max(::getgroups(static_cast<int>(groups.size()), groups.data()), 0));
  std::erase(groups, ::getegid());
  groups.insert(groups.begin(), ::getegid());
  return {::geteuid(), groups};
}

std::string home_of(std::uint32_t id) {
  const passwd* entry = ::getpwuid(id);
  return entry != nullptr && entry->pw_dir != nullptr ? entry->pw_dir : "";
}

std::string user_name(std::uint32_t id) {
  const passwd* entry = ::getpwuid(id);
  return entry != nullptr ? entry->pw_name : std::to_string(id);
}

std::string group_name(std::uint32_t id) {
  const group* entry = ::getgrgid(id);
  return entry != nullptr ? entry->gr_name : std::to_string(id);
}

std::optional<std::uint32_t> find_group(const std::string& name) {
  if (const group* entry = ::getgrnam(name.c_str())) return entry->gr_gid;
  std::uint32_t id = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data(), end, id);
  if (error != std::errc() || stop != end || id == static_cast<gid_t>(-1)) return std::nullopt;
  return id;
}

}  // namespace stage
