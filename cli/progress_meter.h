#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "io/engine/scheduler.h"

namespace stage {

// Formats the progress of one operation.
class ProgressMeter {
 public:
  ProgressMeter(std::string_view verb, std::uint64_t total_bytes, Instant start)
      : verb_(verb), total_bytes_(total_bytes), start_(start) {}

  void add(std::uint64_t bytes) { done_bytes_ += bytes; }

  // Returns a line such as "copying 25%  1 GiB of 4 GiB  512 MiB/s  6s left".
  std::string line(Instant now) const;
  // As line(), with a bar after the verb if there is room. The result is narrower than `columns`.
  std::string bar(Instant now, std::size_t columns) const;

 private:
  double fraction() const;
  std::string figures(Instant now) const;

  std::string verb_;
  std::uint64_t total_bytes_;
  std::uint64_t done_bytes_ = 0;
  Instant start_;
};

}  // namespace stage
