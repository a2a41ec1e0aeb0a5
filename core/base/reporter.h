#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/units.h"

namespace stage {

// Tells the user what a command is doing while it runs. A command's results do not go through here:
// it returns them. No method throws.
class Reporter {
 public:
  virtual ~Reporter() = default;

  virtual void detail(const std::string& message) = 0;  // Shown with --verbose, and logged.
  virtual void note(const std::string& message) = 0;
  virtual void warn(const std::string& message) = 0;  // A repeated warning is dropped.

  // Says how much an interrupted copy has left for this one, unless that is nothing.
  void note_resumed(std::uint64_t kept_bytes, std::uint64_t total_bytes) {
    if (kept_bytes == 0) return;
    note("resuming an interrupted copy: " + format_size(kept_bytes) + " of " +
         format_size(total_bytes) + " are already done");
  }

  virtual void begin_progress(std::string_view verb, std::uint64_t total_bytes) = 0;
  virtual void add_progress(std::uint64_t bytes) = 0;
  virtual void end_progress() = 0;
};

// Shows a progress line for as long as the object lives. Only one may exist at a time.
class Progress {
 public:
  Progress(Reporter& reporter, std::string_view verb, std::uint64_t total_bytes)
      : reporter_(reporter) {
    reporter_.begin_progress(verb, total_bytes);
  }
  ~Progress() { reporter_.end_progress(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void add(std::uint64_t bytes) const { reporter_.add_progress(bytes); }

 private:
  Reporter& reporter_;
};

}  // namespace stage
