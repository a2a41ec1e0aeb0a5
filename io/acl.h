#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace stage {

// POSIX ACLs, in the form that Linux keeps in these extended attributes. With an ACL, the group
// bits of a mode are only its mask; what the owning group may do is an entry of its own.
inline constexpr const char* kAccessAcl = "system.posix_acl_access";
inline constexpr const char* kDefaultAcl = "system.posix_acl_default";

// The owning group's rwx bits. Nothing if `acl` is empty.
std::optional<std::uint32_t> owning_group_bits(const std::string& acl);

// The umask that has the effect of the default ACL `acl` on modes. Nothing if `acl` is empty.
std::optional<std::uint32_t> umask_of_default(const std::string& acl);

// `acl` with the owning group's bits replaced. An empty one stays empty.
std::string with_owning_group_bits(std::string acl, std::uint32_t bits);

}  // namespace stage
