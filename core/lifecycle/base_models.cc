#include "core/lifecycle/base_models.h"

#include <algorithm>

#include "core/base/escape.h"
#include "core/lifecycle/risks.h"
#include "io/base/path.h"

namespace stage {

BaseModels::BaseModels(const Scope& scope, HoldIndex& holds, const std::list<Survey>& scans)
    : scope_(scope), holds_(holds) {
  Context& context = scope.context;
  for (const Tier& tier : context.settings.tiers) {
    if (scope.trouble_with(tier)) continue;
    // An error is not reported here: every removal in the tier will meet it too, and report it.
    go_on_after(
        [&] {
          for (const HoldRecord& pin : holds.own_implied_pins(context.root_of(tier))) {
            present_.emplace(pin.path, pin.needed_by);
            if (!is_undecided(pin, scans)) continue;
            undecided_.emplace(pin.path, pin.needed_by);
            holds.disregard(pin);
          }
        },
        [&](const Error& error) { context.reporter.detail(error.what()); });
  }
}

// Whether this sweep decides if `pin` is still needed. A pin for a single item is left to add().
bool BaseModels::is_undecided(const HoldRecord& pin, const std::list<Survey>& scans) const {
  if (!pin.needed_by.starts_with('/') || !scope_.can_reach(pin.needed_by)) return false;
  if (Item::find(scope_.context, pin.needed_by)) return false;
  const Tracked* tracked = tracked_holding(scope_.all_tracked, pin.needed_by);
  if (tracked == nullptr) return !is_tracked(scope_.context, pin.needed_by);
  return std::ranges::any_of(scans, [&](const Survey& scan) {
    return scan.tracked().path == tracked->path && scan.saw_everything();
  });
}

bool BaseModels::add(const Series& series) {
  bool has_any = false;
  for (const SeriesEntry& entry : series.entries) {
    const Checkpoint& checkpoint = *entry.checkpoint;
    const std::string named = checkpoint.item ? checkpoint.item->header().checkpoint->base_model
                                              : checkpoint.inspection->base_model.value_or("");
    const std::optional<std::string> base = base_model_path(
        scope_.context, named,
        checkpoint.item ? checkpoint.item->header().provenance.source : checkpoint.path);
    if (!base || !scope_.can_reach(*base)) continue;
    has_any = true;
    const std::string& path = checkpoint.item ? entry.paths.front() : checkpoint.path;
    // One pin serves all the saves in a folder.
    const bool is_alone = checkpoint.item || !checkpoint.save->is_numbered();
    const HoldRecord pin{.path = *base, .needed_by = is_alone ? path : checkpoint.save->folder};
    if (entry.verdict.keep) {
      want(pin);
    } else if (checkpoint.item && present_.contains({pin.path, pin.needed_by})) {
      undecided_.emplace(pin.path, pin.needed_by);
      holds_.disregard(pin);
    }
  }
  return has_any;
}

void BaseModels::add_final_adapters(const Survey& scan) {
  for (const OtherData& data : scan.other_data()) {
    if (std::ranges::count(data.names, "adapter_config.json") == 0) continue;
    const std::optional<FoundCheckpoint> save = scan.layouts().find_save(data.path);
    const std::string named = save ? scan.layouts().inspect(*save).base_model.value_or("") : "";
    const std::optional<std::string> base = base_model_path(scope_.context, named, data.path);
    if (base && scope_.can_reach(*base)) want({.path = *base, .needed_by = data.path});
  }
}

void BaseModels::want(const HoldRecord& pin) {
  if (!wanted_.emplace(pin.path, pin.needed_by).second) return;
  holds_.assume(pin);
  Context& context = scope_.context;
  const Time cutoff = rescue_cutoff(context, pin.path);
  // No warning is needed for an item, which can be pulled again.
  if (cutoff == Time::min() || tracked_holding(scope_.all_tracked, pin.path) != nullptr ||
      Item::find_usable(context, pin.path))
    return;
  go_on_after(
      [&] {
        if (usage_now(context, {pin.path}).purge_clock > cutoff) return;
        context.reporter.warn("the purge may soon take " + pin.path +
                              ", the base model of your tracked adapters; to have it copied to "
                              "safety, run: stage track " +
                              shell_quote(pin.path));
      },
      [&](const Error& error) { context.reporter.detail(error.what()); });
}

std::vector<HoldRecord> BaseModels::wanted() const {
  std::vector<HoldRecord> pins;
  pins.reserve(wanted_.size());
  for (const Pin& one : wanted_) pins.push_back({.path = one.first, .needed_by = one.second});
  return pins;
}

void BaseModels::keep_all() {
  for (const Pin& one : undecided_) {
    wanted_.insert(one);
    holds_.assume({.path = one.first, .needed_by = one.second});
  }
}

Steps BaseModels::plan() const {
  Context& context = scope_.context;
  Steps steps;
  for (const Pin& one : wanted_) {
    if (present_.contains(one)) continue;
    steps.push_back({.verb = "pin",
                     .path = one.first,
                     .reason = "it is the base model of " + context.describe(one.second),
                     .carry_out = [&context, one] { pin(context, one.first, one.second); }});
  }
  for (const Pin& one : undecided_) {
    if (wanted_.contains(one)) continue;
    steps.push_back(
        {.verb = "unpin",
         .path = one.first,
         .reason = "no adapter that is kept in " + context.describe(one.second) + " needs it",
         .carry_out = [&context, one] { unpin(context, one.first, one.second); }});
  }
  return steps;
}

}  // namespace stage
