#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/via/host_shell.h"
#include "daemon/schedule/record.h"

namespace stage {

// The state of a schedule's entry, which is its line in a table or its job in Slurm's queue.
enum class EntryState : std::uint8_t { kActive, kDisabled, kMissing, kUnknown };

// Something that can run a line of sh every night. The manual and the messages call it a "way". To
// add a backend, define these functions for it and list it in all_backends().
struct ScheduleBackend {
  std::string name;
  // Whether the entry lives on one node. Otherwise Slurm keeps it, and every node sees it.
  bool is_per_node = false;

  // Changes nothing. Throws, with the reason, if the site does not offer this backend.
  EntryState (*state)(HostShell&) = nullptr;
  // Replaces an earlier entry. If it throws, the earlier entry is still there.
  void (*install)(HostShell&, const Schedule&) = nullptr;
  // Returns whether there was an entry.
  bool (*remove)(HostShell&) = nullptr;
};

ScheduleBackend cron_backend();
ScheduleBackend scrontab_backend();
ScheduleBackend job_backend();

// The backends in the order in which they are tried, unless the settings give another order.
std::vector<ScheduleBackend> all_backends();
std::vector<std::string> backend_names();

// Throws Failure::kUsage for an unknown name. The message says that the name came from `origin`.
ScheduleBackend find_backend(const std::string& name,
                             const std::string& origin = "the saved schedule");

// For the backends that Slurm keeps: the name of the sweep's job, and its options for sbatch. No
// option needs quotes.
std::string sweep_job_name(Context& context, const std::string& backend);
std::vector<std::string> sweep_job_options(Context& context, const Schedule& schedule);

}  // namespace stage
