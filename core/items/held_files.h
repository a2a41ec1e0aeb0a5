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

// Keeps files open, so that they can still be read after a trainer has deleted them.
class HeldFiles {
 public:
  HeldFiles(Context& context, std::string root) : context_(context), root_(std::move(root)) {}

  // Opens all of `files`, or none if that would leave too few descriptors for a copy. Throws
  // ChangedError for a file that is not as it was listed. The entries must outlive this object.
  void hold(const std::vector<const Entry*>& files,
            const std::function<BulkFile(const Entry&)>& open);

  // Returns null if the file is not held.
  std::shared_ptr<BulkFile> find(const Entry& file) const;

  // Whether a held file still has the bytes that it had when it was listed. Deleting a file changes
  // its ctime, so for a deleted file the size and mtime decide.
  bool is_unchanged(const Entry& file) const;
  // Returns false if no file is held.
  bool are_all_unchanged() const;

 private:
  Context& context_;
  const std::string root_;
  std::map<const Entry*, std::shared_ptr<BulkFile>> files_;
};

}  // namespace stage
