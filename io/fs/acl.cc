#include "io/fs/acl.h"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <cstddef>
#include <cstring>

namespace stage {

std::optional<Acl> decode_acl(const std::string& attribute) {
  posix_acl_xattr_entry entry{};
  if (attribute.size() < sizeof(posix_acl_xattr_header) + sizeof(entry)) return std::nullopt;
  Acl acl;
  for (std::size_t at = sizeof(posix_acl_xattr_header); at + sizeof(entry) <= attribute.size();
       at += sizeof(entry)) {
    std::memcpy(&entry, &attribute[at], sizeof(entry));
    const std::uint32_t tag = le16toh(entry.e_tag);
    const std::uint32_t bits = le16toh(entry.e_perm) & 7U;
    if (tag == ACL_USER_OBJ) acl.mode |= bits << 6;
    if (tag == ACL_GROUP_OBJ) acl.mode |= bits << 3;
    if (tag == ACL_OTHER) acl.mode |= bits;
    if (tag == ACL_MASK) acl.mask = bits;
    // In a user namespace all unmapped ids look the same. For an id that appears twice, only the
    // bits common to both entries count.
    if (tag == ACL_USER || tag == ACL_GROUP) {
      auto& named = tag == ACL_USER ? acl.users : acl.groups;
      named.try_emplace(le32toh(entry.e_id), bits).first->second &= bits;
    }
  }
  return acl;
}

std::string encode_acl(const Acl& acl) {
  std::string attribute;
  const auto append = [&](const auto& part) {
    attribute.resize(attribute.size() + sizeof(part));
    std::memcpy(&attribute[attribute.size() - sizeof(part)], &part, sizeof(part));
  };
  const auto add = [&](std::uint16_t tag, std::uint32_t bits, std::uint32_t id = ~0U) {
    append(posix_acl_xattr_entry{htole16(tag), htole16(static_cast<std::uint16_t>(bits & 7)),
                                 htole32(id)});
  };
  append(posix_acl_xattr_header{htole32(POSIX_ACL_XATTR_VERSION)});
  add(ACL_USER_OBJ, acl.mode >> 6);
  for (const auto& [id, bits] : acl.users) add(ACL_USER, bits, id);
  add(ACL_GROUP_OBJ, acl.mode >> 3);
  for (const auto& [id, bits] : acl.groups) add(ACL_GROUP, bits, id);
  if (acl.mask) add(ACL_MASK, *acl.mask);
  add(ACL_OTHER, acl.mode);
  return attribute;
}

std::optional<std::uint32_t> umask_of_default(const std::string& attribute) {
  const std::optional<Acl> acl = decode_acl(attribute);
  if (!acl) return std::nullopt;
  return ~(acl->mask.value_or(acl->mode >> 3) << 3 | (acl->mode & 7)) & 077;
}

}  // namespace stage
