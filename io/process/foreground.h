#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "io/engine/scheduler.h"

namespace stage {

// A child that stands in for this process. It shares our standard streams, terminal and process
// group, and starts with the umask, limits and ignored signals that the user gave us.
//
// A signal that is sent to us goes to the child and does not ask us to stop, until a second after
// wait() has seen its end: a signal for the whole job may end the child before it reaches us.
// There is one such child at a time.
class ForegroundChild {
 public:
  enum class Input : std::uint8_t {
    kOurs,
    kLifeline,  // A pipe that carries nothing, and ends when we do, even by SIGKILL.
  };

  // Starts `words[0]`, found by our own PATH, with no shell. Throws an Error with the errno if it
  // cannot. Requires: lower_priority() has not been called.
  ForegroundChild(Scheduler& scheduler, std::vector<std::string> words,
                  const std::map<std::string, std::string, std::less<>>& environment,
                  Input input = Input::kOurs);
  ~ForegroundChild();  // Sends SIGTERM to a child that still runs, and does not wait for it.
  ForegroundChild(const ForegroundChild&) = delete;
  ForegroundChild& operator=(const ForegroundChild&) = delete;

  // Waits for its end, while the scheduler's other tasks go on. Returns its exit code, or 128 plus
  // the signal that killed it.
  int wait();

 private:
  class Forwarding;

  Scheduler& scheduler_;
  std::unique_ptr<Forwarding> forwarding_;
  int id_ = -1;
  int lifeline_ = -1;
};

}  // namespace stage
