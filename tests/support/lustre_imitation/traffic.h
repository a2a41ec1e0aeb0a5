#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>

namespace imitation {

// Counts of requests that belong to the whole mount and to no one file. Thread-safe.
class Traffic {
 public:
  struct Figures {
    std::uint64_t statfs_requests = 0;
    std::uint64_t most_reads_at_once = 0;
  };

  // One read is in flight while this lives.
  class Reading {
   public:
    explicit Reading(Traffic& traffic) : traffic_{traffic} {
      const std::scoped_lock lock{traffic_.mutex_};
      std::uint64_t& most = traffic_.figures_.most_reads_at_once;
      most = std::max(most, ++traffic_.reads_);
    }
    Reading(const Reading&) = delete;
    Reading& operator=(const Reading&) = delete;
    ~Reading() {
      const std::scoped_lock lock{traffic_.mutex_};
      --traffic_.reads_;
    }

   private:
    Traffic& traffic_;
  };

  void count_statfs() {
    const std::scoped_lock lock{mutex_};
    ++figures_.statfs_requests;
  }

  void reset() {
    const std::scoped_lock lock{mutex_};
    figures_ = {};
  }

  Figures snapshot() const {
    const std::scoped_lock lock{mutex_};
    return figures_;
  }

 private:
  mutable std::mutex mutex_;
  Figures figures_;
  std::uint64_t reads_ = 0;
};

}  // namespace imitation
