#include "core/tiers/file_id.h"

namespace stage {

FileId FileId::of(const std::optional<FileStatus>& status) {
  return status ? FileId{{status->stamp.inode, status->birth_ns}} : FileId();
}

FileId FileId::decode(const StoredJson& json, const std::string& prefix) {
  const std::string birth = prefix + "birth_ns";
  return {{json.number_or_zero((prefix + "inode").c_str()),
           json.has(birth.c_str()) ? json.signed_number(birth.c_str()) : 0}};
}

void FileId::encode(nlohmann::ordered_json& json, const std::string& prefix) const {
  if (is_set()) json[prefix + "inode"] = inode;
  if (birth_ns != 0) json[prefix + "birth_ns"] = birth_ns;
}

}  // namespace stage
