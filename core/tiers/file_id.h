#pragma once

#include <optional>
#include <string>

#include "core/base/stored_json.h"
#include "io/fs/file.h"
#include "policies/inode_id.h"

namespace stage {

// An InodeId that can be taken from a file's status and stored in a record.
struct FileId : InodeId {
  bool operator==(const FileId&) const = default;

  static FileId of(const std::optional<FileStatus>& status);
  static FileId decode(const StoredJson& json, const std::string& prefix);
  void encode(nlohmann::ordered_json& json, const std::string& prefix) const;
};

}  // namespace stage
