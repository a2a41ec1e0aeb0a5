#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace stage {

// POSIX ACLs, in the form that Linux keeps in these extended attributes.
inline constexpr const char* kAccessAcl = "system.posix_acl_access";
inline constexpr const char* kDefaultAcl = "system.posix_acl_default";

struct Acl {
  std::uint32_t mode = 0;  // The rwx bits of the owner, the owning group and others.
  std::optional<std::uint32_t> mask;
  std::map<std::uint32_t, std::uint32_t> users;  // The rwx bits of each id.
  std::map<std::uint32_t, std::uint32_t> groups;

  bool operator==(const Acl&) const = default;
};

// Returns nothing if `attribute` holds no ACL, as when it is empty.
std::optional<Acl> decode_acl(const std::string& attribute);
std::string encode_acl(const Acl& acl);

// Returns the umask that would give new files the same modes as the default ACL in `attribute`.
std::optional<std::uint32_t> umask_of_default(const std::string& attribute);

}  // namespace stage
