#include "core/space/quota.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/base/text.h"
#include "core/space/memory.h"
#include "core/space/quota_sources.h"
#include "core/tiers/context.h"
#include "io/base/mounts.h"
#include "io/engine/tasks.h"

namespace stage {

#define STAGE_QUOTA_SOURCE(name) QuotaAnswer ask_##name(const QuotaQuery& query);
#include "quota_sources.inc"
#undef STAGE_QUOTA_SOURCE

namespace {

using QuotaSource = QuotaAnswer (*)(const QuotaQuery&);

// Blocks that are reserved for root count as used.
Quota disk_quota(const FileSystemRoom& status) {
  Quota quota{.source = "disk"};
  if (status.free_bytes) {
    quota.max_bytes = std::max(status.total_bytes.value_or(0), *status.free_bytes);
    quota.used.bytes = *quota.max_bytes - *status.free_bytes;
  }
  if (status.free_files) {
    quota.max_files = std::max(status.total_files.value_or(0), *status.free_files);
    quota.used.files = *quota.max_files - *status.free_files;
  }
  return quota;
}

std::vector<QuotaSource> sources_of(const Tier& tier, bool is_lustre) {
  static const std::map<std::string, QuotaSource> kByName{
#define STAGE_QUOTA_SOURCE(name) {#name, ask_##name},
#include "quota_sources.inc"
#undef STAGE_QUOTA_SOURCE
  };
  std::vector<QuotaSource> sources;
  for (const std::string& name : tier.quota) {
    const auto found = kByName.find(name == "auto" && is_lustre ? "lfs" : name);
    if (found != kByName.end() && std::ranges::count(sources, found->second) == 0)
      sources.push_back(found->second);
  }
  if (!tier.quota_command.empty()) sources.push_back(ask_quota_command);
  return sources;
}

std::vector<Quota> ask_sources(const QuotaQuery& query, bool is_lustre) {
  const std::vector<QuotaSource> sources =
      sources_of(query.tier != nullptr ? *query.tier : Tier{}, is_lustre);
  if (sources.empty()) return {};
  std::vector<QuotaAnswer> answers(sources.size());
  for_each_index(query.context.scheduler, sources.size(), sources.size(),
                 [&](std::size_t i) { answers[i] = sources[i](query); });
  std::vector<Quota> quotas;
  for (const QuotaAnswer& answer : answers) {
    quotas.insert(quotas.end(), answer.quotas.begin(), answer.quotas.end());
    if (answer.problem.empty()) continue;
    query.context.reporter.warn(fmt::format("could not read a quota of {}: {}",
                                            query.tier != nullptr ? query.tier->name : query.folder,
                                            answer.problem));
  }
  return quotas;
}

}  // namespace

ChildResult QuotaQuery::run(const std::vector<std::string>& words) const {
  Environment environment = context.caller.environment;
  environment["LC_ALL"] = "C";  // The parsers expect decimal points and English messages.
  return run_child(context.scheduler, words, environment, time_limit);
}

std::string describe_tool_failure(std::string_view tool, const ChildResult& result) {
  if (!result.succeeded()) return fmt::format("{} {}", tool, result.describe_failure());
  const std::string output = join_list(split(result.out, " \t\r\n"), " ");
  if (output.empty()) return fmt::format("{} printed nothing", tool);
  return fmt::format("{} printed {}, which stage does not understand", tool, quote(output));
}

std::vector<Quota> read_quotas(Context& context, const std::string& folder, std::uint32_t group,
                               std::chrono::milliseconds time_limit) {
  const Tier* tier = context.tier_of(folder);
  const QuotaQuery query{context, tier, nearest_folder(context.disk, folder), group, time_limit};
  const Folder opened = context.disk.enter_folder(query.folder);
  const FileSystemKind file_system = opened.file_system();
  const std::vector<Quota> of_sources = ask_sources(query, file_system.is_lustre);
  // In a project's folder, the file system reports the project's quota as its own size, clipped,
  // and asks every storage server for it. At the top of the mount it reports the disks.
  const bool knows_project = std::ranges::count(of_sources, kProjectQuota, &Quota::source) > 0;
  const FileSystemRoom room =
      knows_project ? context.disk.enter_folder(mount_point_holding(query.folder)).room()
                    : opened.room();
  std::vector<Quota> quotas{disk_quota(room)};
  // A RAM disk is often larger than the memory that a job may use.
  const std::optional<std::uint64_t> memory =
      file_system.is_in_memory ? room_in_memory(context, query.folder) : std::nullopt;
  if (memory && memory < room.free_bytes) {
    const std::uint64_t used = quotas.front().used.bytes;
    quotas.push_back({.source = "memory", .used = {used}, .max_bytes = used + *memory});
  }
  quotas.insert(quotas.end(), of_sources.begin(), of_sources.end());
  return quotas;
}

}  // namespace stage
