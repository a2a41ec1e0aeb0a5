#include "core/settings/text.h"
#include "daemon/schedule/table.h"
#include "daemon/schedule/way.h"

namespace stage {
namespace {

constexpr const char* kProgram = "scrontab";

void install(Node& node, const Schedule& schedule) {
  Table(node, kProgram)
      .put({"#SCRON " + join_list(sweep_job_options(node.context, schedule), " "),
            schedule.at.cron_fields() + " " + schedule.command});
}

}  // namespace

Way scrontab_way() {
  return {.name = "scrontab",
          .check = [](Node& node) { const Table listed(node, kProgram); },
          .install = install,
          .look = [](Node& node) { return Table(node, kProgram).presence(); },
          .remove = [](Node& node) { return Table(node, kProgram).take_out(); }};
}

}  // namespace stage
