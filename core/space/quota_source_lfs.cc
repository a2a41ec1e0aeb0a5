// The quota source `lfs`: Lustre's quotas for the user, the group and the folder's project.

#include <array>
#include <span>

#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "core/space/quota_sources.h"
#include "core/tiers/context.h"
#include "io/engine/tasks.h"

namespace stage {
namespace {

// `lfs quota` prints the use, soft limit, hard limit and grace time, first of KiB and then of
// files.
constexpr std::size_t kLfsColumns = 4;

struct LfsFigures {
  std::uint64_t used = 0;
  std::optional<std::uint64_t> limit;
  bool is_incomplete = false;
};

// A star marks a use that is past a limit. Brackets mark a figure that lacks the share of a server
// that is down. A limit in brackets is not known at all, so such a line is refused.
std::optional<LfsFigures> parse_figures(std::span<const std::string> words) {
  std::string_view use = words[0];
  while (use.ends_with('*')) use.remove_suffix(1);
  const bool is_incomplete = use.starts_with('[') && use.ends_with(']');
  if (is_incomplete) use = use.substr(1, use.size() - 2);
  const auto used = whole_number<std::uint64_t>(use);
  const auto soft = whole_number<std::uint64_t>(words[1]);
  const auto hard = whole_number<std::uint64_t>(words[2]);
  if (!used || !soft || !hard || whole_number<std::uint64_t>(words[3])) return std::nullopt;
  const std::uint64_t limit = *soft > 0 ? *soft : *hard;
  return LfsFigures{*used, limit > 0 ? std::optional(limit) : std::nullopt, is_incomplete};
}

std::uint64_t bytes_of(std::uint64_t kib) {
  return kib > UINT64_MAX / 1024 ? UINT64_MAX : kib * 1024;
}

bool are_quotas_disabled(const ChildResult& result) {
  return result.failure.empty() && (result.err.find("are not enabled") != std::string::npos ||
                                    result.err.find("not supported") != std::string::npos);
}

QuotaAnswer ask_about(const QuotaQuery& query, const char* source, const char* flag,
                      std::uint32_t id) {
  const ChildResult result =
      query.run({"lfs", "quota", "-q", flag, std::to_string(id), query.folder});
  // With a server down, lfs fails but still prints what it knows.
  std::optional<Quota> quota = result.failure.empty() ? parse_lfs_quota(result.out) : std::nullopt;
  if (quota && (result.succeeded() || quota->is_hint)) {
    quota->source = source;
    return {.quotas = {*quota}};
  }
  return {.problem = are_quotas_disabled(result) ? "" : describe_tool_failure("lfs", result)};
}

QuotaAnswer ask_about_project(const QuotaQuery& query) {
  const ChildResult result = query.run({"lfs", "project", "-d", query.folder});
  const auto project = result.succeeded() ? parse_lfs_project(result.out) : std::nullopt;
  if (!project)
    return {.problem = are_quotas_disabled(result) ? "" : describe_tool_failure("lfs", result)};
  return *project == 0 ? QuotaAnswer{} : ask_about(query, kProjectQuota, "-p", *project);
}

}  // namespace

std::optional<std::uint32_t> parse_lfs_project(std::string_view output) {
  const std::vector<std::string> words = split(output, " \t\n");
  if (words.size() < 3 || (words[1] != "P" && words[1] != "-")) return std::nullopt;
  const auto project = whole_number<std::uint32_t>(words[0]);
  return project && words[1] == "-" ? 0 : project;  // New files inherit a project only with P.
}

// The figures end a line. The path before them may hold anything, or have a line to itself.
std::optional<Quota> parse_lfs_quota(std::string_view output) {
  std::optional<Quota> last;
  for (const std::string& line : split(output, "\n")) {
    const std::vector<std::string> words = split(line, " \t\r");
    if (words.size() < 2 * kLfsColumns) continue;
    const auto kib = parse_figures(std::span(words).last(2 * kLfsColumns));
    const auto files = parse_figures(std::span(words).last(kLfsColumns));
    if (!kib || !files) continue;
    last = Quota{.used = {bytes_of(kib->used), files->used},
                 .max_bytes = kib->limit ? std::optional(bytes_of(*kib->limit)) : std::nullopt,
                 .max_files = files->limit,
                 .is_hint = kib->is_incomplete || files->is_incomplete};
  }
  return last;
}

QuotaAnswer ask_lfs(const QuotaQuery& query) {
  const User& user = query.context.caller.user;
  std::array<QuotaAnswer, 3> parts;
  TaskGroup tasks(query.context.scheduler, parts.size());
  tasks.spawn([&] { parts[0] = ask_about_project(query); });
  tasks.spawn([&] { parts[1] = ask_about(query, "lfs user", "-u", user.id); });
  if (user.may_use_group(query.group)) {  // Only members may ask for a group's quota.
    tasks.spawn([&] { parts[2] = ask_about(query, "lfs group", "-g", query.group); });
  }
  tasks.join();

  QuotaAnswer answer;
  for (const QuotaAnswer& part : parts) {
    answer.quotas.insert(answer.quotas.end(), part.quotas.begin(), part.quotas.end());
    if (answer.problem.empty()) answer.problem = part.problem;
  }
  return answer;
}

}  // namespace stage
