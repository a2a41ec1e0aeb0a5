#include "io/fs/tuning.h"

#include <algorithm>

#include "io/engine/scheduler.h"

namespace stage {
namespace {

using std::chrono::microseconds;

constexpr microseconds kRemoteLatency{150};  // Above this, waiting takes longer than working.
constexpr std::size_t kMaxFirstPieces = 32;
constexpr WindowSize kWidestWindow{256, 4};
// The rest of the last GiB is for the threads' stacks and the lists of files.
constexpr std::uint64_t kMaxBufferBytes = std::uint64_t{976} << 20;
constexpr std::uint64_t kShareOfMemory = 8;  // The trainer, or a copy in memory, needs the rest.
constexpr std::size_t kLocalFiles = 64;      // With fewer, a thread is woken for each request.
constexpr std::size_t kMaxFiles = 128;
constexpr std::size_t kReservedDescriptors = 64;  // For folders, the journal and the engine.
// A copy has a buffered descriptor, a direct one and the folder open on each side.
constexpr std::size_t kDescriptorsPerFile = 6;

}  // namespace

microseconds measure_latency(const Folder& folder) {
  const FileSystemKind file_system = folder.file_system();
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

std::uint64_t max_buffer_bytes(std::optional<std::uint64_t> memory_left) {
  return std::min(kMaxBufferBytes, memory_left.value_or(UINT64_MAX) / kShareOfMemory);
}

Tuning choose_tuning(const ResourceLimits& limits, std::optional<microseconds> latency,
                     const TuningChoices& chosen) {
  Tuning tuning{.hashers = limits.cpus,
                .files = kLocalFiles,
                .window = {std::clamp<std::size_t>(4 * limits.cpus, 8, kMaxFirstPieces)},
                .widest = kWidestWindow,
                .memory_left = limits.memory_left};
  if (latency > microseconds(0)) tuning.window.pieces = kMaxFirstPieces;
  // A local disk is busy with a few requests, so more would only take memory.
  if (latency == microseconds(0)) {
    tuning.storage = Storage::kLocal;
    tuning.widest = tuning.window;
  }
  if (latency >= kRemoteLatency) {
    tuning.storage = Storage::kFar;
    // Keep enough requests in flight for one to complete about every five microseconds.
    tuning.files = std::clamp<std::size_t>(latency->count() / 5, tuning.files, kMaxFiles);
  }
  if (chosen.pieces_per_request) {
    tuning.window.pieces_per_request = *chosen.pieces_per_request;
    tuning.widest.pieces_per_request = *chosen.pieces_per_request;
  }
  if (chosen.jobs) {
    tuning.files = std::min<std::size_t>(*chosen.jobs, 2 * kMaxFiles);
    tuning.window.pieces = std::min<std::size_t>(*chosen.jobs, kWidestWindow.pieces);
    tuning.widest = tuning.window;
  }
  const std::size_t spare = std::max(limits.open_files, kReservedDescriptors);
  tuning.files = std::clamp<std::size_t>((spare - kReservedDescriptors) / kDescriptorsPerFile, 1,
                                         tuning.files);
  tuning.hashers = std::min(tuning.hashers, tuning.widest.pieces);
  return tuning;
}

}  // namespace stage
