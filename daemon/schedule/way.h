#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "daemon/schedule/node.h"
#include "daemon/schedule/record.h"

namespace stage {

enum class Presence : std::uint8_t { kActive, kDisabled, kMissing };

// A way to have a line of sh run every night. A new one is a file, and its name in all_ways().
struct Way {
  std::string name;
  // If not, Slurm keeps it, and it is the same from every node.
  bool is_of_one_node = false;

  // Throws, with the reason, if the site does not offer it. Changes nothing.
  void (*check)(Node&) = nullptr;
  // Replaces an earlier entry. If it throws, that one is still there.
  void (*install)(Node&, const Schedule&) = nullptr;
  Presence (*look)(Node&) = nullptr;
  // Returns whether there was an entry.
  bool (*remove)(Node&) = nullptr;
};

// In the order in which they are tried, unless the settings give another.
std::vector<Way> all_ways();

std::vector<std::string> names_of_ways();

// Throws Failure::kUsage, saying that `origin` named it.
Way find_way(const std::string& name, const std::string& origin);

Way cron_way();
Way scrontab_way();
Way job_way();

// For the ways that Slurm keeps: the name of their job, and its options, of which none needs
// quotes.
std::string sweep_job_name(Context& context, const std::string& way);
std::vector<std::string> sweep_job_options(Context& context, const Schedule& schedule);

}  // namespace stage
