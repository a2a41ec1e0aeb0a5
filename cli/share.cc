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
  return {"share", "Make a tree readable by the project's group, in place",
          "stage share fast:pretrained_models/gpt2",
          with_reading_options({
              {"LOCATION", Option::kRequired, "", "Any file or tree"},
              {"--group", Option::kValue, "GROUP", "A name or number (default: the tier's group)"},
              {"--check", Option::kSwitch, "", "Only say what the group cannot read"},
              dry_run_option(),
          }),
          run_share};
}

}  // namespace stage
