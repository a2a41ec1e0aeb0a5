#pragma once

#include "core/base/reporter.h"

namespace stage {

class SilentReporter : public Reporter {
 public:
  void detail(const std::string& /*message*/) override {}
  void note(const std::string& /*message*/) override {}
  void warn(const std::string& /*message*/) override {}
  void begin_progress(std::string_view /*verb*/, std::uint64_t /*total_bytes*/) override {}
  void add_progress(std::uint64_t /*bytes*/) override {}
  void end_progress() override {}
};

}  // namespace stage
