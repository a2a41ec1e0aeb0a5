#include "policies/shares.h"

#include <algorithm>
#include <utility>

namespace stage {
namespace {

std::uint64_t divide_up(std::uint64_t total, std::uint64_t parts) {
  return (total + parts - 1) / parts;
}

}  // namespace

std::vector<Share> share_out(std::span<const PendingFile> pending_files, std::size_t workers) {
  std::vector<Share> shares(workers);
  std::vector<std::uint64_t> loads(workers);
  std::uint64_t total = 0;
  std::vector<std::size_t> whole;
  for (std::size_t i = 0; i < pending_files.size(); ++i) {
    total += pending_files[i].bytes;
    if (!pending_files[i].is_divisible) whole.push_back(i);
  }

  // The files that stay whole go first, from the largest down, each to the worker with the least.
  std::ranges::sort(whole, {},
                    [&](std::size_t i) { return std::pair(~pending_files[i].bytes, i); });
  for (const std::size_t i : whole) {
    const auto least = std::ranges::min_element(loads);
    shares[least - loads.begin()].push_back({i, 0, pending_files[i].pieces});
    *least += pending_files[i].bytes;
  }

  // The other files fill one worker after another up to `fair`. The last takes what is left.
  const std::uint64_t fair = divide_up(total, workers);
  std::size_t worker = 0;
  for (std::size_t i = 0; i < pending_files.size(); ++i) {
    const std::uint64_t piece_bytes =
        std::max<std::uint64_t>(pending_files[i].bytes / pending_files[i].pieces, 1);
    for (std::uint64_t first = 0;
         pending_files[i].is_divisible && first < pending_files[i].pieces;) {
      while (worker + 1 < workers && loads[worker] >= fair) ++worker;
      std::uint64_t count = pending_files[i].pieces - first;
      if (worker + 1 < workers)
        count = std::min(count, divide_up(fair - loads[worker], piece_bytes));
      shares[worker].push_back({i, first, count});
      loads[worker] += count * piece_bytes;
      first += count;
    }
  }

  std::erase_if(shares, [](const Share& share) { return share.empty(); });
  for (Share& share : shares) std::ranges::sort(share, {}, &PieceRange::pending);
  return shares;
}

}  // namespace stage
