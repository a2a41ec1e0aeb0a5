#include "core/commands/verify.h"

#include <algorithm>

#include "cli/print.h"
#include "core/base/escape.h"
#include "core/base/units.h"
#include "io/base/error.h"

namespace stage {
namespace {

std::string to_text(const Verification& result, bool dry_run) {
  const Differences& left = result.state.remaining;
  std::string text;
  for (const auto& [label, paths] :
       {std::pair{dry_run ? "repair   " : "repaired ", &result.state.repaired},
        {"missing  ", &left.missing},
        {"changed  ", &left.changed},
        {"extra    ", &left.extra},
        {"added    ", &left.added}}) {
    for (const std::string& path : *paths) text += label + printable(path) + "\n";
  }
  if (!left.agree()) return text;
  return text + printable(result.item) + ": ok, " + count_of(result.files, "file") + ", " +
         format_size(result.bytes) + "\n";
}

std::optional<Error> failure_of(const Verification& result, bool has_tried_repair) {
  const Differences& left = result.state.remaining;
  if (left.agree()) return std::nullopt;
  std::string remedy =
      left.changed.empty()
          ? "repair it with: "
          : "save any edits that you want to keep, then overwrite the changed files with: ";
  remedy += "stage verify --repair " + shell_quote(result.item);
  if (has_tried_repair) remedy += " --from ANOTHER_COPY";
  if (left.has_all()) {
    remedy = "move the extra files out of the folder, since stage never deletes your own files";
  }
  return Error(Failure::kDamaged,
               result.item + " has changed since it was copied (" + left.describe() + ")", remedy)
      .about(result.item);
}

void run_verify(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const VerifyRequest request{.location = arguments.required("LOCATION"),
                              .repair = arguments.has("--repair"),
                              .from = arguments.value("--from")};
  if (request.from && !request.repair)
    throw Error(Failure::kUsage, "--from needs --repair", "add --repair");
  const Verification result = verify(invocation.context, request);
  const Differences& left = result.state.remaining;
  const std::optional<Error> failure =
      failure_of(result, request.repair && !invocation.context.dry_run);
  if (invocation.wants_json()) {
    std::vector<std::string> unlisted;
    std::ranges::merge(left.extra, left.added, std::back_inserter(unlisted));
    print_json(invocation,
               {{"item", result.item},
                {"ok", left.agree()},
                {"engine", invocation.context.scheduler.engine().name()},
                {"files", result.files},
                {"bytes_total", result.bytes},
                {"missing", left.missing},
                {"changed", left.changed},
                {"extra", unlisted},
                {"added", left.added},
                {"repaired", result.state.repaired}},
               failure);
  } else {
    invocation.out.write(to_text(result, invocation.context.dry_run));
  }
  if (failure) throw Error(*failure);
}

}  // namespace

Command verify_command() {
  return {"verify",
          "Check a copy against its checksums, or repair it",
          "Reads every byte of a copy that stage made, and lists the files that are missing, "
          "changed or added.",
          "stage verify fast:pretrained_models/gpt2 --repair",
          with_reading_options({
              {"LOCATION", Option::kRequired, "",
               "The path, TIER:path or name of a copy that stage made"},
              {"--repair", Option::kSwitch, "",
               "Fetch missing and changed files again. This overwrites edits"},
              {"--from", Option::kValue, "LOCATION", "Another copy to repair from"},
              dry_run_option(),
          }),
          run_verify};
}

}  // namespace stage
