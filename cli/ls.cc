#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cli/print.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/commands/list.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::size_t kTrendWidth = 10;
constexpr const char* kSortKeys = "name|step|best|size|left";  // In the order of RunOrder.

bool is_packed(const ListedItem& item) { return item.header.form.packing != Packing::kPlain; }

// For an item on a remote, whose owner's id means nothing here, this is the user who sent it.
std::string owner_of(const ListedItem& item) {
  return item.path.starts_with('/') ? user_name(item.owner) : item.header.provenance.user;
}

std::optional<std::int64_t> whole_days(std::optional<std::chrono::seconds> time_left) {
  if (!time_left) return std::nullopt;
  return std::max<std::int64_t>(std::chrono::floor<std::chrono::days>(*time_left).count(), 0);
}

std::string cell(std::optional<std::int64_t> number, const char* unit = "") {
  return number ? std::to_string(*number) + unit : "-";
}

Json to_json(const ListedItem& item, Context& context) {
  const Tier* tier = context.tier_of(item.path);
  const std::optional<CheckpointFacts>& checkpoint = item.header.checkpoint;
  return {{"path", item.path},
          {"tier", tier != nullptr ? Json(tier->name) : Json()},
          {"state", to_string(item.state)},
          {"kind", to_string(item.header.kind)},
          {"recorded", item.is_recorded},
          {"id", item.header.id.hex()},
          {"files", item.header.files},
          {"bytes_total", item.header.bytes},
          {"packing", to_string(item.header.form.packing)},
          {"bundled", item.header.form.is_bundled},
          {"bytes_packed", is_packed(item) ? Json(item.header.stored_bytes) : Json()},
          {"owner", owner_of(item)},
          {"source", item.header.provenance.source},
          {"step", checkpoint ? or_null(checkpoint->position.step) : Json()},
          {"resumable", checkpoint ? Json(checkpoint->resumable) : Json()},
          {"copies", item.copies},
          {"days_left", or_null(whole_days(item.time_left))}};
}

Json to_json(const ListedCheckpoint& checkpoint) {
  const Inspection& inspection = checkpoint.inspection;
  return {{"name", checkpoint.name},
          {"path", checkpoint.path},
          {"layout", inspection.layout},
          {"step", or_null(checkpoint.step)},
          {"state", to_string(inspection.state)},
          {"reason", inspection.why()},
          {"loadable", inspection.loadable},
          {"resumable", inspection.resumable},
          {"bytes_total", checkpoint.bytes},
          {"metric", checkpoint.metric ? Json(checkpoint.metric->first) : Json()},
          {"metric_value", checkpoint.metric ? Json(checkpoint.metric->second) : Json()},
          {"nan_loss", !inspection.nan_loss.empty()},
          {"is_copy", checkpoint.is_copy},
          {"copies", checkpoint.copies},
          {"days_left", or_null(whole_days(checkpoint.time_left))}};
}

Json to_json(const ListedRun& run) {
  const ListedCheckpoint& newest = run.newest();
  return {{"path", run.path},
          {"checkpoints", run.checkpoints.size()},
          {"newest", newest.path},
          {"step", or_null(newest.step)},
          {"state", to_string(run.checkpoints.back().inspection.state)},
          {"resumable", newest.inspection.resumable},
          {"nan_loss", !newest.inspection.nan_loss.empty()},
          {"best", text_or_null(run.best.checkpoint)},
          {"metric", text_or_null(run.best.metric)},
          {"metric_value", or_null(run.best.value)},
          {"bytes_total", run.bytes()},
          {"copies", run.copies()},
          {"days_left", or_null(whole_days(run.time_left()))}};
}

// Returns the tier, if there is one, by whose assumed purge some of the days left were counted.
const Tier* tier_with_assumed_purge(const ListResult& listing, Context& context) {
  std::vector<std::string> paths;
  for (const ListedItem& item : listing.items) {
    if (item.time_left) paths.push_back(item.path);
  }
  for (const ListedRun& run : listing.runs) {
    if (run.time_left()) paths.push_back(run.path);
  }
  if (listing.run && listing.run->time_left()) paths.push_back(listing.run->path);
  for (const std::string& path : paths) {
    if (const Tier* tier = context.tier_of(path); tier != nullptr && tier->is_purge_assumed)
      return tier;
  }
  return nullptr;
}

Json to_json(const ListResult& listing, Context& context) {
  Json json{{"items", Json::array()}};
  if (tier_with_assumed_purge(listing, context) != nullptr) json["purge_assumed"] = true;
  for (const ListedItem& item : listing.items) json["items"].push_back(to_json(item, context));
  for (const ListedRun& run : listing.runs) json["runs"].push_back(to_json(run));
  if (!listing.run) return json;
  json["run"] = listing.run->path;
  json["best"] = text_or_null(listing.run->best.checkpoint);
  for (const ListedCheckpoint& checkpoint : listing.run->checkpoints)
    json["checkpoints"].push_back(to_json(checkpoint));
  return json;
}

Rows to_rows(const std::vector<ListedItem>& items, Context& context) {
  Rows rows{{"STATE", "SIZE", "OWNER", "COPIES", "LEFT", "ITEM"}};
  for (const ListedItem& item : items) {
    rows.push_back({std::string(to_string(item.state)) + (is_packed(item) ? ", packed" : "") +
                        (item.header.form.is_bundled ? ", bundled" : "") +
                        (item.header.provenance.is_weights_only() ? ", weights only" : "") +
                        (item.is_recorded ? "" : ", no record"),
                    format_size(item.header.stored_bytes), owner_of(item),
                    std::to_string(item.copies.size()), cell(whole_days(item.time_left), "d"),
                    context.describe(item.path)});
  }
  return rows;
}

std::string metric_text(const std::string& name, double value) {
  return fmt::format("{}={:.4g}", name, value);
}

// Draws the run's metric at `checkpoint` as a bar between its lowest and its highest value.
std::string trend_at(const ListedRun& run, const ListedCheckpoint& checkpoint) {
  const auto value_at = [&](const ListedCheckpoint& one) {
    const auto found = one.inspection.metrics.find(run.best.metric);
    return found != one.inspection.metrics.end() && std::isfinite(found->second)
               ? std::optional(found->second)
               : std::nullopt;
  };
  const std::optional<double> value = value_at(checkpoint);
  if (!value) return "-";
  double lowest = *value;
  double highest = *value;
  for (const ListedCheckpoint& other : run.checkpoints) {
    lowest = std::min(lowest, value_at(other).value_or(lowest));
    highest = std::max(highest, value_at(other).value_or(highest));
  }
  const double share = highest > lowest ? (*value - lowest) / (highest - lowest) : 1;
  return bar_of((1 + share * (kTrendWidth - 1)) / kTrendWidth, kTrendWidth);
}

Rows to_rows(const std::vector<ListedRun>& runs, Context& context) {
  Rows rows{{"RUN", "STEP", "BEST", "AT", "STATE", "SIZE", "COPIES", "LEFT"}};
  for (const ListedRun& run : runs) {
    const ListedCheckpoint& newest = run.newest();
    std::string state(to_string(run.checkpoints.back().inspection.state));
    if (state == "complete" && !newest.inspection.resumable && newest.step)
      state += ", not resumable";
    if (!newest.inspection.nan_loss.empty()) state += ", NaN loss";
    if (std::ranges::all_of(run.checkpoints, &ListedCheckpoint::is_copy)) state += ", copies only";
    rows.push_back({context.describe(run.path), cell(newest.step),
                    run.best.value ? metric_text(run.best.metric, *run.best.value) : "-",
                    run.best.value ? name_of(run.best.checkpoint) : "-", state,
                    format_size(run.bytes()), std::to_string(run.copies()),
                    cell(whole_days(run.time_left()), "d")});
  }
  return rows;
}

Rows to_rows(const ListedRun& run, Context& context) {
  Rows rows{{"CHECKPOINT", "STEP", "STATE", "SIZE", "METRIC", "TREND", "LEFT", "COPIES"}};
  for (const ListedCheckpoint& checkpoint : run.checkpoints) {
    const Inspection& inspection = checkpoint.inspection;
    std::string state(to_string(inspection.state));
    if (inspection.state != CheckpointState::kComplete)
      context.reporter.note(checkpoint.name + ": " + inspection.why());
    if (inspection.state == CheckpointState::kComplete && !inspection.resumable &&
        !checkpoint.is_final)
      state += ", not resumable";
    if (!inspection.nan_loss.empty()) state += ", NaN loss";
    if (checkpoint.is_copy) state += ", copy only";
    std::vector<std::string> copies;
    for (const std::string& copy : checkpoint.copies) copies.push_back(context.describe(copy));
    const auto& metric = checkpoint.metric;
    const bool is_best = run.checkpoints.size() > 1 && run.best.value &&
                         is_within(checkpoint.path, run.best.checkpoint);
    rows.push_back(
        {checkpoint.name, cell(checkpoint.step), state, format_size(checkpoint.bytes),
         metric ? metric_text(metric->first, metric->second) + (is_best ? " best" : "") : "-",
         trend_at(run, checkpoint), cell(whole_days(checkpoint.time_left), "d"),
         copies.empty() ? "-" : join_list(copies)});
  }
  return run.best.metric.empty() ? without_column(std::move(rows), "TREND") : rows;
}

RunOrder run_order(const Arguments& arguments) {
  const std::vector<std::string> keys = split(kSortKeys, "|");
  const std::string key = lower_case(arguments.value("--sort").value_or(keys.front()));
  const auto found = std::ranges::find(keys, key == "metric" ? "best" : key);
  if (found == keys.end())
    throw Error(Failure::kUsage, "--sort cannot be " + quote(key), suggest(key, keys));
  return static_cast<RunOrder>(found - keys.begin());
}

void run_ls(const Invocation& invocation) {
  Context& context = invocation.context;
  const ListResult listing =
      list(context, invocation.arguments.value("LOCATION"), run_order(invocation.arguments));
  if (invocation.wants_json()) return print_json(invocation.out, to_json(listing, context));
  std::vector<Rows> tables;
  if (!listing.runs.empty()) tables.push_back(to_rows(listing.runs, context));
  if (listing.run && (tables.empty() || !listing.run->is_mixed))
    tables.push_back(to_rows(*listing.run, context));
  if (!listing.run && !listing.items.empty()) tables.push_back(to_rows(listing.items, context));
  if (tables.empty()) context.reporter.note("no staged copies or checkpoints were found");
  for (const Rows& table : tables) {
    if (&table != &tables.front()) invocation.out.write("\n");
    print_table(invocation.out, table, "TREND");
  }
  if (!listing.run &&
      std::ranges::count(listing.items, ItemState::kUnverified, &ListedItem::state) > 0)
    context.reporter.note(
        "an unverified copy was touched, as by chgrp, and is probably intact; check it with `stage "
        "verify PATH`");
  if (const Tier* tier = tier_with_assumed_purge(listing, context))
    context.reporter.note(describe_assumed_purge(*tier));
}

}  // namespace

Command ls_command() {
  return {
      "ls",
      "List runs, checkpoints or staged copies",
      "A staged copy is one that pull, promote, copy or a sweep has made. LEFT is the number of "
      "days until the purge or the end of the tier. TREND draws the metric as a bar, which is "
      "longest for the highest value.",
      "stage ls scratch:runs/ft",
      with_reading_options(
          {{"LOCATION", Option::kValue, "",
            "A run, a folder of runs, a tier or a copy (default: all copies that stage has made)"},
           {"--sort", Option::kValue, kSortKeys, "The order of a folder's runs (default: name)"}}),
      run_ls};
}

}  // namespace stage
