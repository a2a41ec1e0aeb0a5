#include "io/fs/tuning.h"

#include <algorithm>

#include "io/engine/scheduler.h"

namespace stage {
namespace {

using std::chrono::microseconds;

constexpr microseconds kRemoteLatency{150};  // Above this, waiting takes longer than working.
constexpr std::size_t kMaxPieces = 32;
constexpr std::size_t kLocalFiles = 64;  // With fewer, a thread is woken for each request.
constexpr std::size_t kMaxFiles = 128;
constexpr std::size_t kReservedDescriptors = 64;  // For folders, the journal and the engine.
// A copy has a buffered descriptor, a direct one and the folder open on each side.
constexpr std::size_t kDescriptorsPerFile = 6;

}  // namespace

microseconds measure_latency(const Folder& folder) {
  const FileSystemStatus file_system = folder.file_system();
  if (file_system.is_local) return {};
  Duration best = Duration::max();
  for (int probe = 0; probe < 2; ++probe) {
    const Instant start = Scheduler::now();
    // The name is new, so no client can answer from its cache.
    folder.status_of(".stage-probe-" + std::to_string(start.time_since_epoch().count()));
    best = std::min(best, Scheduler::now() - start);
  }
  const auto latency = std::chrono::duration_cast<microseconds>(best);
  return std::max(latency, file_system.is_network ? kRemoteLatency : microseconds(1));
}

Tuning choose_tuning(const ResourceLimits& limits, std::optional<microseconds> latency,
                     std::optional<unsigned> jobs) {
  Tuning tuning{.hashers = limits.cpus,
                .files = kLocalFiles,
                .pieces = std::clamp<std::size_t>(4 * limits.cpus, 8, kMaxPieces)};
  if (latency == microseconds(0)) tuning.storage = Storage::kLocal;
  if (latency >= kRemoteLatency) {
    tuning.storage = Storage::kFar;
    // Keep enough requests in flight for one to complete about every five microseconds.
    tuning.files = std::clamp<std::size_t>(latency->count() / 5, tuning.files, kMaxFiles);
    tuning.pieces = kMaxPieces;
  }
  if (jobs) {
    tuning.files = std::min<std::size_t>(*jobs, 2 * kMaxFiles);
    tuning.pieces = std::min<std::size_t>(*jobs, kMaxPieces);
  }
  const std::size_t spare = std::max(limits.open_files, kReservedDescriptors);
  tuning.files = std::clamp<std::size_t>((spare - kReservedDescriptors) / kDescriptorsPerFile, 1,
                                         tuning.files);
  tuning.hashers = std::min(tuning.hashers, tuning.pieces);
  // Several large files are open at once, because each may lie on a single Lustre server. Their
  // number is limited so that each still has a few pieces in flight.
  tuning.large_files = std::max<std::size_t>(tuning.pieces / 2, 1);
  return tuning;
}

}  // namespace stage
