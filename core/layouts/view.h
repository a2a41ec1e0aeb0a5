#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/formats/bytes.h"
#include "policies/purge.h"

namespace stage {

struct FileFacts {
  bool is_folder = false;
  std::uint64_t size = 0;
  Time modified;
};

// Read-only access to storage, which is all that a layout gets. Paths are absolute, and links are
// followed. Storage that fails or refuses throws Error; an absent path does not.
class View {
 public:
  virtual ~View() = default;

  // Returns nothing for an absent path, a dangling link, or anything but a file or a folder.
  virtual std::optional<FileFacts> facts(const std::string& path) const = 0;
  // The sorted names in a folder. Empty if the path is not a folder.
  virtual std::vector<std::string> names(const std::string& folder) const = 0;
  // The text of the link, if `path` is one.
  virtual std::optional<std::string> link_target(const std::string& path) const = 0;
  // Returns null if the path is not a file.
  virtual std::unique_ptr<Bytes> open(const std::string& path) const = 0;

  // Calls `body(0)` to `body(count - 1)` with many requests in flight. The calls run on one thread,
  // and switch only inside the functions above. Calls of for_each() may be nested.
  virtual void for_each(std::size_t count, const std::function<void(std::size_t)>& body) const = 0;

  virtual Time now() const = 0;
};

}  // namespace stage
