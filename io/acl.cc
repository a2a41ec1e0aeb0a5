#include "io/acl.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <cstddef>

namespace stage {
namespace {

// Fields are little-endian, and every tag and permission fits in its first byte.
std::optional<std::size_t> find_bits(const std::string& acl, char tag) {
  constexpr std::size_t kEntryBytes = sizeof(posix_acl_xattr_entry);
  for (std::size_t at = sizeof(posix_acl_xattr_header); at + kEntryBytes <= acl.size();
       at += kEntryBytes) {
    if (acl[at] == tag) return at + offsetof(posix_acl_xattr_entry, e_perm);
  }
  return std::nullopt;
}

std::optional<std::uint32_t> bits_of(const std::string& acl, char tag) {
  const std::optional<std::size_t> at = find_bits(acl, tag);
  if (!at) return std::nullopt;
  return static_cast<unsigned char>(acl[*at]);
}

}  // namespace

std::optional<std::uint32_t> owning_group_bits(const std::string& acl) {
  return bits_of(acl, ACL_GROUP_OBJ);
}

std::optional<std::uint32_t> umask_of_default(const std::string& acl) {
  const std::optional<std::uint32_t> group = owning_group_bits(acl);
  if (!group) return std::nullopt;
  return ~(bits_of(acl, ACL_MASK).value_or(*group) << 3 | bits_of(acl, ACL_OTHER).value_or(0)) &
         077;
}

std::string with_owning_group_bits(std::string acl, std::uint32_t bits) {
  if (const auto at = find_bits(acl, ACL_GROUP_OBJ)) acl[*at] = static_cast<char>(bits);
  return acl;
}

}  // namespace stage
