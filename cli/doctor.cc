#include "cli/print.h"
#include "core/base/escape.h"
#include "core/doctor/checkup.h"
#include "daemon/schedule/examine.h"

namespace stage {
namespace {

void run_doctor(const Invocation& invocation) {
  DoctorReport checkup(invocation.context);
  examine_machine(checkup);
  examine_tiers(checkup);
  examine_sweeps(checkup);

  Json json = Json::array();
  Rows rows;
  std::size_t faults = 0;
  std::string subject;
  for (const Finding& finding : checkup.findings()) {
    const bool is_wrong = !finding.fix.empty();
    json.push_back(
        {{"subject", finding.subject}, {"text", finding.text}, {"fix", text_or_null(finding.fix)}});
    rows.push_back({finding.subject == subject ? "" : finding.subject,
                    (is_wrong ? "WRONG: " : "") + finding.text});
    if (is_wrong) rows.push_back({"", "  fix: " + finding.fix});
    faults += is_wrong ? 1 : 0;
    subject = finding.subject;
  }
  if (invocation.wants_json())
    return print_json(invocation.out, {{"ok", faults == 0}, {"findings", json}});
  print_labelled(invocation.out, rows);
  invocation.out.write(faults == 0 ? "\nAll is well.\n"
                                   : "\n" + count_of(faults, "thing") + " to fix.\n");
}

}  // namespace

Command doctor_command() {
  return {"doctor",
          "Check this node and its tiers, and say what to fix",
          "Run this first on a new cluster. A tier is a storage area, such as $WORK or $SCRATCH.",
          "stage doctor",
          with_reading_options({}),
          run_doctor};
}

}  // namespace stage
