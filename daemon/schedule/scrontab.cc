#include "core/base/text.h"
#include "daemon/schedule/table.h"
#include "daemon/schedule/way.h"

namespace stage {
namespace {

constexpr const char* kScrontab = "scrontab";

void install_in_scrontab(Node& node, const Schedule& schedule) {
  Table(node, kScrontab)
      .put({"#SCRON " + join_list(sweep_job_options(node.context, schedule), " "),
            schedule.at.cron_fields() + " " + schedule.command});
}

}  // namespace

Way scrontab_way() {
  return {.name = "scrontab",
          .check = [](Node& node) { const Table listed(node, kScrontab); },
          .install = install_in_scrontab,
          .look = [](Node& node) { return Table(node, kScrontab).presence(); },
          .remove = [](Node& node) { return Table(node, kScrontab).take_out(); }};
}

}  // namespace stage
