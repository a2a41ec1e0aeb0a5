#include "core/bench/bench.h"

#include <algorithm>
#include <deque>

#include "core/base/units.h"
#include "core/items/draft_folder.h"
#include "core/locations/destination.h"
#include "core/space/quota.h"
#include "io/fs/tree.h"

namespace stage {
namespace {

using std::chrono::seconds;

// The time for all measurements together. Syncing and deleting the files take about as long again.
constexpr Duration kTimeOfAllSpans = seconds(18);
constexpr Duration kLongestSpan = std::chrono::milliseconds(700);
constexpr int kSpansOfATrial = 3;
constexpr seconds kLastStart{45};
constexpr seconds kQuotaPatience{2};
constexpr Amount kMostAtOnce{std::uint64_t{4} << 30, 4000};
constexpr Amount kLeastAtOnce{8 * kPieceBytes, 10};
constexpr std::uint64_t kShareOfRoom = 10;  // At most a tenth of the free space is used.

std::vector<const Tier*> tiers_to_measure(Context& context, const std::vector<std::string>& names) {
  const Settings& settings = context.settings;
  std::vector<const Tier*> tiers;
  const auto add = [&](const Tier* tier) {
    if (std::ranges::count(tiers, tier) == 0) tiers.push_back(tier);
  };
  for (const std::string& name : names) add(&settings.tier(name));
  if (!names.empty()) return tiers;
  for (const std::string& name : {settings.promote_to, std::string("scratch"), settings.pull_to}) {
    const Tier* tier = settings.find_tier(name);
    if (tier == nullptr) continue;
    go_on_after(
        [&] {
          status_of_root(context, *tier);
          add(tier);
        },
        context.warn_of_errors());
  }
  if (!tiers.empty()) return tiers;
  throw Error(Failure::kUsage, "found no tier to measure: pull and promote have none here",
              "name a tier, as in: stage bench home");
}

std::vector<TrialSettings> settings_to_try(const Context& context) {
  const std::string usual(context.scheduler.engine().name());
  std::vector<TrialSettings> all{{usual, {}}};
  for (const TuningChoices fixed : {TuningChoices{8, 1}, {32, 1}, {256, 1}, {32, 4}, {256, 4}})
    all.push_back({usual, fixed});
  if (usual != "threads") all.push_back({"threads", {}});
  all.push_back(all.front());
  return all;
}

// The folder in which one tier's trials run. It is a draft, so a sweep clears it if the command is
// killed.
class BenchFolder {
 public:
  BenchFolder(Context& context, const Tier& tier)
      : context_(context),
        destination_(context, context.root_of(tier)),
        most_(room_to_use(tier)),
        draft_(context, destination_.drafts(), hash("stage bench"), {}) {
    draft_.take_others(false);
    draft_.clear_taken();
  }

  Throughput run(const TrialSettings& settings, Duration span) {
    const Folder& folder = draft_.folder();
    folder.make_folder(DraftFolder::kItem, 0700);
    const Throughput rates =
        run_trial(context_, folder.path_of(DraftFolder::kItem), settings, span, most_);
    remove_tree(folder, DraftFolder::kItem, context_.depth());
    return rates;
  }

 private:
  Amount room_to_use(const Tier& tier) const {
    Amount most = kMostAtOnce;
    const auto lower = [](std::uint64_t& to_use, std::uint64_t used, auto limit) {
      if (limit) to_use = std::min(to_use, (*limit - std::min(*limit, used)) / kShareOfRoom);
    };
    for (const Quota& quota :
         read_quotas(context_, destination_.path(), destination_.rule().group, kQuotaPatience)) {
      lower(most.bytes, quota.used.bytes, quota.max_bytes);
      lower(most.files, quota.used.files, quota.max_files);
    }
    if (most.bytes >= kLeastAtOnce.bytes && most.files >= kLeastAtOnce.files) return most;
    throw Error(Failure::kNoRoom,
                "measuring " + tier.name + " needs room for " +
                    format_size(kLeastAtOnce.bytes * kShareOfRoom) + " and " +
                    std::to_string(kLeastAtOnce.files * kShareOfRoom) + " files",
                "see what uses the space: stage status");
  }

  Context& context_;
  Destination destination_;
  const Amount most_;
  DraftFolder draft_;
};

BestTrial best_of(const BenchResult& bench) {
  std::vector<std::vector<double>> trials(bench.tried.size());
  for (const TierThroughput& tier : bench.tiers) {
    for (std::size_t i = 0; i < trials.size(); ++i) {
      const Throughput& rates = tier.rates[i];
      trials[i].insert(trials[i].end(), {rates.bytes_written, rates.bytes_read, rates.small_files});
    }
  }
  return choose_best_trial(trials);
}

}  // namespace

BenchResult bench(Context& context, const std::vector<std::string>& names) {
  const Instant last_start = Scheduler::now() + kLastStart;
  const std::vector<const Tier*> tiers = tiers_to_measure(context, names);
  std::vector<std::string> roots;
  for (const Tier* tier : tiers) roots.push_back(context.root_of(*tier));
  context.tune_for(roots);

  BenchResult result;
  std::deque<BenchFolder> folders;
  for (const Tier* tier : tiers) {
    folders.emplace_back(context, *tier);
    result.tiers.push_back({tier->name, {}});
  }
  const std::vector<TrialSettings> all = settings_to_try(context);
  const auto spans = static_cast<std::int64_t>((all.size() + 1) * tiers.size() * kSpansOfATrial);
  const Duration span = std::min(kLongestSpan, kTimeOfAllSpans / spans);
  context.reporter.note("measuring; this takes under a minute");

  const Instant warming = Scheduler::now();
  // This result is discarded, because idle storage is slow at first.
  for (BenchFolder& folder : folders) folder.run(all.front(), span);
  Duration longest_round = Scheduler::now() - warming;
  for (const TrialSettings& settings : all) {
    const Instant start = Scheduler::now();
    const bool is_default = &settings == &all.front() || &settings == &all.back();
    if (!is_default && start + longest_round > last_start) {
      context.reporter.warn(
          "skipping some settings, as the storage is too slow to try them all in a minute");
      continue;
    }
    result.tried.push_back(settings);
    for (std::size_t i = 0; i < tiers.size(); ++i)
      result.tiers[i].rates.push_back(folders[i].run(settings, span));
    longest_round = std::max(longest_round, Scheduler::now() - start);
  }
  result.best = best_of(result);
  result.advice = result.tried[result.best.index];
  // If the usual engine won, keep the user's setting. Replacing `auto` by "uring" would fail on a
  // node that lacks io_uring.
  if (result.advice.engine == all.front().engine) result.advice.engine = context.settings.engine;
  return result;
}

}  // namespace stage
