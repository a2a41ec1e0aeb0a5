#pragma once

#include "core/items/storage_view.h"
#include "core/transfer/source.h"

namespace stage {

// A view of storage in which the packed files of a source have their original names and bytes, and
// the members of its shards lie in their folders.
class UnpackedView final : public StorageView {
 public:
  // With `only_time`, all files have that time. That is for an item, whose files stage wrote in
  // another order than the trainer did.
  UnpackedView(Context& context, Source& source, std::optional<Time> only_time = {})
      : StorageView(context), context_(context), source_(source), only_time_(only_time) {}

  std::optional<FileFacts> facts(const std::string& path) const override;
  std::vector<std::string> names(const std::string& folder) const override;
  std::unique_ptr<Bytes> open(const std::string& path) const override;

 private:
  // Null unless `path` is a packed file or a member of a shard.
  const Entry* packed_file(const std::string& path) const;

  Context& context_;
  Source& source_;
  const std::optional<Time> only_time_;
};

}  // namespace stage
