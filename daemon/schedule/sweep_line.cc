#include "daemon/schedule/sweep_line.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/records/record_file.h"
#include "core/slurm/launch.h"
#include "core/via/variables.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

constexpr const char* kSweep = " sweep --quiet --scheduled=";

// Quotes `word` so that sh reads it as that word, both directly and after cron or scrontab have
// interpreted '%', '\' and '$'. Requires: the word has no control character.
std::string table_quote(std::string_view word) {
  if (is_word(word, "_-+.,:/@")) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) {
    if (c == '\'' || c == '%') {
      quoted += {'\'', '\\', c, '\''};
    } else if (c == '\\' || c == '$') {
      quoted += {c, '\'', '\''};  // The empty quotes keep it apart from the next character.
    } else {
      quoted += c;
    }
  }
  return quoted + "'";
}

std::string checked_quote(const std::string& what, const std::string& text) {
  if (std::ranges::none_of(text, is_control)) return table_quote(text);
  throw Error(Failure::kUsage,
              "cannot schedule with " + what + " " + text +
                  ": a crontab cannot hold a newline or another control character",
              "rename it, or reach it through a link");
}

}  // namespace

std::string state_home(Context& context) {
  return resolve_path(context.disk, parent_of(user_state_root(context.caller))).path;
}

std::string sweep_line(Context& context, const std::string& program, const std::string& place) {
  const Settings& settings = context.settings;
  Environment variables = variables_of_tiers(context);
  copy_variables(context.caller.environment, std::array{"HOME", kSlurmConfVariable}, variables);
  variables["XDG_STATE_HOME"] = state_home(context);
  if (!settings.user_file.empty()) {
    variables["XDG_CONFIG_HOME"] = parent_of(parent_of(settings.user_file));
  }
  std::string line;
  for (const auto& [name, value] : variables) {
    line += name + "=" + checked_quote("$" + name, value) + " ";
  }
  line += checked_quote("the program", program) + kSweep + checked_quote("the node", place);
  if (!settings.named_file.empty()) {
    line += " --config " + checked_quote("the settings file", settings.named_file);
  }
  return line;
}

std::vector<std::string> marks_of_sweep_line(Context& context) {
  return {" XDG_STATE_HOME=" + table_quote(state_home(context)) + " ", kSweep};
}

}  // namespace stage
