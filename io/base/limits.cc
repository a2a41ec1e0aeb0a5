#include "io/base/limits.h"

#include <algorithm>
#include <sstream>
#include <vector>

#include "io/base/kernel_text.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::uint64_t kKibibyte = 1024;

struct Cgroup {
  std::string folder;
  bool is_v2 = false;
};

// Returns this process's cgroups that `controller` may apply to, and all their ancestors.
std::vector<Cgroup> cgroups_of(const std::string& controller, const ReadKernelText& read) {
  std::vector<Cgroup> cgroups;
  std::istringstream lines(read("/proc/self/cgroup"));
  for (std::string id, controllers, group; std::getline(lines, id, ':') &&
                                           std::getline(lines, controllers, ':') &&
                                           std::getline(lines, group);) {
    const bool is_v2 = controllers.empty();
    if (!is_v2 && ("," + controllers + ",").find("," + controller + ",") == std::string::npos)
      continue;
    const std::string top = join("/sys/fs/cgroup", controllers);
    for (std::string folder = group == "/" ? top : top + group; is_within(folder, top);
         folder = parent_of(folder)) {
      cgroups.push_back({folder, is_v2});
    }
  }
  return cgroups;
}

// Returns the number after `name`, in a text whose lines each hold a name and a number.
std::optional<std::uint64_t> figure_in(const std::string& text, const std::string& name) {
  std::istringstream lines(text);
  for (std::string first, rest; lines >> first && std::getline(lines, rest);) {
    std::uint64_t figure = 0;
    if (first == name && std::istringstream(rest) >> figure) return figure;
  }
  return std::nullopt;
}

template <typename Number>
void lower_to(std::optional<Number>& least, Number bound) {
  least = std::min(least.value_or(bound), bound);
}

}  // namespace

std::optional<std::size_t> cgroup_cpus(const ReadKernelText& read) {
  std::optional<std::size_t> least;
  for (const auto& [folder, is_v2] : cgroups_of("cpu", read)) {
    std::istringstream quota_and_period(is_v2 ? read(folder + "/cpu.max")
                                              : read(folder + "/cpu.cfs_quota_us") + " " +
                                                    read(folder + "/cpu.cfs_period_us"));
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (quota_and_period >> quota >> period && quota > 0 && period > 0)
      lower_to<std::size_t>(least, (quota - 1) / period + 1);
  }
  return least;
}

std::optional<std::uint64_t> spare_memory(const ReadKernelText& read) {
  std::optional<std::uint64_t> least = figure_in(read("/proc/meminfo"), "MemAvailable:");
  if (least) *least *= kKibibyte;
  for (const auto& [folder, is_v2] : cgroups_of("memory", read)) {
    std::uint64_t limit = 0;
    if (!(std::istringstream(read(folder + (is_v2 ? "/memory.max" : "/memory.limit_in_bytes"))) >>
          limit))
      continue;
    const std::string usage = read(folder + "/memory.stat");
    const std::uint64_t used = figure_in(usage, is_v2 ? "anon" : "total_rss").value_or(0) +
                               figure_in(usage, is_v2 ? "shmem" : "total_shmem").value_or(0);
    lower_to(least, limit - std::min(limit, used));
  }
  return least;
}

std::optional<std::uint64_t> spare_memory() { return spare_memory(read_kernel_text); }

}  // namespace stage
