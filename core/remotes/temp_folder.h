#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/items/contents.h"
#include "core/tiers/context.h"

namespace stage {

// A private folder for lists, manifests and sockets, which goes when this does. Its path is short,
// and needs no quotes.
class TempFolder {
 public:
  explicit TempFolder(Context& context);
  ~TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  const Folder& folder() const { return folder_; }
  const std::string& path() const { return folder_.path(); }

  // Returns the new file's path.
  std::string write(const std::string& name, std::string_view text,
                    std::uint32_t mode = 0600) const;

 private:
  Context& context_;
  const Folder folder_;
};

// Makes the private folder `path` below `root`, and those above it, where they are absent.
void make_private_folders(const Folder& root, const std::string& path);

}  // namespace stage
