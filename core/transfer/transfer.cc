#include "core/transfer/transfer.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "core/transfer/bundler.h"
#include "core/transfer/fill.h"
#include "core/transfer/store.h"
#include "io/base/error.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr int kMaxChanges = 2;
constexpr std::chrono::seconds kPauseAfterChange{1};
constexpr int kMaxTries = 1000;  // Each wait for another process's copy ends a try.

// One target's part in one try of a transfer.
struct TargetTry {
  Target* target = nullptr;
  TransferTotals* totals = nullptr;
  std::optional<Plan> plan;
  std::unique_ptr<Claim> claim;
  std::unique_ptr<StoreDraft> draft;  // It is destroyed before the claim is given up.

  std::string location() const { return target->location(); }
};

// Takes a source to its targets, in as many tries as other writers and changes make necessary.
class Transfer {
 public:
  Transfer(Context& context, const SourceSpec& spec, std::span<Target* const> targets,
           const TransferOptions& options)
      : context_(context),
        spec_(spec),
        targets_(targets),
        options_(options),
        totals_(targets.size()) {}

  std::vector<Outcome> run() {
    for (int tries = 0, changes = 0; tries < kMaxTries; ++tries) {
      try {
        if (std::optional<std::vector<Outcome>> outcomes = try_once()) return *outcomes;
      } catch (const ChangedError& error) {
        if (!may_start_over(context_, error, changes)) throw;
      }
    }
    throw Error(Failure::kStopped,
                "other stage commands kept taking over the copy of " + spec_.path,
                "run the command again");
  }

 private:
  // Returns nothing if another process has been at work, so that the plans must be made again.
  std::optional<std::vector<Outcome>> try_once() {
    Source source(context_, spec_);
    std::vector<TargetTry> parts;
    // Plan first by stamps alone, so that a target with nothing to do needs no claim. The other
    // targets are planned below, once they are claimed.
    for (Target* target : targets_) {
      target->store().begin(source, target->goal());
      parts.push_back({target, &totals_[parts.size()], target->plan(source, Reading::kNone)});
    }
    if (!context_.dry_run && !take_claims(parts)) return std::nullopt;
    for (TargetTry& part : parts) {
      if (!part.plan) part.plan = part.target->plan(source, Reading::kAsNeeded);
      context_.reporter.detail(part.plan->item + ": " + part.plan->reason);
    }
    if (!context_.dry_run && !carry_out(source, parts)) return std::nullopt;

    std::vector<Outcome> outcomes;
    for (const TargetTry& part : parts) {
      outcomes.push_back(outcome_of(source, part));
      bytes_read_ += part.totals->bytes_read_by_tasks;
    }
    outcomes.front().bytes_read =
        std::max(bytes_read_, std::ranges::max(outcomes, {}, &Outcome::bytes_copied).bytes_copied);
    return outcomes;
  }

  // Claims the targets that have no plan yet. Returns false if it had to wait for another process,
  // which may have made the copy. Claims are taken in the order of their paths, so that two
  // transfers never wait for each other.
  static bool take_claims(std::vector<TargetTry>& parts) {
    std::vector<TargetTry*> undecided;
    for (TargetTry& part : parts) {
      if (!part.plan) undecided.push_back(&part);
    }
    std::ranges::sort(undecided, {}, &TargetTry::location);
    return std::ranges::all_of(undecided, [](TargetTry* part) {
      part->claim = part->target->store().claim();
      return part->claim != nullptr;
    });
  }

  // Makes, fills and publishes a draft for each plan that has work to do. Returns false if the
  // transfer should be tried again.
  bool carry_out(Source& source, std::vector<TargetTry>& parts) {
    std::vector<StoreDraft*> drafts;
    bool has_room = false;
    try {
      for (TargetTry& part : parts) {
        if (part.plan->action == Action::kNone) continue;
        part.draft = part.target->store().make_draft(*part.plan, options_, part.claim->is_held(),
                                                     *part.totals);
        drafts.emplace_back(part.draft.get())->prepare();
      }
      has_room = true;
      const Instant start = Scheduler::now();
      if (!drafts.empty()) fill_and_check(source, parts);
      copy_time_ += Scheduler::now() - start;
      for (TargetTry& part : parts) {
        if (part.draft) part.plan->item = part.target->publish(source, *part.plan, *part.draft);
      }
    } catch (const Error& error) {
      const bool tries_again = error.failure() != Failure::kStopped && can_try_again(error, parts);
      // A draft that has filled the quota would stop the whole team's work, so it is not kept.
      const bool has_filled_up = error.failure() == Failure::kNoRoom && has_room;
      const bool would_fail_again = error.failure() == Failure::kDamaged ||
                                    (error.failure() == Failure::kUsage && spec_.derive);
      const bool keeps_draft = !tries_again && !would_fail_again && !has_filled_up;
      for (StoreDraft* draft : drafts) draft->close(keeps_draft);
      if (tries_again) return false;
      throw;
    }
    for (StoreDraft* draft : drafts) draft->close(false);
    return true;
  }

  // The plain drafts share one reading of the source. A bundled draft has a reading of its own.
  void fill_and_check(Source& source, const std::vector<TargetTry>& parts) {
    std::vector<StoreDraft*> plain;
    for (const TargetTry& part : parts) {
      if (part.draft && !part.plan->bundler) plain.push_back(part.draft.get());
    }
    if (!plain.empty()) fill_and_check(source, plain);
    for (const TargetTry& part : parts) {
      if (part.draft && part.plan->bundler)
        fill_and_check(part.plan->written(source), std::vector{part.draft.get()});
    }
  }

  void fill_and_check(Source& source, const std::vector<StoreDraft*>& drafts) {
    std::vector<DraftWriter*> writers;
    for (StoreDraft* draft : drafts) {
      if (DraftWriter* writer = draft->start_filling()) writers.push_back(writer);
    }
    try {
      if (!writers.empty()) fill(context_, source.listing(), writers, bytes_read_);
    } catch (const ChangedError&) {
      try {
        source.check_unchanged();  // Refuses for good if the source is being deleted.
      } catch (const Error& error) {
        // Only kDamaged may replace the ChangedError. After another failure carry_out() would keep
        // the draft, which may hold bytes that were read through a swapped link.
        if (error.failure() == Failure::kDamaged) throw;
      }
      throw;
    }
    for (StoreDraft* draft : drafts) draft->sync();
    source.check_unchanged();
    if (!options_.verify) return;
    for (StoreDraft* draft : drafts) draft->verify();
  }

  bool can_try_again(const Error& error, const std::vector<TargetTry>& parts) const {
    bool can = false;
    for (const TargetTry& part : parts) {
      if (!part.draft) continue;
      if (part.draft->was_taken()) {
        context_.reporter.note("another process has taken over the copy to " + part.location());
        can = true;
      }
      if (part.draft->avoid(error)) can = true;
    }
    return can;
  }

  Outcome outcome_of(Source& source, const TargetTry& part) const {
    const Plan& plan = *part.plan;
    const ItemForm form = part.target->form();
    const bool is_loadable = form.is_plain() && !part.target->goal().is_file;
    Outcome outcome{.action = plan.action,
                    .reason = plan.reason,
                    .source = spec_.path,
                    .item = plan.item,
                    .path = is_loadable ? join(plan.item, source.load_path()) : plan.item,
                    .form = form,
                    .files = source.contents().files(),
                    .bytes_total = source.contents().bytes(),
                    .bytes_copied = part.totals->bytes_copied,
                    .copy_time = copy_time_,
                    .nodes = part.totals->nodes,
                    .deleted = part.totals->deleted};
    if (source.is_hashed()) outcome.id = source.contents().id();
    if (options_.carrier && !context_.dry_run) outcome.checked = kByHash;
    if (context_.dry_run) {
      for (const Entry* entry : plan.draft.wanted) outcome.bytes_copied += entry->size();
    }
    part.target->store().report(plan, outcome);
    return outcome;
  }

  Context& context_;
  const SourceSpec& spec_;
  const std::span<Target* const> targets_;
  const TransferOptions& options_;
  std::vector<TransferTotals> totals_;  // One for each target.
  std::uint64_t bytes_read_ = 0;
  Duration copy_time_{};
};

}  // namespace

Source& Plan::written(Source& source) const { return bundler ? bundler->stored() : source; }

void Plan::take_all(Source& source, ItemForm form) {
  if (form.is_bundled) bundler = std::make_shared<Bundler>(source.context(), source);
  const Contents& contents = written(source).contents();
  draft.wanted = all_entries(contents);
  draft.choose_forms(contents, form.packing);
}

Outcome outcome_of(const std::string& item, const ManifestHeader& header, const std::string& source,
                   const std::string& reason) {
  const bool is_packed = header.form.packing != Packing::kPlain;
  return {.reason = reason,
          .source = source,
          .item = item,
          .path = header.form.is_plain() ? join(item, header.load_path) : item,
          .form = header.form,
          .files = header.files,
          .bytes_total = header.bytes,
          .bytes_packed = is_packed ? std::optional(header.stored_bytes) : std::nullopt,
          .id = header.id};
}

Outcome outcome_of(const Item& item, const std::string& source, const std::string& reason) {
  return outcome_of(item.path(), item.header(), source, reason);
}

bool may_start_over(Context& context, const ChangedError& change, int& changes) {
  if (++changes > kMaxChanges) return false;
  context.reporter.note(std::string(change.what()) + "; starting over");
  context.scheduler.sleep_for(kPauseAfterChange);
  return true;
}

Plan plan_transfer(Source& source, Target& target) {
  target.store().begin(source, target.goal());
  return target.plan(source, Reading::kAsNeeded).value();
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
