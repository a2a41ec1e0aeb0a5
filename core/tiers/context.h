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
#include "policies/purge.h"

namespace stage {

class Context;
class Transport;

// A record of the user's that was changed in a dry run, or could not be written. Nothing stands for
// an absent file.
struct UnsavedRecord {
  std::optional<std::string> stored;  // The change holds only while the file has this text.
  std::optional<std::string> changed;
};

// Which of the clusters that share $HOME a command runs on. See core/records/cluster.h.
struct ClusterChoice {
  unsigned number = 0;      // In the order in which they were first seen.
  bool is_new = false;      // It is not on record yet.
  bool is_guess = false;    // No storage is here that would show it, as when nothing is mounted.
  bool has_rivals = false;  // It is a guess, and one of several.
};

// Who runs the command, where and when. Passed in, so that tests can choose.
struct Caller {
  Environment environment;
  User user;
  std::uint32_t umask = 022;
  std::string working_folder;
  std::string program;  // The absolute path of `stage` itself.
  Allowance allowance;
  std::function<Time()> now;
  // By path. All the contexts of one command share them.
  std::shared_ptr<std::map<std::string, UnsavedRecord>> unsaved_records =
      std::make_shared<std::map<std::string, UnsavedRecord>>();
  std::shared_ptr<std::optional<ClusterChoice>> cluster =
      std::make_shared<std::optional<ClusterChoice>>();
  Stalls* stalls = nullptr;  // Without it, every request waits for as long as it takes.
  // Opens the transport to a remote. If this is not set, ssh or rclone is used.
  std::function<std::shared_ptr<Transport>(Context&, const Remote&)> open_transport;

  // Empty if it is not set.
  std::string variable(std::string_view name) const;

  // "slurm:CLUSTER:ID" or "pbs:ID". Outside a job there is none.
  std::optional<std::string> job() const;

  // Throws Failure::kUsage for the empty path, which is usually an unset shell variable.
  std::string absolute(const std::string& path) const;
};

// All that a command works with.
class Context {
 public:
  Context(const Caller& the_caller, Settings the_settings, Scheduler& the_scheduler,
          Reporter& the_reporter, bool is_dry_run);

  const Caller& caller;
  const Settings settings;
  Scheduler& scheduler;
  Reporter& reporter;
  const Folder disk;               // Takes absolute paths.
  const bool dry_run;              // If set, nothing is written: not even bookkeeping.
  bool has_noted_storage = false;  // See note_storage().

  bool is_mine(const FileStatus& status) const { return status.owner == caller.user.id; }

  // The tier's path with links resolved.
  const std::string& root_of(const Tier& tier);
  // The tier with the longest root that holds the resolved `path`; null if there is none. A purged
  // tier counts before a `local` that lies in it.
  const Tier* tier_of(const std::string& path);
  // The root of that tier; outside the tiers, "/".
  std::string root_above(const std::string& path);
  // "work:models/gpt2" in a tier, else the path.
  std::string describe(const std::string& path);

  // A look at a tier that hangs fails with ETIME after a few seconds. From now on, the command
  // waits instead for the tiers that the absolute `path` leads through.
  void need(const std::string& path) const;

  // Sizes the pipeline for the slowest file system among these resolved paths, which need not
  // exist. Only the first call, or the first use of the pipeline, counts. The command needs them.
  void tune_for(const std::vector<std::string>& paths);
  // The same for tiers that it can do without. One that cannot be measured goes to `problem`.
  void tune_for_tiers(const std::vector<const Tier*>& tiers,
                      const std::function<void(const Tier&, const Error&)>& problem);
  Pipeline& pipeline();
  std::size_t depth() { return pipeline().tuning().files; }

  // Runs `write`, unless this is a dry run. Its failure is a warning: "could not `what`: ...".
  void keep_books(const std::string& what, const std::function<void()>& write) const;

 private:
  void tune(std::optional<std::chrono::microseconds> latency);

  std::vector<std::string> tier_roots_;  // In the order of settings.tiers.
  std::unique_ptr<Pipeline> pipeline_;
};

// The absolute `path` of a tier with its links resolved, as far as they can be read. The waits for
// it are limited from now on, and messages call it `name`.
std::string resolve_tier(const Caller& caller, const Folder& disk, const std::string& path,
                         const std::string& name);

// The resolved `path` if it is a folder, else the closest folder above it that exists.
std::string nearest_folder(const Folder& disk, std::string path);

}  // namespace stage
