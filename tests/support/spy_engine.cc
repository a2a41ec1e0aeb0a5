#include "support/spy_engine.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <thread>
#include <utility>

#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::chrono::nanoseconds kLongestHold = std::chrono::minutes(1);

class SerialEngine final : public Engine {
 public:
  std::string_view name() const override { return "serial"; }

  void exchange(std::span<Request* const> batch, std::vector<Request*>& done,
                Timeout timeout) override {
    for (Request* request : batch) {
      execute(*request);
      done.push_back(request);
    }
    if (!batch.empty()) return;
    STAGE_CHECK(timeout.has_value());  // Otherwise every task waits for another.
    std::this_thread::sleep_for(*timeout);
  }
};

}  // namespace

bool SpyEngine::keeps_back(const Request& request) const {
  if (!spy_.holds || !spy_.holds(request)) return false;
  if (std::chrono::steady_clock::now() < hold_deadline_) return true;
  ADD_FAILURE() << "a request for " << path_behind(request.fd) << " was held back in vain";
  return false;
}

void SpyEngine::exchange(std::span<Request* const> batch, std::vector<Request*>& done,
                         Timeout timeout) {
  if (held_.empty()) hold_deadline_ = std::chrono::steady_clock::now() + kLongestHold;
  std::vector<Request*> waiting = std::exchange(held_, {});
  waiting.insert(waiting.end(), batch.begin(), batch.end());
  std::vector<Request*> passed;
  std::vector<Request*> completed;
  for (Request* original : waiting) {
    if (keeps_back(*original)) {
      held_.push_back(original);
      continue;
    }
    Tally& tally = tallies_[original->op];
    ++tally.count;
    tally.most_in_flight = std::max(tally.most_in_flight, ++tally.in_flight);
    Request& copy = copies_[original] = *original;
    copy.waiter = original;
    const Spy::Answer answer = spy_.before ? spy_.before(copy) : std::nullopt;
    if (answer && copy.op == Op::kClose) execute(copy);
    copy.result = answer.value_or(0);
    (answer ? completed : passed).push_back(&copy);
  }

  if (!held_.empty()) timeout = std::min(timeout.value_or(kLongestHold), kLongestHold);
  inner_->exchange(passed, completed, completed.empty() ? timeout : std::chrono::nanoseconds(0));
  for (Request* copy : completed) {
    if (spy_.after) spy_.after(*copy);
    auto* original = static_cast<Request*>(copy->waiter);
    original->result = copy->result;
    --tallies_[original->op].in_flight;
    copies_.erase(original);
    done.push_back(original);
  }
}

std::unique_ptr<Engine> open_serial_engine() { return std::make_unique<SerialEngine>(); }

std::string path_behind(int fd, const std::string& name) {
  if (name.starts_with('/')) return name;
  std::array<char, PATH_MAX> path{};
  const std::string link = "/proc/self/fd/" + std::to_string(fd);
  if (::readlink(link.c_str(), path.data(), path.size() - 1) < 0) return name;
  return path.data() + (name.empty() ? "" : "/" + name);
}

}  // namespace stage
