#include <fmt/format.h>

#include <array>

#include "cli/print.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/commands/list.h"

namespace stage {
namespace {

const char* state_of(const ListedItem& item) {
  constexpr std::array kStates{"complete", "unverified", "edited", "damaged"};
  return kStates.at(static_cast<std::size_t>(item.state));
}

bool is_packed(const ListedItem& item) { return item.header.packing != Packing::kPlain; }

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
          {"state", state_of(item)},
          {"kind", to_string(item.header.kind)},
          {"recorded", item.is_recorded},
          {"id", item.header.id.hex()},
          {"files", item.header.files},
          {"bytes_total", item.header.bytes},
          {"packing", to_string(item.header.packing)},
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
          {"is_copy", checkpoint.is_copy},
          {"copies", checkpoint.copies},
          {"days_left", or_null(whole_days(checkpoint.time_left))}};
}

Json to_json(const ListResult& listing, Context& context) {
  Json json{{"items", Json::array()}};
  for (const ListedItem& item : listing.items) json["items"].push_back(to_json(item, context));
  if (!listing.run) return json;
  json["run"] = listing.run->path;
  for (const ListedCheckpoint& checkpoint : listing.run->checkpoints)
    json["checkpoints"].push_back(to_json(checkpoint));
  return json;
}

Rows to_rows(const std::vector<ListedItem>& items, Context& context) {
  Rows rows{{"STATE", "SIZE", "OWNER", "COPIES", "LEFT", "ITEM"}};
  for (const ListedItem& item : items) {
    rows.push_back({state_of(item) + std::string(is_packed(item) ? ", packed" : "") +
                        (item.is_recorded ? "" : ", no record"),
                    format_size(item.header.stored_bytes), owner_of(item),
                    std::to_string(item.copies.size()), cell(whole_days(item.time_left), "d"),
                    context.describe(item.path)});
  }
  return rows;
}

Rows to_rows(const ListedRun& run, Context& context) {
  Rows rows{{"CHECKPOINT", "STEP", "STATE", "SIZE", "METRIC", "LEFT", "COPIES"}};
  for (const ListedCheckpoint& checkpoint : run.checkpoints) {
    const Inspection& inspection = checkpoint.inspection;
    std::string state(to_string(inspection.state));
    if (inspection.state != CheckpointState::kComplete)
      context.reporter.note(checkpoint.name + ": " + inspection.why());
    if (inspection.state == CheckpointState::kComplete && !inspection.resumable)
      state += ", not resumable";
    if (checkpoint.is_copy) state += ", copy only";
    std::vector<std::string> copies;
    for (const std::string& copy : checkpoint.copies) copies.push_back(context.describe(copy));
    const auto& metric = checkpoint.metric;
    rows.push_back({checkpoint.name, cell(checkpoint.step), state, format_size(checkpoint.bytes),
                    metric ? fmt::format("{}={:.4g}", metric->first, metric->second) : "-",
                    cell(whole_days(checkpoint.time_left), "d"),
                    copies.empty() ? "-" : join_list(copies)});
  }
  return rows;
}

void run_ls(const Invocation& invocation) {
  Context& context = invocation.context;
  const ListResult listing = list(context, invocation.arguments.value("LOCATION"));
  if (invocation.wants_json()) return print_json(invocation.out, to_json(listing, context));
  if (listing.run) return print_table(invocation.out, to_rows(*listing.run, context));
  if (listing.items.empty()) return context.reporter.note("no items");
  print_table(invocation.out, to_rows(listing.items, context));
}

}  // namespace

Command ls_command() {
  return {"ls", "List items, or a run's checkpoints, with state, size, copies and days left",
          "stage ls scratch:runs/ft",
          with_reading_options({{"LOCATION", Option::kValue, "",
                                 "A run, tier, folder or item (default: all items)"}}),
          run_ls};
}

}  // namespace stage
