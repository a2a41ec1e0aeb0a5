#include "daemon/watch/promote_hook.h"

#include <utility>

#include "core/holds/hold.h"
#include "core/lifecycle/hooks.h"
#include "core/runs/located_run.h"

namespace stage {
namespace {

constexpr std::size_t kMaxWaitingHooks = 100;
constexpr std::chrono::minutes kHookTimeLimit{10};

}  // namespace

PromoteHook::PromoteHook(Context& context, std::string run, std::string command)
    : context_(context),
      run_(std::move(run)),
      command_(std::move(command)),
      task_(context.scheduler, 1) {}

void PromoteHook::add(const PromotedSave& save) {
  if (command_.empty()) return;
  lease_for_hook(context_, save.item);
  waiting_.push_back(save);
  if (waiting_.size() > kMaxWaitingHooks) {
    context_.reporter.warn("--on-promote has fallen behind, and skips " + waiting_.front().path);
    waiting_.pop_front();
  }
  if (!task_.is_full()) task_.spawn([this] { run_waiting(); });
}

void PromoteHook::run_waiting() {
  while (!waiting_.empty()) {
    const PromotedSave save = std::move(waiting_.front());
    waiting_.pop_front();
    context_.scheduler.check_stop();
    run_hook(context_, "--on-promote for " + save.path, command_,
             {{"STAGE_PATH", save.path},
              {"STAGE_STEP", save.step ? std::to_string(*save.step) : ""},
              {"STAGE_RUN", save.run}},
             kHookTimeLimit);
  }
}

bool PromoteHook::give_way() {
  std::vector<std::string> leased;  // The newest first.
  context_.best_effort([&] {
    LocatedRun run(context_, run_);
    for (const Checkpoint* copy : run.copies()) {
      if (is_leased_for_hook(context_, copy->item->path())) leased.push_back(copy->item->path());
    }
  });
  for (std::size_t i = leased.size() / 2; i < leased.size(); ++i) {
    context_.reporter.warn("space is short, so " + leased[i] +
                           " may be removed before --on-promote has run for it");
    end_lease_for_hook(context_, leased[i]);
  }
  return !leased.empty();
}

}  // namespace stage
