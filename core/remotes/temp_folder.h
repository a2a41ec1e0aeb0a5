#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/tiers/context.h"

namespace stage {

// A private temporary folder for lists, manifests and sockets. The destructor removes it. Its path
// is short enough for a socket, and needs no quoting.
class TempFolder {
 public:
  explicit TempFolder(Context& context);
  ~TempFolder();
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  const Folder& folder() const { return folder_; }
  const std::string& path() const { return folder_.path(); }

  // Creates a file with `text` in the folder, and returns its path.
  std::string write(const std::string& name, std::string_view text,
                    std::uint32_t mode = 0600) const;

 private:
  Context& context_;
  const Folder folder_;
};

// Creates the folder `path` below `root` and its missing parents, for the user alone.
void make_private_folders(const Folder& root, const std::string& path);

}  // namespace stage
