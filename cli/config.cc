#include "cli/print.h"
#include "core/base/text.h"
#include "core/commands/config_init.h"

namespace stage {
namespace {

void show_settings(const Invocation& invocation) {
  Json json = Json::object();
  Rows rows{{"SETTING", "VALUE", "FROM"}};
  for (const SettingInForce& setting : invocation.context.settings.in_force) {
    json[setting.key] = {{"value", setting.value}, {"origin", setting.origin}};
    rows.push_back({setting.key, setting.value, setting.origin});
  }
  if (invocation.wants_json()) return print_json(invocation.out, {{"settings", json}});
  print_table(invocation.out, rows);
}

void init_settings(const Invocation& invocation) {
  Context& context = invocation.context;
  const std::string path =
      context.dry_run ? context.settings.user_file : write_settings_template(context);
  if (invocation.wants_json()) {
    return print_json(
        invocation.out,
        {{"path", path}, {"text", settings_template()}, {"dry_run", context.dry_run}});
  }
  invocation.out.write(context.dry_run ? settings_template() : result_line(invocation.out, path));
}

void run_config(const Invocation& invocation) {
  const std::string action = lower_case(invocation.arguments.value("ACTION").value_or("show"));
  if (action == "show") return show_settings(invocation);
  if (action == "init") return init_settings(invocation);
  throw Error(Failure::kUsage, "config has no action " + quote(action),
              suggest(action, {"show", "init"}));
}

}  // namespace

Command config_command() {
  return {"config",
          "Show the settings in force, or write a settings file",
          "stage needs no settings. 'show' lists each setting with the place that it comes from, "
          "and 'init' writes a commented file for you to edit.",
          "stage config init",
          with_reading_options(
              {{"ACTION", Option::kValue, "show|init",
                "Show each setting and its origin (the default), or write your settings file"},
               dry_run_option()}),
          run_config};
}

}  // namespace stage
