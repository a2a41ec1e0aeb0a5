#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/reporter.h"
#include "core/settings/settings.h"
#include "io/base/error.h"
#include "io/fs/folder.h"
#include "io/pipeline/pipeline.h"
#include "io/process/accounts.h"
#include "policies/clusters.h"
#include "policies/purge.h"

namespace stage {

class Context;
class Transport;

// A change to one of the user's records that is held only in memory, because this is a dry run or
// because the write failed. An unset text means that the file is absent.
struct UnsavedRecord {
  std::optional<std::string> stored;  // The change holds only while the file has this text.
  std::optional<std::string> changed;
};

// Who runs the command, where and when. It is passed in, so that tests can choose all of it.
struct Caller {
  Environment environment;
  User user;
  std::uint32_t umask = 022;
  std::string working_folder;
  std::string program;  // The absolute path of `stage` itself.
  ResourceLimits limits;
  std::function<Time()> now;
  // The state below is shared by all contexts of one command. The records are keyed by their paths.
  std::shared_ptr<std::map<std::string, UnsavedRecord>> unsaved_records =
      std::make_shared<std::map<std::string, UnsavedRecord>>();
  std::shared_ptr<std::optional<ClusterChoice>> cluster =
      std::make_shared<std::optional<ClusterChoice>>();
  StallGuard* stalls = nullptr;  // If null, requests have no time limit.
  // Opens the transport to a remote. If this is not set, ssh or rclone is used.
  std::function<std::shared_ptr<Transport>(Context&, const Remote&)> open_transport;

  // Returns an environment variable, or the empty string if it is not set.
  std::string variable(std::string_view name) const;

  // Returns "slurm:CLUSTER:ID" or "pbs:ID" inside a batch job, and nothing outside.
  std::optional<std::string> job() const;

  // Makes `path` absolute, and expands a leading "~". Throws Failure::kUsage for an empty path,
  // which usually comes from an unset shell variable.
  std::string absolute(const std::string& path) const;
};

// Everything that a command works with: the caller, the settings, the tiers, and the means to do
// I/O and to report.
class Context {
 public:
  Context(const Caller& the_caller, Settings the_settings, Scheduler& the_scheduler,
          Reporter& the_reporter, bool is_dry_run);

  const Caller& caller;
  const Settings settings;
  Scheduler& scheduler;
  Reporter& reporter;
  const Folder disk;                // Its operations take absolute paths.
  const bool dry_run;               // If set, nothing is written, not even records.
  bool has_recorded_roots = false;  // See record_tier_roots().

  bool is_mine(const FileStatus& status) const { return status.owner == caller.user.id; }

  // Returns the tier's path with links resolved.
  const std::string& root_of(const Tier& tier);
  // Returns the innermost tier that holds the resolved `path`, or null. If the tier `local` lies
  // inside a purged tier, the purged tier is returned.
  const Tier* tier_of(const std::string& path);
  // Returns the root of the tier that holds `path`, or "/" outside all tiers.
  std::string root_above(const std::string& path);
  // Formats `path` for a message: "work:models/gpt2" inside a tier, and otherwise as it is.
  std::string describe(const std::string& path);

  // Declares that the command cannot do without the tiers that the absolute `path` leads through.
  // Requests to them will wait, whereas a read from any other hung tier fails with ETIME after a
  // few seconds.
  void need(const std::string& path) const;

  // Sizes the pipeline for the slowest file system among these resolved paths, which need not
  // exist, and marks them as needed. The pipeline is sized only once, here or at its first use.
  void tune_for(const std::vector<std::string>& paths);
  // As tune_for(), for tiers that the command can do without. A tier that cannot be measured is
  // passed to `problem`.
  void tune_for_tiers(const std::vector<const Tier*>& tiers,
                      const std::function<void(const Tier&, const Error&)>& problem);
  Pipeline& pipeline();
  // The number of small requests that should be in flight at once.
  std::size_t depth() { return pipeline().tuning().files; }

  // Runs `write`, which updates records that the command's result does not depend on. A failure
  // becomes the warning "could not WHAT: CAUSE". Does nothing in a dry run.
  void update_records(const std::string& what, const std::function<void()>& write) const;

  // Runs `work`, which the command can do without. Its failure is reported only with --verbose.
  void best_effort(const std::function<void()>& work) const { go_on_after(work, log_errors()); }

  // Handlers for go_on_after() and the like, which report an error with --verbose, or as a warning.
  Problem log_errors() const;
  Problem warn_of_errors() const;

 private:
  void tune(std::optional<std::chrono::microseconds> latency);

  std::vector<std::string> tier_roots_;  // In the order of settings.tiers.
  std::unique_ptr<Pipeline> pipeline_;
};

// Resolves the links in a tier's absolute `path`, as far as they can be read. Also puts a time
// limit on requests to that tier, which messages call `name`.
std::string resolve_tier(const Caller& caller, const Folder& disk, const std::string& path,
                         const std::string& name);

// Returns the resolved `path` if it is a folder, and otherwise its nearest existing ancestor.
std::string nearest_folder(const Folder& disk, std::string path);

}  // namespace stage
