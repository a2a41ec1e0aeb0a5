#include "io/fs/tuning.h"

#include <algorithm>

#include "io/base/error.h"
#include "io/engine/scheduler.h"

namespace stage {
namespace {

using std::chrono::microseconds;

constexpr microseconds kRemoteLatency{150};  // From here on, waiting outweighs working.
constexpr std::size_t kMaxPieces = 32;
constexpr std::size_t kLocalFiles = 64;  // With fewer, threads are woken for each request.
constexpr std::size_t kMaxFiles = 128;
constexpr std::size_t kReservedDescriptors = 64;  // Open folders, the journal, the engine's own.
constexpr std::size_t kDescriptorsPerFile = 6;    // Buffered, direct and the folder, on each side.

}  // namespace

microseconds measure_latency(const Folder& folder) {
  const FileSystemStatus file_system = folder.file_system();
  if (file_system.is_local) return {};
  Duration best = Duration::max();
  for (int probe = 0; probe < 2; ++probe) {
    const Instant start = Scheduler::now();
    // No client has cached the answer for a name that was never asked for.
    folder.status_of(".stage-probe-" + std::to_string(start.time_since_epoch().count()));
    best = std::min(best, Scheduler::now() - start);
  }
  const auto latency = std::chrono::duration_cast<microseconds>(best);
  return std::max(latency, file_system.is_network ? kRemoteLatency : microseconds(1));
}

Tuning choose_tuning(const Allowance& allowance, std::optional<microseconds> latency,
                     std::optional<unsigned> jobs) {
  Tuning tuning{.hashers = allowance.cpus,
                .files = kLocalFiles,
                .pieces = std::clamp<std::size_t>(4 * allowance.cpus, 8, kMaxPieces)};
  if (latency == microseconds(0)) tuning.storage = Storage::kLocal;
  if (latency >= kRemoteLatency) {
    tuning.storage = Storage::kFar;
    // Enough for one request to complete about every five microseconds.
    tuning.files = std::clamp<std::size_t>(latency->count() / 5, tuning.files, kMaxFiles);
    tuning.pieces = kMaxPieces;
  }
  if (jobs) {
    tuning.files = std::min<std::size_t>(*jobs, 2 * kMaxFiles);
    tuning.pieces = std::min<std::size_t>(*jobs, kMaxPieces);
  }
  const std::size_t spare = std::max(allowance.open_files, kReservedDescriptors);
  tuning.files = std::clamp<std::size_t>((spare - kReservedDescriptors) / kDescriptorsPerFile, 1,
                                         tuning.files);
  tuning.hashers = std::min(tuning.hashers, tuning.pieces);
  // Several, since a shard sits on one Lustre server; not all, so that each keeps a few pieces
  // busy.
  tuning.large_files = std::max<std::size_t>(tuning.pieces / 2, 1);
  return tuning;
}

}  // namespace stage
