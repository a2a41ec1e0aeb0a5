#include "io/engine/stalls.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

#include "io/base/mounts.h"
#include "io/base/path.h"

namespace stage {
namespace {

// Silence is counted in ticks, so that the time for which this process was suspended is left out.
constexpr std::chrono::milliseconds kSilenceTick{100};
constexpr unsigned kUsualSilenceTicks = 40;
constexpr unsigned kBusySilenceTicks = 1200;
constexpr std::uint64_t kBusyAnswers = 1000;
constexpr std::chrono::seconds kPauseInUse{1};
constexpr std::chrono::seconds kMountsCacheTime{2};
constexpr std::size_t kMaxLimitedReadBytes = 256 << 10;

// Whether the request does no harm if it is carried out long after we have reported its failure.
bool is_read_only(const Request& request) {
  const bool may_be_long = request.op == Op::kSync || request.op == Op::kReadVector ||
                           request.size > kMaxLimitedReadBytes;
  return !request.changes_storage() && !may_be_long && request.op != Op::kCompute;
}

// The number of bytes at `request.data` that the kernel has filled if the result is `count`.
std::size_t bytes_filled(const Request& request, std::size_t count) {
  if (request.op == Op::kStat) return sizeof(struct statx);
  return request.op == Op::kStatFileSystem ? sizeof(struct statfs) : std::min(count, request.size);
}

}  // namespace

// A copy of a request that owns its names and its buffer, so that it can outlive its caller.
struct StallGuard::OwnedRequest {
  explicit OwnedRequest(const Request& original)
      : request(original), name(original.name), other_name(original.other_name) {
    const std::size_t size = bytes_filled(original, original.size);
    // A read may be direct, and Lustre then wants a buffer that begins at a page.
    const std::size_t alignment =
        original.op == Op::kRead ? ::getpagesize() : alignof(std::max_align_t);
    std::size_t room = size + alignment;
    memory.resize(room);
    request.data = memory.data();
    std::align(alignment, size, request.data, room);
    request.name = name.c_str();
    request.other_name = other_name.c_str();
    request.must_block = true;
  }

  // Reads the result directly, because the engine that would report it may be gone.
  std::int64_t result() { return std::atomic_ref(request.result).load(); }

  Request request;
  std::string name;
  std::string other_name;
  std::vector<std::byte> memory;
};

StallGuard::StallGuard() { elsewhere_.is_needed = true; }

StallGuard::~StallGuard() {
  for (std::unique_ptr<OwnedRequest>& copy : given_up_) {
    if (copy->result() != Request::kInFlight) continue;
    // The system call may still write to the request's memory, so that is leaked on purpose. The
    // child process that makes the call shares our descriptors, and would keep them open.
    std::ignore = copy.release();
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::close(fd);
  }
}

void StallGuard::limit(const std::string& root, const std::string& name) {
  areas_[root].name = name;
}

void StallGuard::need(const std::string& path) {
  std::string root = path;
  while (root != "/" && !root.empty() && !areas_.contains(root)) root = parent_of(root);
  areas_[areas_.contains(root) ? root : path].is_needed = true;
}

bool StallGuard::may_stall() {
  if (const Instant now = Scheduler::now(); now >= next_look_at_mounts_) {
    next_look_at_mounts_ = now + kMountsCacheTime;
    network_mounts_.clear();
    for (MountPoint& mount : mount_points()) {
      if (!mount.is_local) network_mounts_.push_back(std::move(mount.path));
    }
  }
  return !network_mounts_.empty();
}

// A request for an ancestor of a watched folder counts as a request for that folder.
StallGuard::WatchedFolder& StallGuard::area_of(const std::string& path) {
  WatchedFolder* below = nullptr;
  WatchedFolder* around = &elsewhere_;
  for (auto& [root, area] : areas_) {
    if (is_within(root, path) && (below == nullptr || area.is_needed)) below = &area;
    if (is_within(path, root)) around = &area;
  }
  return below != nullptr ? *below : *around;
}

// Each further folder that hangs gets half the time of the one before, which bounds the total wait.
// A folder that the command is using heavily gets much longer, to get over a bad moment.
unsigned StallGuard::ticks_to_wait_for(const WatchedFolder& area) const {
  if (area.answers >= kBusyAnswers) return kBusySilenceTicks;
  unsigned ticks = kUsualSilenceTicks;
  for (const auto& other : areas_) {
    if (!other.second.unanswered.empty()) ticks = std::max(ticks / 2, 2U);
  }
  return ticks;
}

bool StallGuard::is_stalled(Scheduler& scheduler, WatchedFolder& area) {
  std::erase_if(area.unanswered, [&](OwnedRequest* copy) {
    const std::int64_t result = copy->result();
    if (result == Request::kInFlight) return false;
    if (copy->request.op == Op::kOpen && result >= 0)
      area.unclosed.push_back(static_cast<int>(result));
    copy->memory = std::vector<std::byte>();
    return true;
  });
  if (!area.unanswered.empty()) return true;
  for (const int fd : std::exchange(area.unclosed, {})) {
    Request close{.op = Op::kClose, .fd = fd};
    perform_in(area, scheduler, close, {});
  }
  return !area.unanswered.empty();
}

std::int64_t StallGuard::perform_in(WatchedFolder& area, Scheduler& scheduler, Request& request,
                                    const std::string& path) {
  if (is_stalled(scheduler, area) && !area.is_needed) {
    if (request.op == Op::kClose) area.unclosed.push_back(request.fd);
    return -ETIME;
  }
  if (Scheduler::now() > area.last_answer + kPauseInUse) area.answers = 0;
  // This hint keeps the engine from making the call on our own thread, where it could hang.
  const bool is_bulk =
      request.op == Op::kRead || request.op == Op::kReadVector || request.op == Op::kWrite;
  if (!is_bulk) request.storage = Storage::kFar;
  std::unique_ptr<OwnedRequest> copy;
  Request* sent = &request;
  if (!area.is_needed && is_read_only(request)) {
    copy = std::make_unique<OwnedRequest>(request);
    sent = &copy->request;
    sent->may_hang = area.answers < kBusyAnswers;
  }
  unsigned ticks = 0;
  Instant last_answer = area.last_answer;
  const auto keep_waiting = [&] {
    ticks = std::exchange(last_answer, area.last_answer) == area.last_answer ? ticks + 1 : 0;
    const bool is_known = !area.unanswered.empty();
    if (copy && !area.is_needed && (is_known || ticks >= ticks_to_wait_for(area))) return false;
    if ((is_known || ticks > kUsualSilenceTicks) && !std::exchange(area.was_told, true) &&
        tell_user) {
      tell_user("waiting for " + (area.name.empty() ? "a file system" : area.name) + ": " + path +
                " does not answer");
    }
    return true;
  };
  const std::optional<std::int64_t> result =
      scheduler.perform_unguarded(*sent, kSilenceTick, keep_waiting);
  if (!result) {
    area.unanswered.push_back(copy.get());
    given_up_.push_back(std::move(copy));
    return -ETIME;
  }
  ++area.answers;
  area.last_answer = Scheduler::now();
  if (copy && *result >= 0 && request.data != nullptr) {
    std::memcpy(request.data, copy->request.data,
                bytes_filled(request, static_cast<std::size_t>(*result)));
  }
  return *result;
}

std::int64_t StallGuard::perform(Scheduler& scheduler, Request request) {
  if (request.op != Op::kOpen && request.op != Op::kClose && !may_stall())
    return *scheduler.perform_unguarded(request);
  const auto folder = *request.name == '/' ? paths_.end() : paths_.find(request.fd);
  std::string path = folder == paths_.end() ? request.name : join(folder->second, request.name);
  if (request.op == Op::kClose) paths_.erase(request.fd);
  const auto holds_path = [&](const std::string& mount) { return is_within(path, mount); };
  const bool is_on_network =
      !path.empty() && may_stall() && std::ranges::any_of(network_mounts_, holds_path);
  const std::int64_t result = is_on_network ? perform_in(area_of(path), scheduler, request, path)
                                            : *scheduler.perform_unguarded(request);
  if (request.op == Op::kOpen && result >= 0) paths_[static_cast<int>(result)] = std::move(path);
  return result;
}

}  // namespace stage
