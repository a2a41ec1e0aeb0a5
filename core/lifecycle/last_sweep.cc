#include "core/lifecycle/last_sweep.h"

#include <algorithm>

#include "core/base/escape.h"
#include "core/base/units.h"
#include "core/records/plan.h"
#include "core/records/record_store.h"
#include "core/runs/tracked.h"

namespace stage {
namespace {

constexpr const char* kSweepsSection = "sweeps";
constexpr const char* kFile = "last.json";
constexpr std::chrono::days kOverdueAfter{2};  // One missed night is not worth a warning.

struct SweepRecord : LastSweep {
  static constexpr const char* kFormat = "sweep";

  static SweepRecord decode(const StoredRecord& stored) {
    return {
        LastSweep{time_from_ns(stored.json.signed_number("time_ns")), stored.json.text("failure")}};
  }

  void encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
    json["time_ns"] = time.time_since_epoch().count();
    json["failure"] = escape_name(failure);
  }
};

}  // namespace

std::string concern_about_sweeps(Context& context) {
  const std::optional<LastSweep> last = read_last_sweep(context);
  // Every pull asks this, so it must not read thousands of records.
  const std::vector<Tracked> tracked = read_a_few_tracked(context);
  const Time now = context.caller.now();
  if (last && !last->failure.empty() && (!tracked.empty() || last->time > now - kOverdueAfter)) {
    return "the last sweep, on " + date_of(last->time) + ", failed: " + last->failure;
  }
  if (tracked.empty()) return {};
  const Time since =
      std::max(last ? last->time : Time(), std::ranges::min(tracked, {}, &Tracked::since).since);
  if (since > now - kOverdueAfter) return {};
  return "a sweep is overdue: none has run for " +
         format_duration(std::chrono::floor<std::chrono::days>(now - since)) +
         ", so nothing is being rescued from the purge";
}

std::optional<LastSweep> read_last_sweep(Context& context) {
  return RecordStore<SweepRecord>(context, kSweepsSection).find(kFile);
}

void record_sweep(Context& context, const std::string& failure) {
  context.update_records("record this sweep", [&] {
    RecordStore<SweepRecord>(context, kSweepsSection)
        .put(kFile, {LastSweep{context.caller.now(), failure}});
  });
}

void warn_of_last_sweep(Context& context) {
  go_on_after(
      [&] {
        if (const std::string text = concern_about_sweeps(context); !text.empty())
          context.reporter.warn(text + "; run: stage sweep");
      },
      [&](const Error& error) { context.reporter.detail(error.what()); });
}

}  // namespace stage
