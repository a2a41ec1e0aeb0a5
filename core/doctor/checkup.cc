#include "core/doctor/checkup.h"

#include <algorithm>

#include "io/base/error.h"

namespace stage {

DoctorReport::DoctorReport(Context& outer)
    : outer_(outer.reporter),
      context_(outer.caller, outer.settings, outer.scheduler, *this, false) {}

bool DoctorReport::look_at(const std::string& subject, const std::string& fix,
                           const std::function<void()>& examine) {
  subject_ = subject;
  fix_ = fix;
  bool has_ended = true;
  go_on_after(examine, [&](const Error& error) {
    has_ended = false;
    fault(error.what(), error.remedy().empty() ? fix : error.remedy());
  });
  return has_ended;
}

void DoctorReport::note(const std::string& text) { findings_.push_back({subject_, text, ""}); }

void DoctorReport::fault(const std::string& text, const std::string& fix) {
  const auto is_same = [&](const Finding& f) { return f.subject == subject_ && f.text == text; };
  if (std::ranges::none_of(findings_, is_same)) findings_.push_back({subject_, text, fix});
}

}  // namespace stage
