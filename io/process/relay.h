#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/engine/scheduler.h"

namespace stage {

// A child whose three streams are pipes to this process, which passes things on in both directions.
// It keeps our terminal, so ssh can ask for a password, but it ignores the terminal's signals: what
// becomes of a signal is for the listener to say.
//
// Blocks the thread, so it is for commands that have no other task.
class Relay {
 public:
  struct Listener {
    std::function<void(std::string_view)> on_out;
    std::function<void(std::string_view)> on_err;
    // Gets the signals that would stop this process, in their stead.
    std::function<void(int)> on_signal;
    std::function<bool()> has_heard_enough;  // Asked several times a second. May be unset.
  };

  // `words[0]` is found by the environment's PATH; if it is not, the exit code is 127.
  Relay(const std::vector<std::string>& words,
        const std::map<std::string, std::string, std::less<>>& environment, std::uint32_t umask);
  ~Relay();  // Terminates a child that still runs, and does not wait for it.
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  // Queues `text` for the child's input.
  void send(std::string_view text) { unsent_ += text; }
  void terminate() const;

  // Returns the child's exit code, or 128 plus the signal that killed it. Nothing if the listener
  // has heard enough first.
  std::optional<int> follow(const Listener& listener);

 private:
  void close_pipes();
  void write_some();
  // Returns whether anything had arrived.
  bool read_some(int stream, const std::function<void(std::string_view)>& take);

  std::array<int, 3> pipes_{-1, -1, -1};  // Our ends, by the child's descriptor.
  int id_ = -1;
  std::string unsent_;
  std::optional<int> exit_code_;
};

// Appends `more`, and keeps only the end of a text that grows past `max_bytes`.
void append_to_tail(std::string& tail, std::string_view more, std::size_t max_bytes);

}  // namespace stage
