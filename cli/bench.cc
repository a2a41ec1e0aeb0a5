#include "core/bench/bench.h"

#include <fmt/format.h>

#include <cmath>

#include "cli/print.h"
#include "core/base/units.h"

namespace stage {
namespace {

std::string jobs_of(const TrialSettings& settings) {
  return settings.tuning.jobs ? std::to_string(*settings.tuning.jobs) : "auto";
}

std::optional<std::uint64_t> request_bytes_of(const TrialSettings& settings) {
  const std::optional<unsigned> pieces = settings.tuning.pieces_per_request;
  return pieces ? std::optional(*pieces * kPieceBytes) : std::nullopt;
}

std::string request_size_of(const TrialSettings& settings) {
  const std::optional<std::uint64_t> bytes = request_bytes_of(settings);
  return bytes ? format_size(*bytes) : "auto";
}

std::string verdict_of(const BenchResult& bench) {
  const BestTrial& best = bench.best;
  const std::string noise =
      fmt::format("Two trials of the defaults differed by {:.0f}%.", 100 * (best.noise - 1));
  const TrialSettings& settings = bench.advice;
  return fmt::format(
      "\n{}\n{}\n\nengine: {}\njobs: {}\nrequest_size: {}\n", noise,
      best.index == 0
          ? "No other settings did clearly better, so keep these:"
          : fmt::format("These settings did best, at {:.2f} times their speed:", best.gain),
      settings.engine, jobs_of(settings), request_size_of(settings));
}

void run_bench(const Invocation& invocation) {
  const BenchResult result = bench(invocation.context, invocation.arguments.values("TIER"));
  Json trials = Json::array();
  Rows rows{{"TIER", "ENGINE", "JOBS", "REQUESTS", "WRITE", "READ", "SMALL FILES"}};
  for (const TierThroughput& tier : result.tiers) {
    for (std::size_t i = 0; i < result.tried.size(); ++i) {
      const TrialSettings& settings = result.tried[i];
      const auto written = static_cast<std::uint64_t>(tier.rates[i].bytes_written);
      const auto read = static_cast<std::uint64_t>(tier.rates[i].bytes_read);
      const std::int64_t files = std::llround(tier.rates[i].small_files);
      trials.push_back({{"tier", tier.tier},
                        {"engine", settings.engine},
                        {"jobs", or_null(settings.tuning.jobs)},
                        {"request_bytes", or_null(request_bytes_of(settings))},
                        {"write_bytes_per_second", written},
                        {"read_bytes_per_second", read},
                        {"small_files_per_second", files}});
      rows.push_back({tier.tier, settings.engine, jobs_of(settings), request_size_of(settings),
                      format_size(written) + "/s", format_size(read) + "/s",
                      fmt::format("{}/s", files)});
    }
  }
  if (!invocation.wants_json()) {
    print_table(invocation.out, rows);
    return invocation.out.write(verdict_of(result));
  }
  const TrialSettings& best = result.advice;
  print_json(invocation.out, {{"trials", trials},
                              {"best",
                               {{"engine", best.engine},
                                {"jobs", or_null(best.tuning.jobs)},
                                {"request_bytes", or_null(request_bytes_of(best))}}},
                              {"gain", result.best.gain},
                              {"noise", result.best.noise}});
}

}  // namespace

Command bench_command() {
  return {"bench",
          "Measure your tiers, and print the fastest settings",
          "Writes and reads test files on each tier with several settings, then deletes them. It "
          "does not change your settings file.",
          "stage bench work fast",
          {{"TIER", Option::kValues, "", "The tiers to measure (default: work, scratch and fast)"}},
          run_bench};
}

}  // namespace stage
