#include "core/holds/claim.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <sstream>

#include "core/base/units.h"
#include "core/tiers/create.h"
#include "core/tiers/fitness.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/text_file.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kQuickestHeartbeat{250};
constexpr milliseconds kSlowestHeartbeat{5000};
constexpr int kHeartbeatsPerStall = 8;
constexpr milliseconds kFirstPoll{10};
constexpr milliseconds kLongestPoll{1000};
constexpr std::chrono::seconds kLongestBlank{5};
constexpr std::chrono::minutes kMaxClockSkew{10};
constexpr unsigned kMaxGenerations = 1000;
constexpr std::size_t kMaxClaimBytes = 4096;

std::string holder_of(const std::string& claim) {
  std::istringstream words(claim);
  std::string format;
  std::string version;
  std::string token;
  words >> format >> version >> token;
  return version == "1" ? token : "";
}

}  // namespace

std::unique_ptr<Claim> Claim::take(Context& context, Destination& destination,
                                   const std::string& name) {
  const std::string path = join(destination.path(), name);
  return take(context, destination, path, "copy of " + path);
}

std::unique_ptr<Claim> Claim::take_elsewhere(Context& context, Destination& destination,
                                             const std::string& location) {
  return take(context, destination, fmt::format("{} {}", context.caller.user.id, location),
              "copy of " + location);
}

std::unique_ptr<Claim> Claim::take_turn_at_room(Context& context, Destination& destination) {
  const std::string root = TierState(context, destination.path()).root();
  return take(context, destination, root, "search for room in " + root);
}

std::unique_ptr<Claim> Claim::take(Context& context, Destination& destination,
                                   const std::string& path, const std::string& work) {
  auto claim = std::make_unique<Claim>(context);
  try {
    claim->folder_ = destination.claims();
    claim->stem_ = std::string(kClaimPrefix) + hash(context.describe(path)).hex();
    const Permissions permissions = destination.rule().for_file({0644, destination.rule().group});
    for (; claim->generation_ < kMaxGenerations; ++claim->generation_) {
      if (claim->try_to_create(permissions)) break;
      if (claim->wait_for_holder(work) == Holder::kLetGo) return nullptr;
    }
  } catch (const Error& error) {
    if (error.failure() == Failure::kStopped) throw;
    if (is_unfit(error)) return claim;  // The copy itself will report an unfit file system.
    context.reporter.warn("could not tell other processes to wait for " + path + ": " +
                          error.what());
  }
  return claim;
}

Claim::~Claim() {
  heartbeat_.reset();
  if (!file_) return;
  file_.reset();
  try {
    // If another process has passed us, our file must stay: newcomers follow the generations from
    // 0.
    if (folder_->status_of(file_name(generation_ + 1))) return;
    for (unsigned generation = generation_ + 1; generation-- > 0;) {
      folder_->remove_file(file_name(generation));
    }
  } catch (const Error& error) {
    context_.reporter.detail(error.what());  // Waiters will find that we have ended.
  }
}

std::string Claim::file_name(unsigned generation) const {
  return stem_ + "." + std::to_string(generation);
}

bool Claim::try_to_create(const Permissions& permissions) {
  try {
    file_ = folder_->create_file(file_name(generation_), permissions.mode);
  } catch (const Error& error) {
    if (error.code() != EEXIST) throw;
    return false;
  }
  give_access(*file_, permissions);
  // NFS shows a write to other nodes only once it has been sent. Lustre's caches are coherent.
  const FileSystemKind file_system = folder_->file_system();
  syncs_heartbeats_ = file_system.is_network && !file_system.is_lustre;
  write_heartbeat();
  const milliseconds interval = std::clamp(
      milliseconds(context_.settings.stall_after) / kHeartbeatsPerStall, kQuickestHeartbeat,
      file_system.is_network ? kSlowestHeartbeat : kQuickestHeartbeat);
  heartbeat_.emplace(context_.scheduler, interval, [this] {
    if (context_.scheduler.progress() != progress_at_last_beat_) write_heartbeat();
  });
  return true;
}

void Claim::write_heartbeat() {
  file_->write(
      0, fmt::format("stage-claim 1 {} {:020}\n", process_token(), context_.scheduler.progress()));
  if (syncs_heartbeats_) file_->sync();
  progress_at_last_beat_ = context_.scheduler.progress();
}

// Stalls are timed by our own clock, since the holder's clock may be wrong.
Claim::Holder Claim::wait_for_holder(const std::string& work) const {
  const std::chrono::seconds stall_after = context_.settings.stall_after;
  std::string last_beat;
  Instant last_change = Scheduler::now();
  for (milliseconds poll = kFirstPoll;; poll = std::min(poll * 5 / 4, kLongestPoll)) {
    const std::optional<FileStatus> status = folder_->status_of(file_name(generation_));
    if (!status) return Holder::kLetGo;
    if (status->type != FileType::kFile || folder_->status_of(file_name(generation_ + 1)))
      return Holder::kLost;
    std::string beat;
    try {
      beat = read_whole(folder_->open_to_read(file_name(generation_)), kMaxClaimBytes);
    } catch (const Error& error) {  // The file has just gone, or does not have its group yet.
      context_.reporter.detail(error.what());
    }
    if (beat != last_beat) last_change = Scheduler::now();
    last_beat = beat;
    if (is_proved_dead(holder_of(beat))) return Holder::kLost;
    // A holder writes to its file at once, so a file that stays empty was left by a power cut.
    if (status->stamp.size == 0 && Scheduler::now() - last_change > kLongestBlank)
      return Holder::kLost;
    const auto age = context_.caller.now() - time_from_ns(status->stamp.mtime_ns);
    if (Scheduler::now() - last_change > stall_after || age > stall_after + kMaxClockSkew) {
      context_.reporter.warn("another process's " + work + " has made no progress for " +
                             format_duration(stall_after) + "; going on without it");
      return Holder::kLost;
    }
    if (poll == kFirstPoll) context_.reporter.note("waiting for another process's " + work);
    context_.scheduler.sleep_for(poll);
  }
}

}  // namespace stage
