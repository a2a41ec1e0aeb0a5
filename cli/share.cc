#include "core/commands/share.h"

#include <fmt/format.h>

#include "cli/print.h"
#include "core/base/escape.h"
#include "io/base/error.h"

namespace stage {
namespace {

std::string to_text(const ShareResult& result, bool dry_run) {
  std::string text;
  const auto list = [&](const char* label, const std::vector<std::string>& paths) {
    for (const std::string& path : paths) text += label + printable(path) + "\n";
  };
  if (dry_run) list("share       ", result.changed);
  list("unreadable  ", result.unreadable);
  list("closed      ", result.closed);
  if (!text.empty()) return text;
  return printable(fmt::format("{}: readable by {} ({} of {} changed)", result.path,
                               group_name(result.group), result.changed.size(), result.entries)) +
         "\n";
}

void run_share(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const ShareRequest request{.location = arguments.required("LOCATION"),
                             .group = arguments.value("--group"),
                             .check = arguments.has("--check")};
  const ShareResult result = share(invocation.context, request);
  const std::optional<Error> failure = result.failure();
  if (invocation.wants_json()) {
    print_json(invocation,
               {{"path", result.path},
                {"group", group_name(result.group)},
                {"ok", !failure},
                {"changed", result.changed},
                {"unreadable", result.unreadable},
                {"closed", result.closed}},
               failure);
  } else {
    invocation.out.write(to_text(result, invocation.context.dry_run));
  }
  if (failure) throw Error(*failure);
}

}  // namespace

Command share_command() {
  return {
      "share",
      "Let the project's group read a folder where it is",
      "Changes the group and the modes of the files, and copies nothing. What you pull or promote "
      "to a shared tier is readable already.",
      "stage share fast:pretrained_models/gpt2",
      with_reading_options({
          {"LOCATION", Option::kRequired, "", "Any file or folder"},
          {"--group", Option::kValue, "GROUP",
           "The group's name or number (default: the group of the tier)"},
          {"--check", Option::kSwitch, "", "Change nothing, and list what the group cannot read"},
          dry_run_option(),
      }),
      run_share};
}

}  // namespace stage
