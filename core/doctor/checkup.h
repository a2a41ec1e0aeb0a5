#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/tiers/context.h"

namespace stage {

struct Finding {
  std::string subject;  // "engine", "work"...
  std::string text;
  std::string fix;  // Empty unless something is wrong.
};

// Collects what `stage doctor` finds. No failure ends it, but for a request to stop.
class Checkup final : private Reporter {
 public:
  explicit Checkup(Context& outer);

  // For the examinations. A warning to its reporter becomes a finding.
  Context& context() { return context_; }

  // Runs `examine`, whose notes are about `subject`. If it warns, or fails without a remedy, the
  // fix is `fix`. Returns whether it ran to its end.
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

// The site, the node, the user, the engine, the limits and the site's tools.
void examine_machine(Checkup& checkup);

// Each tier's file system, access and quotas. Tries out a write in each, and leaves nothing there.
void examine_tiers(Checkup& checkup);

}  // namespace stage
