#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/locations/destination.h"
#include "io/engine/tasks.h"

namespace stage {

// Says "a process is working on this name", so that the others wait instead of copying too. It is a
// file made with O_EXCL, since flock fails or covers one node only. Its holder rewrites it while
// requests complete. A holder that is dead or stalled is passed by making the claim's next
// generation, which only one waiter can do.
//
// Claims save work. Correctness never rests on them.
class Claim {
 public:
  // Claims `name` in `destination`. Returns null after waiting for a holder that then let go, so
  // that the caller looks again. If no claim can be written, warns and returns a claim that is not
  // held.
  static std::unique_ptr<Claim> take(Context& context, Destination& destination,
                                     const std::string& name);

  // As take(), for the right to make room in the destination's tier.
  static std::unique_ptr<Claim> take_turn_at_room(Context& context, Destination& destination);

  // As take(), for a `location` on a remote, among the user's processes that share `destination`.
  static std::unique_ptr<Claim> take_elsewhere(Context& context, Destination& destination,
                                               const std::string& location);

  explicit Claim(Context& context) : context_(context) {}
  ~Claim();
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  bool is_held() const { return file_.has_value(); }

 private:
  enum class Holder : std::uint8_t { kLetGo, kLost };

  // `work` is what the holder does, as in "copy of PATH".
  static std::unique_ptr<Claim> take(Context& context, Destination& destination,
                                     const std::string& path, const std::string& work);
  std::string file_name(unsigned generation) const;
  bool try_to_create(const Permissions& permissions);
  Holder wait_for_holder(const std::string& work) const;
  void write_heartbeat();

  Context& context_;
  std::optional<Folder> folder_;
  std::string stem_;
  unsigned generation_ = 0;
  std::optional<File> file_;
  bool syncs_heartbeats_ = false;
  std::uint64_t progress_at_last_beat_ = 0;
  std::optional<Ticker> heartbeat_;
};

}  // namespace stage
