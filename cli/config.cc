#include "cli/print.h"

namespace stage {
namespace {

void run_config(const Invocation& invocation) {
  Json json = Json::object();
  std::vector<std::vector<std::string>> rows{{"SETTING", "VALUE", "FROM"}};
  for (const SettingInForce& setting : invocation.context.settings.in_force) {
    json[setting.key] = {{"value", setting.value}, {"origin", setting.origin}};
    rows.push_back({setting.key, setting.value, setting.origin});
  }
  if (invocation.wants_json()) return print_json(invocation.out, {{"settings", json}});
  print_table(invocation.out, rows);
}

}  // namespace

Command config_command() {
  return {"config", "Show the settings in force, and where each came from", "stage config",
          with_reading_options({}), run_config};
}

}  // namespace stage
