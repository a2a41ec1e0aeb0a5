#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "io/engine/request.h"

namespace stage {

// Carries out requests, many at once and in any order. An engine is thin: it neither retries a
// request nor completes a short transfer. Tests inject faults by wrapping an engine.
//
// An engine is not thread-safe. It may be destroyed while a request is in flight only if that
// request has `must_block` set and its memory stays valid.
class Engine {
 public:
  using Timeout = std::optional<std::chrono::nanoseconds>;

  virtual ~Engine() = default;

  virtual std::string_view name() const = 0;

  // Submits `batch`, then appends the requests that have completed to `done`. If none has
  // completed, waits for one until `timeout`. May return early without any.
  virtual void exchange(std::span<Request* const> batch, std::vector<Request*>& done,
                        Timeout timeout) = 0;

  // Offers the engine memory that many reads and writes will use. Returns whether the engine
  // registered it; the memory must then stay mapped until unregister_buffers().
  virtual bool register_buffers(std::span<std::byte> /*memory*/) { return false; }
  virtual void unregister_buffers() {}
};

std::unique_ptr<Engine> open_thread_engine();

// Throws if the kernel lacks io_uring, forbids it, or lacks an operation that we need.
std::unique_ptr<Engine> open_uring_engine();

// `name` is "uring", "threads", or "auto" for io_uring where it works and threads elsewhere.
std::unique_ptr<Engine> open_engine(std::string_view name);

}  // namespace stage
