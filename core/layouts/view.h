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

// All that a layout may know of storage: it can look, and nothing else. Paths are absolute, and
// links are followed. Storage that fails or refuses throws Error; what is absent does not.
class View {
 public:
  virtual ~View() = default;

  // Nothing for what is absent, a dangling link, or neither a file nor a folder.
  virtual std::optional<FileFacts> facts(const std::string& path) const = 0;
  // Sorted. Empty if it is no folder.
  virtual std::vector<std::string> names(const std::string& folder) const = 0;
  // The text of the link, if `path` is one.
  virtual std::optional<std::string> link_target(const std::string& path) const = 0;
  // Null if it is no file.
  virtual std::unique_ptr<Bytes> open(const std::string& path) const = 0;

  // Calls `body(0)` to `body(count - 1)` with many requests in flight. They take turns on one
  // thread, and only inside the calls above. May be nested.
  virtual void for_each(std::size_t count, const std::function<void(std::size_t)>& body) const = 0;

  virtual Time now() const = 0;
};

}  // namespace stage
