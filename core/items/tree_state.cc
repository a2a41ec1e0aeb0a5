#include "core/items/tree_state.h"

#include <algorithm>
#include <array>
#include <span>

#include "io/base/hash.h"

namespace stage {
namespace {

std::uint64_t mix(std::uint64_t a, std::uint64_t b, std::uint64_t c, std::uint64_t d) {
  return hash(std::as_bytes(std::span<const std::uint64_t>(std::array{a, b, c, d}))).low;
}

std::uint64_t hash_of_name(std::string_view name) { return name.empty() ? 0 : hash(name).low; }

}  // namespace

Fingerprint::Fingerprint(const Contents& contents, FileClock clock) : clock_(clock) {
  for (const Entry& entry : contents.entries()) {
    add(entry.path, entry.stamp, entry.type);
    if (!entry.target.empty()) sum_ += mix(hash(entry.path).low, hash(entry.target).low, 0, 0);
  }
}

void Fingerprint::add(std::string_view name, const Stamp& stamp, FileType type) {
  sum_ += mix(hash_of_name(name) + stamp.size, stamp.inode, stamp.mtime_ns, stamp.ctime_ns);
  if (type != FileType::kFile) return;
  // A remote lists no ctime.
  const Time changed = time_from_ns(clock_ == FileClock::kLocal ? stamp.ctime_ns : stamp.mtime_ns);
  Time& last = is_whole_second(changed) ? last_whole_second_ : last_fine_;
  last = std::max(last, changed);
}

void Fingerprint::add_folder(std::string_view name, std::uint64_t inode,
                             const Fingerprint& inside) {
  Fingerprint folder = inside;
  folder.sum_ = mix(hash_of_name(name), inode, inside.sum_, 0);
  *this += folder;
}

Fingerprint& Fingerprint::operator+=(const Fingerprint& other) {
  sum_ += other.sum_;
  last_whole_second_ = std::max(last_whole_second_, other.last_whole_second_);
  last_fine_ = std::max(last_fine_, other.last_fine_);
  return *this;
}

std::chrono::nanoseconds Fingerprint::tick_left(Time now) const {
  return std::max(stage::tick_left(last_whole_second_, clock_, now),
                  stage::tick_left(last_fine_, clock_, now));
}

TreeState::TreeState(Context& context, const Fingerprint& seen) : value_(seen.value()) {
  // The kernel stamps local files by the real clock, whichever clock the caller has been given.
  const Time now =
      seen.clock() == FileClock::kLocal ? std::chrono::system_clock::now() : context.caller.now();
  context.scheduler.sleep_for(seen.tick_left(now));
}

TreeState TreeState::of_part(const Fingerprint& part) const {
  TreeState state = *this;
  state.value_ = part.value();
  return state;
}

}  // namespace stage
