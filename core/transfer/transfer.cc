#include "core/transfer/transfer.h"

#include <algorithm>
#include <cerrno>
#include <memory>
#include <utility>

#include "core/holds/claim.h"
#include "core/transfer/fill.h"
#include "io/base/error.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr int kMaxChanges = 2;
constexpr std::chrono::seconds kPauseAfterChange{1};
constexpr int kMaxShifts = 2;
constexpr int kMaxTries = 1000;  // Each wait for another process's copy ends a try.

// One target's part in a try.
struct Delivery {
  Target* target = nullptr;
  std::optional<Plan> plan;
  std::uint64_t* bytes_copied = nullptr;  // Over all tries.
  Steps* deleted = nullptr;               // The same.
  std::size_t nodes = 1;
  std::unique_ptr<Claim> claim;
  std::unique_ptr<Draft> draft;  // Goes before its claim does.

  std::string path() const { return join(target->destination().path(), target->name()); }
};

// Of an item or a lone file.
std::uint64_t bytes_packed(Context& context, const std::string& path) {
  if (const std::optional<Item> item = Item::find(context, path))
    return item->header().stored_bytes;
  return context.disk.status_of(path).value_or(FileStatus()).stamp.size;
}

class Transfer {
 public:
  Transfer(Context& context, const SourceSpec& spec, std::span<Target* const> targets,
           const TransferOptions& options)
      : context_(context),
        spec_(spec),
        targets_(targets),
        options_(options),
        bytes_copied_(targets.size()),
        deleted_(targets.size()) {}

  std::vector<Outcome> run() {
    for (int tries = 0, changes = 0; tries < kMaxTries; ++tries) {
      try {
        if (std::optional<std::vector<Outcome>> outcomes = try_once()) return *outcomes;
      } catch (const ChangedError& error) {
        if (!may_start_over(context_, error, changes)) throw;
      }
    }
    throw Error(Failure::kStopped, "other processes kept taking the destination of " + spec_.path,
                "run the command again");
  }

 private:
  // Returns nothing if things must be looked at afresh.
  std::optional<std::vector<Outcome>> try_once() {
    Source source(context_, spec_);
    std::vector<Delivery> deliveries(targets_.size());
    for (std::size_t i = 0; i < targets_.size(); ++i) {
      Delivery& delivery = deliveries[i];
      delivery.target = targets_[i];
      delivery.bytes_copied = &bytes_copied_[i];
      delivery.deleted = &deleted_[i];
      delivery.plan = delivery.target->plan(source, Reading::kNone);
    }
    if (!context_.dry_run && !take_claims(deliveries)) return std::nullopt;
    for (Delivery& delivery : deliveries) {
      if (!delivery.plan) delivery.plan = delivery.target->plan(source, Reading::kAsNeeded);
      context_.reporter.detail(delivery.plan->item + ": " + delivery.plan->reason);
    }
    if (!context_.dry_run && !carry_out(source, deliveries)) return std::nullopt;

    std::vector<Outcome> outcomes;
    outcomes.reserve(deliveries.size());
    for (const Delivery& delivery : deliveries) outcomes.push_back(outcome_of(source, delivery));
    outcomes.front().bytes_read =
        std::max(bytes_read_, std::ranges::max(outcomes, {}, &Outcome::bytes_copied).bytes_copied);
    return outcomes;
  }

  // In the order of their paths, so that two transfers never wait for each other.
  bool take_claims(std::vector<Delivery>& deliveries) {
    std::vector<Delivery*> undecided;
    for (Delivery& delivery : deliveries) {
      if (!delivery.plan) undecided.push_back(&delivery);
    }
    std::ranges::sort(undecided, {}, &Delivery::path);
    return std::ranges::all_of(undecided, [&](Delivery* delivery) {
      delivery->claim =
          Claim::take(context_, delivery->target->destination(), delivery->target->name());
      return delivery->claim != nullptr;
    });
  }

  void start_draft(Source& source, Delivery& delivery) {
    Destination& destination = delivery.target->destination();
    const auto make_draft = [&] {
      return std::make_unique<Draft>(context_, destination, source, delivery.plan->draft,
                                     delivery.claim->is_held(), *delivery.bytes_copied);
    };
    try {
      delivery.draft = make_draft();
    } catch (const Error& error) {
      if (error.failure() != Failure::kNoRoom) throw;
      // A draft makes its own room, but here there is none even for its folder.
      const Reservation room(
          context_, destination, room_for(context_, destination, source, delivery.plan->draft),
          [] { return std::uint64_t{0}; }, *delivery.deleted);
      delivery.draft = make_draft();
    }
    delivery.draft->prepare(*delivery.deleted);
  }

  // After each shift a new draft takes over, just as after a kill. That collects the node tasks's
  // journals, and cuts off any of its writers that may still be alive.
  void let_node_tasks_work(Source& source, Delivery& delivery) {
    for (int shifts = 0; shifts < kMaxShifts; ++shifts) {
      const Shift shift =
          options_.node_tasks(source, *delivery.draft, delivery.target->destination());
      if (shift.writers == 0) return;
      *delivery.bytes_copied += shift.bytes_written;
      bytes_read_ += shift.bytes_written;
      if (shift.bytes_written > 0) delivery.nodes = std::max(delivery.nodes, shift.writers);
      if (delivery.draft->was_taken()) throw Error(Failure::kIo, "the draft has been taken");
      delivery.draft->keep();
      delivery.draft.reset();
      start_draft(source, delivery);
      if (!shift.lost_a_writer) return;
    }
  }

  bool carry_out(Source& source, std::vector<Delivery>& deliveries) {
    bool has_room = false;
    try {
      for (Delivery& delivery : deliveries) {
        if (delivery.plan->action != Action::kNone) start_draft(source, delivery);
      }
      has_room = true;
      std::vector<Draft*> drafts;
      for (Delivery& delivery : deliveries) {
        if (!delivery.draft) continue;
        if (options_.node_tasks) let_node_tasks_work(source, delivery);
        if (options_.carrier)
          options_.carrier(source, *delivery.draft, delivery.target->destination());
        drafts.push_back(delivery.draft.get());
      }
      if (drafts.empty()) return true;
      fill_and_check(source, drafts);
      for (Delivery& delivery : deliveries) {
        if (delivery.draft)
          delivery.plan->item = delivery.target->publish(source, *delivery.plan, *delivery.draft);
      }
      return true;
    } catch (const Error& error) {
      if (error.failure() != Failure::kStopped && can_try_again(error, deliveries)) return false;
      // A draft that has filled the quota would stop the whole team's work, so that one goes.
      const bool has_filled_up = error.failure() == Failure::kNoRoom && has_room;
      if (error.failure() != Failure::kDamaged && !has_filled_up) keep(deliveries);
      throw;
    }
  }

  void fill_and_check(Source& source, const std::vector<Draft*>& drafts) {
    std::vector<DraftWriter*> writers;
    writers.reserve(drafts.size());
    for (Draft* draft : drafts) writers.push_back(&draft->writer());
    try {
      fill(context_, source.listing(), writers, bytes_read_);
    } catch (const ChangedError&) {
      try {
        source.check_unchanged();  // Refuses for good if the source is being deleted.
      } catch (const Error& error) {
        // Any other failure would keep the draft, with what was read through a swapped link.
        if (error.failure() == Failure::kDamaged) throw;
      }
      throw;
    }
    for (Draft* draft : drafts) draft->sync();
    source.check_unchanged();
    if (!options_.verify) return;
    for (Draft* draft : drafts) draft->verify();
  }

  bool can_try_again(const Error& error, std::vector<Delivery>& deliveries) {
    bool can = false;
    for (Delivery& delivery : deliveries) {
      if (!delivery.draft) continue;
      if (delivery.draft->was_taken()) {
        context_.reporter.note("another process has taken over the copy to " + delivery.path());
        can = true;
      }
      // Lustre refuses to rename a folder into another project's part of the same mount.
      if (error.code() == EXDEV) {
        delivery.draft.reset();
        can = delivery.target->destination().move_drafts_beside() || can;
      }
    }
    return can;
  }

  void keep(const std::vector<Delivery>& deliveries) const {
    for (const Delivery& delivery : deliveries) {
      const std::unique_ptr<Draft>& draft = delivery.draft;
      if (!draft) continue;
      try {
        draft->writer().save_progress();
      } catch (const Error& error) {
        context_.reporter.detail(error.what());  // What was saved before still counts.
      }
      draft->keep();
    }
  }

  Outcome outcome_of(Source& source, const Delivery& delivery) const {
    const Plan& plan = *delivery.plan;
    Outcome outcome{.action = plan.action,
                    .reason = plan.reason,
                    .source = spec_.path,
                    .item = plan.item,
                    .path = join(plan.item, source.load_path()),
                    .files = source.contents().files(),
                    .bytes_total = source.contents().bytes(),
                    .bytes_copied = *delivery.bytes_copied,
                    .nodes = delivery.nodes,
                    .deleted = *delivery.deleted};
    if (options_.carrier && !context_.dry_run) outcome.checked = kByHash;
    outcome.packing = delivery.target->packing();
    if (outcome.packing != Packing::kPlain) {
      outcome.path = plan.item;
      if (!context_.dry_run || plan.action == Action::kNone)
        outcome.bytes_packed = bytes_packed(context_, plan.item);
    }
    if (context_.dry_run && plan.action != Action::kNone) {
      for (const Entry* entry : plan.draft.wanted) outcome.bytes_copied += entry->size();
      const Destination& destination = delivery.target->destination();
      outcome.deleted = plan_room_for(context_, destination.path(),
                                      room_for(context_, destination, source, plan.draft));
    }
    delivery.target->destination().warn_of_closed_folders();
    return outcome;
  }

  Context& context_;
  const SourceSpec& spec_;
  const std::span<Target* const> targets_;
  const TransferOptions& options_;
  std::vector<std::uint64_t> bytes_copied_;  // By target.
  std::vector<Steps> deleted_;               // The same.
  std::uint64_t bytes_read_ = 0;
};

}  // namespace

Outcome outcome_of(const Item& item, const std::string& source, const std::string& reason) {
  return {
      .reason = reason,
      .source = source,
      .item = item.path(),
      .path = item.is_packed() ? item.path() : item.load_path(),
      .packing = item.header().packing,
      .files = item.header().files,
      .bytes_total = item.header().bytes,
      .bytes_packed = item.is_packed() ? std::optional(item.header().stored_bytes) : std::nullopt};
}

bool may_start_over(Context& context, const ChangedError& change, int& changes) {
  if (++changes > kMaxChanges) return false;
  context.reporter.note(std::string(change.what()) + "; starting over");
  context.scheduler.sleep_for(kPauseAfterChange);
  return true;
}

std::vector<Outcome> transfer(Context& context, const SourceSpec& spec,
                              std::span<Target* const> targets, const TransferOptions& options) {
  return Transfer(context, spec, targets, options).run();
}

Outcome transfer(Context& context, const SourceSpec& spec, Target& target,
                 const TransferOptions& options) {
  return transfer(context, spec, std::array{&target}, options).front();
}

}  // namespace stage
