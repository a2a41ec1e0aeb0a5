#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/items/contents.h"
#include "core/tiers/context.h"
#include "io/fs/bulk_file.h"

namespace stage {

// Files that are kept open, so that they can still be read once their names have gone.
class HeldFiles {
 public:
  HeldFiles(Context& context, std::string root) : context_(context), root_(std::move(root)) {}

  // Holds all of `files`, or none if that would leave a copy too few descriptors. Throws
  // ChangedError for one that is not as it was listed. The entries must outlive this.
  void hold(const std::vector<const Entry*>& files,
            const std::function<BulkFile(const Entry&)>& open);

  // Null if it is not held.
  std::shared_ptr<BulkFile> find(const Entry& file) const;

  // Whether a held file has the bytes that it had when it was listed. Losing its name changes its
  // ctime, so then its size and mtime decide.
  bool is_unchanged(const Entry& file) const;
  // False if none is held.
  bool are_all_unchanged() const;

 private:
  Context& context_;
  const std::string root_;
  std::map<const Entry*, std::shared_ptr<BulkFile>> files_;
};

}  // namespace stage
