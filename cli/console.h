#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_set>

#include "cli/progress_meter.h"
#include "core/base/reporter.h"
#include "io/base/error.h"
#include "io/base/output.h"

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming): spdlog's headers are heavy.
}  // namespace spdlog

namespace stage {

enum class Verbosity : std::uint8_t { kQuiet, kNormal, kVerbose };

// Reports to standard error, and to a log file if there is one. Progress is a bar on a terminal,
// and an occasional plain line elsewhere. Control characters are escaped. A message that cannot be
// written is dropped.
class Console final : public Reporter {
 public:
  explicit Console(Output& err);
  ~Console() override;
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;

  void set_verbosity(Verbosity verbosity);
  void also_log_to(std::unique_ptr<Output> file);  // Replaces any earlier log file.
  void hide_progress() { shows_progress_ = false; }
  void forget_warnings() { warned_.clear(); }
  void fail(const Error& error);

  void detail(const std::string& message) override;
  void note(const std::string& message) override;
  void warn(const std::string& message) override;
  void begin_progress(std::string_view verb, std::uint64_t total_bytes) override;
  void add_progress(std::uint64_t bytes) override;
  void end_progress() override;

 private:
  void draw(std::string_view text);
  void clear_bar();

  Output& err_;
  std::unique_ptr<Output> log_file_;
  std::unique_ptr<spdlog::logger> logger_;
  Verbosity verbosity_ = Verbosity::kNormal;
  std::unordered_set<std::size_t> warned_;
  std::optional<ProgressMeter> meter_;
  std::optional<std::size_t> columns_;
  Instant next_report_;
  bool shows_progress_ = true;
  bool bar_is_showing_ = false;
};

}  // namespace stage
