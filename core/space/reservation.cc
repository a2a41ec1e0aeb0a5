#include "core/space/reservation.h"

#include "core/holds/claim.h"
#include "core/items/draft_folder.h"
#include "core/records/history.h"
#include "core/removal/trash.h"
#include "core/space/quota.h"
#include "core/space/space.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr std::chrono::seconds kHeartbeatInterval{2};
constexpr std::chrono::seconds kHeartbeatIntervalOnNetwork{10};
constexpr std::chrono::seconds kLongestWaitForQuota{30};
constexpr std::chrono::milliseconds kQuotaPoll{500};
constexpr int kMaxPlans = 3;
constexpr int kMaxWaits = 1000;

// A fresh view of the space in a folder's tier, for one request.
struct SpaceCheck {
  SpaceCheck(Context& context, const std::string& folder, const RoomRequest& request)
      : holds(context),
        copies(context),
        space(context, holds, copies, folder, request.slot, request.size) {
    copies.rule_out(request.source);
    if (!request.mends.empty()) {
      copies.rule_out(request.mends);
      space.leave_out_budget();
    }
    space.count_as_written(
        {request.bytes_resumed, request.bytes_resumed > 0 ? request.size.files : 0});
    space.warn_of_hints(request.size);
  }

  bool fits(Amount need) const {
    return shortfall(space.quotas(), need, Margin::kNone) == Amount();
  }

  Steps plan(Amount need) {
    std::optional<Steps> steps = space.plan_room(need);
    if (!steps) throw space.no_room(need);
    return std::move(*steps);
  }

  HoldIndex holds;
  CopyIndex copies;
  SpacePlanner space;
};

// Lustre frees the quota of a deleted file only some seconds later, and refuses writes until then.
// If the room never shows, the copy is tried all the same.
void wait_until_quotas_show_room(Context& context, Destination& destination,
                                 const RoomRequest& request) {
  if (destination.make().file_system().is_local) return;
  Amount need = request.size;
  need -= {request.bytes_resumed, request.bytes_resumed > 0 ? request.size.files : 0};
  const Instant deadline = Scheduler::now() + kLongestWaitForQuota;
  for (int polls = 0; Scheduler::now() < deadline; ++polls) {
    const std::vector<Quota> quotas =
        read_quotas(context, destination.path(), destination.rule().group);
    if (shortfall(quotas, need, Margin::kNone) == Amount()) return;
    if (polls == 0) context.reporter.note("waiting for the quota to show the space that was freed");
    context.scheduler.sleep_for(kQuotaPoll);
  }
}

}  // namespace

Steps plan_room_for(Context& context, const std::string& folder, const RoomRequest& request) {
  Steps steps = SpaceCheck(context, folder, request).plan(request.size);
  for (Step& step : steps) step.carry_out = nullptr;
  return steps;
}

// Each process announces its need before it looks, so of two that race, at least one sees both. If
// the room then seems short, they withdraw and take turns, so that one of them gets it.
Reservation::Reservation(Context& context, Destination& destination, const RoomRequest& request,
                         std::function<std::uint64_t()> bytes_written, Steps& done)
    : context_(context),
      entry_{.draft = request.draft, .slot = request.slot, .size = request.size},
      bytes_written_(std::move(bytes_written)) {
  const Tier* tier = context.tier_of(destination.path());
  if (tier != nullptr && !tier->is_per_node()) usage_.emplace(context, destination.path());
  // The trash is created now, so that deleting will work later on a full quota.
  if (usage_) context.best_effort([&] { Trash(context, destination.path()).prepare(); });
  try {
    announce(process_token());
    if (!SpaceCheck(context, destination.path(), request).fits(request.size)) {
      withdraw();
      make_room(destination, request, done);
    }
  } catch (const Error&) {
    withdraw();
    throw;
  }
  if (usage_)
    heartbeat_.emplace(context.scheduler,
                       destination.make().file_system().is_network ? kHeartbeatIntervalOnNetwork
                                                                   : kHeartbeatInterval,
                       [this] { announce(process_token()); });
}

void Reservation::make_room(Destination& destination, const RoomRequest& request, Steps& done) {
  std::unique_ptr<Claim> turn;
  for (int waits = 0; usage_ && !turn && waits < kMaxWaits; ++waits)
    turn = Claim::take_turn_at_room(context_, destination);
  announce(process_token());
  History history(context_);
  const Tier* tier = context_.tier_of(destination.path());
  std::size_t steps_before = done.size();
  for (int plans = 1;; ++plans) {
    SpaceCheck check(context_, destination.path(), request);
    try {
      for (Step& step : check.plan(request.size)) {
        history.perform(step);
        context_.reporter.note(describe(context_, step));
        step.carry_out = nullptr;
        done.push_back(std::move(step));
      }
      // What an earlier job had put into memory did not count against this job's limit.
      if (tier != nullptr && tier->is_ram() && done.size() > steps_before) {
        steps_before = done.size();
        continue;
      }
      if (done.size() > steps_before) wait_until_quotas_show_room(context_, destination, request);
      return;
    } catch (const StalePlanError& doubt) {
      context_.reporter.detail(doubt.what());
      if (plans >= kMaxPlans) throw check.space.no_room(request.size);
    } catch (const Error&) {
      withdraw();  // This must happen before the next process in line looks.
      throw;
    }
  }
}

Reservation::~Reservation() {
  heartbeat_.reset();
  if (keep_) {
    announce(std::string(kNoWriter));
  } else {
    withdraw();
  }
}

void Reservation::announce(const std::string& writer) {
  if (!usage_) return;
  entry_.writer = writer;
  entry_.bytes_written = bytes_written_();
  try {
    usage_->write(entry_);
  } catch (const Error& error) {
    context_.reporter.detail(error.what());  // If the tier is full or closed, the copy will say so.
  }
}

void Reservation::withdraw() {
  try {
    if (usage_) usage_->remove(entry_);
    entry_.name.clear();
  } catch (const Error& error) {
    context_.reporter.detail(error.what());  // The user's next command clears the entry.
  }
}

}  // namespace stage
