#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <mutex>

namespace imitation {

struct Counts {
  std::uint64_t bytes_read = 0;
  std::uint64_t bytes_written = 0;
  std::uint64_t fsyncs = 0;
};

// What was done to each file. Kept by inode, so that counts follow a rename. Thread-safe.
class Ledger {
 public:
  // Where the counts of removed files add up. No file has this number.
  static constexpr ino_t kRemoved = 0;

  void add(ino_t inode, const Counts& more) {
    const std::scoped_lock lock{mutex_};
    add_locked(inode, more);
  }

  // Keeps the next file with this inode number from inheriting the counts.
  void retire(ino_t inode) {
    const std::scoped_lock lock{mutex_};
    if (const auto entry = counts_.extract(inode)) add_locked(kRemoved, entry.mapped());
  }

  void reset() {
    const std::scoped_lock lock{mutex_};
    counts_.clear();
  }

  std::map<ino_t, Counts> snapshot() const {
    const std::scoped_lock lock{mutex_};
    return counts_;
  }

 private:
  void add_locked(ino_t inode, const Counts& more) {
    Counts& counts = counts_[inode];
    counts.bytes_read += more.bytes_read;
    counts.bytes_written += more.bytes_written;
    counts.fsyncs += more.fsyncs;
  }

  mutable std::mutex mutex_;
  std::map<ino_t, Counts> counts_;
};

}  // namespace imitation
