#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/records/plan.h"
#include "io/fs/file.h"

namespace stage {

// Carries out steps, and logs each one among the user's own records. A step that concerns the group
// is logged in its shared tier too.
class History {
 public:
  explicit History(Context& context) : context_(context) {}

  void perform(const Steps& steps);
  // Does nothing in a dry run. If the step throws, logs the failure and rethrows it.
  void perform(const Step& step);
  // Logs a step that has been carried out by other means.
  void record(const Step& step, const std::string& failure = {});

  // Deletes the user's logs after a year, and those in the shared tiers after three months.
  static void clear_old(Context& context);

 private:
  // Each process has files of its own, since appends from several nodes are not safe on NFS.
  struct Log {
    std::optional<File> file;
    std::uint64_t size = 0;
    bool has_failed = false;
  };

  void append_to(const std::string& root, const std::string& line);

  Context& context_;
  std::map<std::string, Log> logs_;  // By the root of the tier. The user's own has the empty key.
};

// A step as it was logged.
struct Event {
  Time time;
  std::uint32_t user = 0;
  Step step;
  std::string failure;
};

// Returns the caller's events and those that teammates have logged, in no order. A log that cannot
// be read is skipped with a warning.
std::vector<Event> read_history(Context& context);

}  // namespace stage
