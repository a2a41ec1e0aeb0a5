#include <array>

#include "cli/print.h"
#include "core/commands/list.h"
#include "core/settings/units.h"

namespace stage {
namespace {

const char* state_of(const ListedItem& item) {
  constexpr std::array kStates{"complete", "unverified", "edited", "damaged"};
  return kStates.at(static_cast<std::size_t>(item.state));
}

std::optional<std::int64_t> days_left(const ListedItem& item) {
  if (!item.time_left) return std::nullopt;
  return std::max<std::int64_t>(std::chrono::floor<std::chrono::days>(*item.time_left).count(), 0);
}

Json to_json(const ListedItem& item, Context& context) {
  const Tier* tier = context.tier_of(item.path);
  const std::optional<std::int64_t> days = days_left(item);
  return {{"path", item.path},
          {"tier", tier != nullptr ? Json(tier->name) : Json()},
          {"state", state_of(item)},
          {"kind", to_string(item.header.kind)},
          {"id", item.header.id.hex()},
          {"files", item.header.files},
          {"bytes_total", item.header.bytes},
          {"owner", user_name(item.owner)},
          {"source", item.header.provenance.source},
          {"copies", item.copies},
          {"days_left", days ? Json(*days) : Json()}};
}

void run_ls(const Invocation& invocation) {
  Context& context = invocation.context;
  const std::vector<ListedItem> items = list_items(context, invocation.arguments.value("LOCATION"));
  if (invocation.wants_json()) {
    Json list = Json::array();
    for (const ListedItem& item : items) list.push_back(to_json(item, context));
    return print_json(invocation.out, {{"items", list}});
  }
  if (items.empty()) return context.reporter.note("no items");
  std::vector<std::vector<std::string>> rows{{"STATE", "SIZE", "OWNER", "COPIES", "LEFT", "ITEM"}};
  for (const ListedItem& item : items) {
    const std::optional<std::int64_t> days = days_left(item);
    rows.push_back({state_of(item), format_size(item.header.bytes), user_name(item.owner),
                    std::to_string(item.copies.size()), days ? std::to_string(*days) + "d" : "-",
                    context.describe(item.path)});
  }
  print_table(invocation.out, rows);
}

}  // namespace

Command ls_command() {
  return {"ls", "List items with their state, size, other copies and days left",
          "stage ls work:checkpoints",
          with_reading_options(
              {{"LOCATION", Option::kValue, "", "A tier, folder or item (default: all)"}}),
          run_ls};
}

}  // namespace stage
