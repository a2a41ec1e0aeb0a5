#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace stage {

// A file opened for reading small parts. Each read may be a round trip to a server.
class Bytes {
 public:
  virtual ~Bytes() = default;

  virtual std::uint64_t size() const = 0;
  // Returns fewer than `count` bytes only where the file ends. Throws Error if storage fails.
  virtual std::string read(std::uint64_t offset, std::size_t count) const = 0;
};

}  // namespace stage
