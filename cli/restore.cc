#include "core/commands/restore.h"

#include "cli/print.h"
#include "core/base/units.h"

namespace stage {
namespace {

void print_trash(const Invocation& invocation) {
  Context& context = invocation.context;
  Json list = Json::array();
  Rows rows{{"REMOVED", "BY", "UNTIL", "SIZE", "PATH"}};
  for (const ListedTrash& one : list_trash(context)) {
    const char* by = one.entry.fate == TrashState::kDropped ? "sweep" : "rm";
    rows.push_back({date_of(one.entry.time), by, date_of(one.due), format_size(one.bytes),
                    context.describe(one.entry.origin)});
    list.push_back({{"path", one.entry.origin},
                    {"in_trash", one.entry.path},
                    {"bytes", one.bytes},
                    {"by", by},
                    {"removed", time_text(one.entry.time)},
                    {"until", time_text(one.due)}});
  }
  if (invocation.wants_json()) return print_json(invocation.out, {{"trash", list}});
  if (list.empty()) return context.reporter.note("the trash is empty");
  print_table(invocation.out, rows);
}

void run_restore(const Invocation& invocation) {
  const std::optional<std::string> location = invocation.arguments.value("LOCATION");
  if (!location) return print_trash(invocation);
  print_steps(invocation, restore(invocation.context, *location));
}

}  // namespace

Command restore_command() {
  return {"restore",
          "Bring something back from the trash, or list the trash",
          "What 'rm' removes or a rule drops stays in the trash for some days. Without a LOCATION, "
          "this lists what is there and until when.",
          "stage restore \"$SCRATCH/runs/ft/checkpoint-500\"",
          with_reading_options(
              {{"LOCATION", Option::kValue, "", "The path that it had, or a folder above that"},
               dry_run_option()}),
          run_restore,
          Command::Via::kSends,
          false};  // It is for what is gone, so nothing that exists can have been meant.
}

}  // namespace stage
