#include "core/space/quota.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/space/memory.h"
#include "core/space/quota_sources.h"
#include "core/tiers/context.h"
#include "io/engine/tasks.h"

namespace stage {
namespace {

using QuotaSource = QuotaAnswer (*)(const QuotaQuestion&);

// Blocks that are reserved for root count as used.
Quota disk_quota(const FileSystemStatus& status) {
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
  const auto names = [&](const char* source) { return std::ranges::count(tier.quota, source) > 0; };
  std::vector<QuotaSource> sources;
  if (names("lfs") || (names("auto") && is_lustre)) sources.push_back(ask_lfs);
  if (names("cindata")) sources.push_back(ask_cindata);
  if (!tier.quota_command.empty()) sources.push_back(ask_quota_command);
  return sources;
}

}  // namespace

ChildResult QuotaQuestion::run(const std::vector<std::string>& words) const {
  Environment environment = context.caller.environment;
  environment["LC_ALL"] = "C";  // For decimal points, and messages that can be recognised.
  return run_child(context.scheduler, words, environment, patience);
}

std::string trouble_with(std::string_view tool, const ChildResult& result) {
  if (!result.succeeded()) return fmt::format("{} {}", tool, result.describe_failure());
  const std::string output = join_list(split(result.out, " \t\r\n"), " ");
  if (output.empty()) return fmt::format("{} printed nothing", tool);
  return fmt::format("{} printed {}, which is not understood", tool, quote(output));
}

std::vector<Quota> read_quotas(Context& context, const std::string& folder, std::uint32_t group,
                               std::chrono::milliseconds patience) {
  const Tier* tier = context.tier_of(folder);
  const QuotaQuestion question{context, tier, nearest_folder(context.disk, folder), group,
                               patience};
  const FileSystemStatus status = context.disk.enter_folder(question.folder).file_system();
  std::vector<Quota> quotas{disk_quota(status)};
  // A RAM disk is often larger than the memory that a job may use.
  const std::optional<std::uint64_t> memory =
      status.is_in_memory ? memory_left(context.caller) : std::nullopt;
  if (memory && memory < status.free_bytes) {
    const std::uint64_t used = quotas.front().used.bytes;
    quotas.push_back({.source = "memory", .used = {used}, .max_bytes = used + *memory});
  }

  const std::vector<QuotaSource> sources =
      sources_of(tier != nullptr ? *tier : Tier{}, status.is_lustre);
  if (sources.empty()) return quotas;
  std::vector<QuotaAnswer> answers(sources.size());
  for_each_index(context.scheduler, sources.size(), sources.size(),
                 [&](std::size_t i) { answers[i] = sources[i](question); });
  for (const QuotaAnswer& answer : answers) {
    quotas.insert(quotas.end(), answer.quotas.begin(), answer.quotas.end());
    if (answer.trouble.empty()) continue;
    context.reporter.warn(fmt::format("could not read a quota of {}: {}",
                                      tier != nullptr ? tier->name : folder, answer.trouble));
  }
  return quotas;
}

}  // namespace stage
