#include "core/space/reservation.h"

#include "core/holds/claim.h"
#include "core/items/draft_folder.h"
#include "core/removal/trash.h"
#include "core/space/space.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr std::chrono::seconds kHeartbeatInterval{2};
constexpr int kMaxPlans = 3;
constexpr int kMaxWaits = 1000;

// One look at the room.
struct Survey {
  Survey(Context& context, const std::string& folder, const RoomRequest& request)
      : holds(context), copies(context), space(context, holds, copies, folder, request.slot) {
    copies.rule_out(request.source);
    if (!request.mends.empty()) {
      copies.rule_out(request.mends);
      space.leave_out_budget();
    }
    space.count_as_written(
        {request.bytes_resumed, request.bytes_resumed > 0 ? request.size.files : 0});
    space.warn_of_hints(request.size);
  }

  Steps plan(Amount need) {
    std::optional<Steps> steps = space.plan_room(need);
    if (!steps) throw space.no_room(need);
    return std::move(*steps);
  }

  Holds holds;
  Copies copies;
  Space space;
};

void prepare_trash(Context& context, const std::string& folder) {
  try {
    Trash(context, folder).prepare();
  } catch (const Error& error) {
    context.reporter.detail(error.what());
  }
}

}  // namespace

Steps plan_room_for(Context& context, const std::string& folder, const RoomRequest& request) {
  Steps steps = Survey(context, folder, request).plan(request.size);
  for (Step& step : steps) step.carry_out = nullptr;
  return steps;
}

// Each process announces its need before it looks, so of two that race, one at least sees both.
// Where that leaves no room they take turns, so that one of them gets it.
Reservation::Reservation(Context& context, Destination& destination, const RoomRequest& request,
                         std::function<std::uint64_t()> bytes_written, Steps& done)
    : context_(context),
      entry_{.draft = request.draft, .slot = request.slot, .size = request.size},
      bytes_written_(std::move(bytes_written)) {
  const Tier* tier = context.tier_of(destination.path());
  if (tier != nullptr && tier->name != "local") ledger_.emplace(context, destination.path());
  // Deleting must need no room later.
  if (ledger_) prepare_trash(context, destination.path());
  try {
    announce(process_token());
    if (shortfall(Survey(context, destination.path(), request).space.quotas(), request.size,
                  Margin::kNone) != Amount()) {
      withdraw();
      make_room(destination, request, done);
    }
  } catch (const Error&) {
    withdraw();
    throw;
  }
  if (ledger_)
    heartbeat_.emplace(context.scheduler, kHeartbeatInterval,
                       [this] { announce(process_token()); });
}

void Reservation::make_room(Destination& destination, const RoomRequest& request, Steps& done) {
  std::unique_ptr<Claim> turn;
  for (int waits = 0; ledger_ && !turn && waits < kMaxWaits; ++waits)
    turn = Claim::take_turn_at_room(context_, destination);
  announce(process_token());
  History history(context_);
  for (int plans = 1;; ++plans) {
    Survey survey(context_, destination.path(), request);
    try {
      for (Step& step : survey.plan(request.size)) {
        history.perform(step);
        context_.reporter.note(describe(context_, step));
        step.carry_out = nullptr;
        done.push_back(std::move(step));
      }
      return;
    } catch (const Doubt& doubt) {
      context_.reporter.detail(doubt.what());
      if (plans == kMaxPlans) throw survey.space.no_room(request.size);
    } catch (const Error&) {
      withdraw();  // Before the next in turn looks.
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
  if (!ledger_) return;
  entry_.writer = writer;
  entry_.bytes_written = bytes_written_();
  try {
    ledger_->write(entry_);
  } catch (const Error& error) {
    context_.reporter.detail(error.what());  // If the tier is full or closed, the copy will say so.
  }
}

void Reservation::withdraw() {
  try {
    if (ledger_) ledger_->remove(entry_);
    entry_.name.clear();
  } catch (const Error& error) {
    context_.reporter.detail(error.what());  // The user's next look at the room clears it.
  }
}

}  // namespace stage
