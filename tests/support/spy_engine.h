#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/engine/engine.h"

namespace stage {

// What a test does with the requests that pass through a SpyEngine. Each part is optional.
struct Spy {
  using Answer = std::optional<std::int64_t>;

  // While this is true of a request, it is kept back. Asked again at each exchange. After a minute
  // the test fails and the request goes on.
  std::function<bool(const Request&)> holds;
  // May alter the request, or give its result. An answered request is not carried out, except for
  // a close, which always releases its descriptor.
  std::function<Answer(Request&)> before;
  // Sees the same object as before() did, now with its result.
  std::function<void(Request&)> after;
};

// Wraps an engine, to watch its requests and to inject faults.
class SpyEngine final : public Engine {
 public:
  // `spy` must outlive this, and may change between exchanges.
  SpyEngine(std::unique_ptr<Engine> inner, const Spy& spy) : inner_(std::move(inner)), spy_(spy) {}

  std::string_view name() const override { return inner_->name(); }
  void exchange(std::span<Request* const> batch, std::vector<Request*>& done,
                Timeout timeout) override;
  bool register_buffers(std::span<std::byte> memory) override {
    return inner_->register_buffers(memory);
  }
  void unregister_buffers() override { inner_->unregister_buffers(); }

  std::size_t count(Op op) { return tallies_[op].count; }
  std::size_t most_in_flight(Op op) { return tallies_[op].most_in_flight; }

 private:
  struct Tally {
    std::size_t count = 0;
    std::size_t in_flight = 0;
    std::size_t most_in_flight = 0;
  };

  bool keeps_back(const Request& request) const;

  const std::unique_ptr<Engine> inner_;
  const Spy& spy_;
  std::vector<Request*> held_;
  std::chrono::steady_clock::time_point hold_deadline_;
  std::map<Request*, Request> copies_;  // By original, so that a change does not reach a retry.
  std::map<Op, Tally> tallies_;
};

// Carries out each request at once, so that the same work makes the same requests in one order.
std::unique_ptr<Engine> open_serial_engine();

// The absolute path that `name` has in the folder `fd`, or that `fd` itself has.
std::string path_behind(int fd, const std::string& name = {});

}  // namespace stage
