#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "core/items/contents.h"
#include "core/tiers/context.h"
#include "policies/tick.h"

namespace stage {

// A hash of the names and stamps that one look at a tree has found, in any order. Two equal
// fingerprints do not prove that the tree stayed the same, so they have no operator==: the earlier
// one must first become a TreeState.
class Fingerprint {
 public:
  Fingerprint() = default;
  explicit Fingerprint(FileClock clock) : clock_(clock) {}
  explicit Fingerprint(const Contents& contents, FileClock clock = FileClock::kLocal);

  void add(std::string_view name, const Stamp& stamp, FileType type = FileType::kFile);
  // Adds a folder by its identity and its contents, but not by its times.
  void add_folder(std::string_view name, std::uint64_t inode, const Fingerprint& inside);
  Fingerprint& operator+=(const Fingerprint& other);

  // For caches and keys, where a missed change loses no data. Sweeps store this value.
  std::uint64_t value() const { return sum_; }

  // How long after `now` one of the files could still change without changing the fingerprint.
  std::chrono::nanoseconds tick_left(Time now) const;
  FileClock clock() const { return clock_; }

 private:
  FileClock clock_ = FileClock::kLocal;
  std::uint64_t sum_ = 0;
  // The last change among the files, for each length of tick. A tree may span file systems.
  Time last_whole_second_ = Time::min();
  Time last_fine_ = Time::min();
};

// Answers "has this tree changed since I looked?". Making one waits until the clock's tick is over
// for every file that was seen, so any later change shows. It vouches only for what is read after
// it was made.
class TreeState {
 public:
  // Waits for one tick at most, and not at all unless a file is fresh.
  TreeState(Context& context, const Fingerprint& seen);

  // The state of some of the same files, from the same look. This needs no second wait.
  TreeState of_part(const Fingerprint& part) const;

  bool matches(const Fingerprint& later) const { return later.value() == value_; }

 private:
  std::uint64_t value_;
};

}  // namespace stage
