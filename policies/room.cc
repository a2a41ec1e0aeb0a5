#include "policies/room.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace stage {
namespace {

constexpr std::uint64_t kManifestBytesPerFile = 256;

std::uint64_t excess(std::uint64_t amount, std::optional<std::uint64_t> limit) {
  return limit && amount > *limit ? amount - *limit : 0;
}

bool is_real_limit(const Quota& quota) {
  return !quota.is_hint && quota.source != kDisk && quota.max_bytes;
}

}  // namespace

Amount& Amount::operator+=(const Amount& other) {
  // Teammates write some of these figures, so they must not be able to wrap around.
  bytes += std::min(other.bytes, ~bytes);
  files += std::min(other.files, ~files);
  return *this;
}

Amount& Amount::operator-=(const Amount& other) {
  bytes -= std::min(bytes, other.bytes);
  files -= std::min(files, other.files);
  return *this;
}

Amount shortfall(const Quota& quota, Amount need) {
  if (quota.source != kBudget) need += {need.files * kManifestBytesPerFile, 0};
  need += quota.used;
  return {excess(need.bytes, quota.max_bytes), excess(need.files, quota.max_files)};
}

Amount shortfall(std::span<const Quota> quotas, Amount need, Margin margin) {
  const bool has_real_limit = std::ranges::any_of(quotas, is_real_limit);
  Amount most;
  for (const Quota& quota : quotas) {
    if (quota.is_hint) continue;
    Quota with_margin = quota;
    if (margin == Margin::kTenth && (quota.source != kDisk || !has_real_limit)) {
      with_margin.used += {quota.max_bytes.value_or(0) / 10, quota.max_files.value_or(0) / 10};
    }
    const Amount lacking = shortfall(with_margin, need);
    most = {std::max(most.bytes, lacking.bytes), std::max(most.files, lacking.files)};
  }
  return most;
}

std::optional<std::vector<std::size_t>> choose_to_free(
    std::span<const EvictionCandidate> candidates, Amount needed,
    const std::function<bool(std::size_t)>& may_go) {
  std::vector<std::size_t> order(candidates.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) {
    return std::tuple(!candidates[i].is_trash, candidates[i].last_use, i);
  });
  std::vector<std::size_t> chosen;
  for (const std::size_t i : order) {
    if (needed == Amount()) break;
    Amount rest = needed;
    rest -= candidates[i].size;
    if (rest == needed || !may_go(i)) continue;
    chosen.push_back(i);
    needed = rest;
  }
  if (needed != Amount()) return std::nullopt;
  return chosen;
}

}  // namespace stage
