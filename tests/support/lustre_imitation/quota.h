#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "posix.h"

namespace imitation {

// The switch for EDQUOT. Each `admit_` call refuses if the quota shows at that step. Thread-safe.
class Quota {
 public:
  enum class FailAt { kNever, kWrite, kFsync, kClose, kCreate };

  struct Setting {
    FailAt fail_at = FailAt::kNever;
    std::uint64_t bytes_left = 0;  // For kWrite and kCreate: what may still be written.
    std::string tier;              // Empty for the whole mount.
  };

  void set(Setting setting) {
    const std::scoped_lock lock{mutex_};
    setting_ = std::move(setting);
  }

  void admit_create(std::string_view tier) const { admit(FailAt::kCreate, tier); }
  void admit_fsync(std::string_view tier) const { admit(FailAt::kFsync, tier); }
  void admit_close(std::string_view tier) const { admit(FailAt::kClose, tier); }

  // The write that would pass the limit fails whole, and so does every later one.
  void admit_write(std::string_view tier, std::uint64_t bytes) {
    const std::scoped_lock lock{mutex_};
    if (!applies(FailAt::kWrite, tier) && !applies(FailAt::kCreate, tier)) return;
    if (bytes > setting_.bytes_left) {
      setting_.bytes_left = 0;
      refuse(EDQUOT);
    }
    setting_.bytes_left -= bytes;
  }

 private:
  void admit(FailAt step, std::string_view tier) const {
    const std::scoped_lock lock{mutex_};
    if (applies(step, tier)) refuse(EDQUOT);
  }

  bool applies(FailAt step, std::string_view tier) const {
    return setting_.fail_at == step && (setting_.tier.empty() || setting_.tier == tier);
  }

  mutable std::mutex mutex_;
  Setting setting_;
};

}  // namespace imitation
