#include "core/commands/status.h"

#include <fmt/format.h>
#include <algorithm>

#include "cli/rules.h"
#include "core/base/units.h"
#include "core/records/plan.h"

namespace stage {
namespace {

constexpr std::size_t kColumnsForABar = 110;

double share_of(std::uint64_t used, std::optional<std::uint64_t> limit) {
  if (!limit) return 0;
  return *limit == 0 ? 1 : static_cast<double>(used) / static_cast<double>(*limit);
}

// Returns the quota with the fewest free bytes, leaving out the tier's budget. A figure that may be
// stale counts too.
const Quota& tightest(const std::vector<Quota>& quotas) {
  return *std::ranges::min_element(quotas, {}, [](const Quota& quota) {
    const bool counts = quota.max_bytes && quota.source != kBudget;
    return counts ? *quota.max_bytes - std::min(*quota.max_bytes, quota.used.bytes) : UINT64_MAX;
  });
}

// Returns the site's quota with the fewest free files, or null if none limits them.
const Quota* tightest_for_files(const std::vector<Quota>& quotas) {
  const auto free_files = [](const Quota& quota) {
    const bool counts = quota.max_files && quota.source != kBudget && quota.source != kDisk;
    return counts ? *quota.max_files - std::min(*quota.max_files, quota.used.files) : UINT64_MAX;
  };
  const Quota& quota = *std::ranges::min_element(quotas, {}, free_files);
  return free_files(quota) != UINT64_MAX ? &quota : nullptr;
}

std::string sizes(std::uint64_t used, std::optional<std::uint64_t> limit) {
  return format_size(used) + (limit ? " of " + format_size(*limit) : "");
}

std::string counts(std::uint64_t used, std::optional<std::uint64_t> limit) {
  return std::to_string(used) + (limit ? " of " + std::to_string(*limit) : "");
}

std::vector<std::string> to_row(const TierStatus& status, bool has_bar) {
  const Tier& tier = status.tier;
  if (!status.trouble.empty()) return {tier.name, "cannot be reached", "-", "-", "-", "-"};
  const Quota& quota = tightest(status.quotas);
  const double share = std::max(share_of(quota.used.bytes, quota.max_bytes),
                                share_of(status.staged.bytes, tier.budget_bytes));
  const Quota* for_files = tier.max_files ? nullptr : tightest_for_files(status.quotas);
  return {tier.name,
          fmt::format("{}{:3.0f}%", has_bar ? bar_of(share) + " " : "", share * 100),
          sizes(quota.used.bytes, quota.max_bytes) + " (" + quota.source + ")",
          sizes(status.staged.bytes, tier.budget_bytes),
          for_files != nullptr ? counts(for_files->used.files, for_files->max_files)
                               : counts(status.staged.files, tier.max_files),
          tier.purge_after ? format_duration(*tier.purge_after) + (tier.is_purge_assumed ? "?" : "")
                           : "-"};
}

void print(const Invocation& invocation, const Status& status) {
  Context& context = invocation.context;
  Rows tiers{{"TIER", "USE", "QUOTA", "STAGED/BUDGET", "FILES", "PURGE"}};
  const bool has_bar = invocation.out.terminal_columns().value_or(SIZE_MAX) >= kColumnsForABar;
  for (const TierStatus& tier : status.tiers) tiers.push_back(to_row(tier, has_bar));
  print_table(invocation.out, tiers);
  for (const TierStatus& one : status.tiers) {
    if (!one.tier.ends) continue;
    const Time ends = *one.tier.ends;
    invocation.out.write(ends <= context.caller.now()
                             ? fmt::format("{} ended on {}.\n", one.tier.name, date_of(ends))
                             : fmt::format("{} ends on {}, in {}d.\n", one.tier.name, date_of(ends),
                                           days_until(ends, context)));
  }

  Rows risks{{"AT RISK", "LEFT", "SIZE", "TO SAVE IT"}};
  for (const AtRisk& risk : status.at_risk) {
    risks.push_back({context.describe(risk.path),
                     fmt::format("{}d", days_until(risk.deadline, context)),
                     format_size(risk.bytes), risk.command});
  }
  Rows others{{"OTHERS' AT RISK", "LEFT", "SIZE", "OWNER"}};
  for (const TeammateAtRisk& one : status.others_at_risk) {
    others.push_back({context.describe(one.item.path),
                      fmt::format("{}d", days_until(one.deadline, context)),
                      format_size(one.item.size.bytes), user_name(one.item.owner)});
  }
  if (risks.size() == 1 && others.size() == 1)
    invocation.out.write("\nNothing is at risk on these tiers.\n");
  if (risks.size() > 1) print_list(invocation, risks);
  if (others.size() > 1) print_list(invocation, others);

  Rows tracked{{"TRACKED", "RULES"}};
  for (const Tracked& one : status.tracked)
    tracked.push_back({context.describe(one.path), describe_rules(one)});
  if (!status.tracked.empty()) print_list(invocation, tracked);
  if (const std::optional<LastSweep>& last = status.last_sweep) {
    invocation.out.write("\nLast sweep: " + time_text(last->time) +
                         (last->failure.empty() ? ", all well\n" : ", failed\n"));
  }
}

Json to_json(const TierStatus& status, const Context& context) {
  const Tier& tier = status.tier;
  Json quotas = Json::array();
  for (const Quota& quota : status.quotas) {
    quotas.push_back({{"source", quota.source},
                      {"bytes", quota.used.bytes},
                      {"max_bytes", or_null(quota.max_bytes)},
                      {"files", quota.used.files},
                      {"max_files", or_null(quota.max_files)},
                      {"is_hint", quota.is_hint}});
  }
  return {{"name", tier.name},
          {"path", tier.path},
          {"reachable", status.trouble.empty()},
          {"staged_bytes", status.staged.bytes},
          {"staged_files", status.staged.files},
          {"budget", or_null(tier.budget_bytes)},
          {"max_files", or_null(tier.max_files)},
          {"purge_assumed", tier.is_purge_assumed},
          {"ends", tier.ends ? Json(time_text(*tier.ends)) : Json()},
          {"days_left", tier.ends ? Json(days_until(*tier.ends, context)) : Json()},
          {"quotas", quotas}};
}

Json to_json(const Status& status, const Context& context) {
  Json json{{"tiers", Json::array()},
            {"at_risk", Json::array()},
            {"others_at_risk", Json::array()},
            {"tracked", Json::array()},
            {"last_sweep", nullptr}};
  for (const TierStatus& tier : status.tiers) json["tiers"].push_back(to_json(tier, context));
  for (const AtRisk& risk : status.at_risk) {
    json["at_risk"].push_back({{"path", risk.path},
                               {"bytes", risk.bytes},
                               {"deadline", time_text(risk.deadline)},
                               {"days_left", days_until(risk.deadline, context)},
                               {"tracked", risk.is_tracked},
                               {"command", risk.command}});
  }
  for (const TeammateAtRisk& one : status.others_at_risk) {
    json["others_at_risk"].push_back({{"path", one.item.path},
                                      {"owner", user_name(one.item.owner)},
                                      {"bytes", one.item.size.bytes},
                                      {"deadline", time_text(one.deadline)},
                                      {"days_left", days_until(one.deadline, context)}});
  }
  for (const Tracked& tracked : status.tracked) json["tracked"].push_back(stage::to_json(tracked));
  if (const std::optional<LastSweep>& last = status.last_sweep) {
    json["last_sweep"] = {
        {"time", time_text(last->time)}, {"ok", last->failure.empty()}, {"failure", last->failure}};
  }
  return json;
}

void run_status(const Invocation& invocation) {
  const Status result = status(invocation.context);
  for (const TierStatus& tier : result.tiers) {
    if (!tier.trouble.empty()) invocation.context.reporter.warn(tier.trouble);
    if (tier.tier.is_purge_assumed)
      invocation.context.reporter.note(describe_assumed_purge(tier.tier));
  }
  if (invocation.wants_json())
    return print_json(invocation.out, to_json(result, invocation.context));
  print(invocation, result);
}

}  // namespace

Command status_command() {
  return {"status",
          "Show each tier's room, and what the purge may soon take",
          "Also lists the paths that you track, and how the last sweep ended. STAGED is the space "
          "that the copies made by stage take up.",
          "stage status",
          with_reading_options({}),
          run_status};
}

}  // namespace stage
