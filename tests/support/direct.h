#pragma once

#include <string>

#include "core/context.h"
#include "core/read_settings.h"
#include "io/scheduler.h"
#include "support/sandbox.h"

namespace stage {

// A Context on the tiers and the spy of a Sandbox, for what is tested below the commands.
class Direct final : private Reporter {
 public:
  explicit Direct(Sandbox& site)
      : caller{.environment = {{"HOME", site / "home"},
                               {"WORK", site / "work"},
                               {"SCRATCH", site / "scratch"},
                               {"FAST", site / "fast"},
                               {"TMPDIR", site / "local"}},
               .user = current_user(),
               .working_folder = site.path(),
               .now = [] { return Time(std::chrono::system_clock::now()); }},
        engine(open_serial_engine(), site.spy),
        context(caller, read_settings(caller, std::nullopt, {}), scheduler, *this, false) {}

  Caller caller;
  SpyEngine engine;
  Scheduler scheduler{engine};
  Context context;

 private:
  void detail(const std::string& /*message*/) override {}
  void note(const std::string& /*message*/) override {}
  void warn(const std::string& /*message*/) override {}
  void begin_progress(std::string_view /*verb*/, std::uint64_t /*total_bytes*/) override {}
  void add_progress(std::uint64_t /*bytes*/) override {}
  void end_progress() override {}
};

}  // namespace stage
