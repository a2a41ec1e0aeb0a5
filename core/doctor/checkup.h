#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

struct Finding {
  std::string subject;  // What the finding is about, such as "engine" or a tier's name.
  std::string text;
  std::string fix;  // Empty unless something is wrong.
};

// Collects the findings of `stage doctor`. A failed check becomes a finding, and only a request to
// stop ends the command.
class DoctorReport final : private Reporter {
 public:
  explicit DoctorReport(Context& outer);

  // The context that the checks must use. Its warnings become findings.
  Context& context() { return context_; }

  // Runs the check `examine`, whose findings are about `subject`. `fix` is the advice for its
  // warnings, and for an error that has no remedy of its own. Returns false if the check threw.
  bool look_at(const std::string& subject, const std::string& fix,
               const std::function<void()>& examine);
  void note(const std::string& text) override;
  void fault(const std::string& text, const std::string& fix);

  const std::vector<Finding>& findings() const { return findings_; }

 private:
  void detail(const std::string& message) override { outer_.detail(message); }
  void warn(const std::string& message) override { fault(message, fix_); }
  void begin_progress(std::string_view /*verb*/, std::uint64_t /*total_bytes*/) override {}
  void add_progress(std::uint64_t /*bytes*/) override {}
  void end_progress() override {}

  Reporter& outer_;
  Context context_;
  std::string subject_;
  std::string fix_;
  std::vector<Finding> findings_;
};

// Checks the site, the node, the user, the engine, the limits and the site's tools.
void examine_machine(DoctorReport& report);

// Checks each tier's file system, access and quotas. Tests a write in each tier, and leaves nothing
// behind.
void examine_tiers(DoctorReport& report);

}  // namespace stage
