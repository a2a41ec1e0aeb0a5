#include <array>
#include <span>

#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "core/space/quota_sources.h"
#include "core/tiers/context.h"
#include "io/engine/tasks.h"

namespace stage {
namespace {

constexpr std::size_t kLfsColumns =
    4;  // Use, soft limit, hard limit, grace: for KiB, then for files.

struct Figures {
  std::uint64_t used = 0;
  std::optional<std::uint64_t> limit;
  bool is_incomplete = false;
};

// A star marks use past a limit, and brackets a figure that some server did not add to. Limits in
// brackets are not known at all, and so do not parse.
std::optional<Figures> parse_figures(std::span<const std::string> words) {
  std::string_view use = words[0];
  while (use.ends_with('*')) use.remove_suffix(1);
  const bool is_incomplete = use.starts_with('[') && use.ends_with(']');
  if (is_incomplete) use = use.substr(1, use.size() - 2);
  const auto used = whole_number<std::uint64_t>(use);
  const auto soft = whole_number<std::uint64_t>(words[1]);
  const auto hard = whole_number<std::uint64_t>(words[2]);
  if (!used || !soft || !hard || whole_number<std::uint64_t>(words[3])) return std::nullopt;
  const std::uint64_t limit = *soft > 0 ? *soft : *hard;
  return Figures{*used, limit > 0 ? std::optional(limit) : std::nullopt, is_incomplete};
}

std::uint64_t bytes_of(std::uint64_t kib) {
  return kib > UINT64_MAX / 1024 ? UINT64_MAX : kib * 1024;
}

bool is_switched_off(const ChildResult& result) {
  return result.failure.empty() && (result.err.find("are not enabled") != std::string::npos ||
                                    result.err.find("not supported") != std::string::npos);
}

QuotaAnswer ask_about(const QuotaQuestion& question, const char* source, const char* flag,
                      std::uint32_t id) {
  const ChildResult result =
      question.run({"lfs", "quota", "-q", flag, std::to_string(id), question.folder});
  // With a server down, lfs fails but still prints what it knows.
  std::optional<Quota> quota = result.failure.empty() ? parse_lfs_quota(result.out) : std::nullopt;
  if (quota && (result.succeeded() || quota->is_hint)) {
    quota->source = source;
    return {.quotas = {*quota}};
  }
  return {.trouble = is_switched_off(result) ? "" : trouble_with("lfs", result)};
}

QuotaAnswer ask_about_project(const QuotaQuestion& question) {
  const ChildResult result = question.run({"lfs", "project", "-d", question.folder});
  const auto project = result.succeeded() ? parse_lfs_project(result.out) : std::nullopt;
  if (!project) return {.trouble = is_switched_off(result) ? "" : trouble_with("lfs", result)};
  return *project == 0 ? QuotaAnswer{} : ask_about(question, "lfs project", "-p", *project);
}

}  // namespace

std::optional<std::uint32_t> parse_lfs_project(std::string_view output) {
  const std::vector<std::string> words = split(output, " \t\n");
  if (words.size() < 3 || (words[1] != "P" && words[1] != "-")) return std::nullopt;
  const auto project = whole_number<std::uint32_t>(words[0]);
  return project && words[1] == "-" ? 0 : project;  // Without P, new files do not inherit it.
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

QuotaAnswer ask_lfs(const QuotaQuestion& question) {
  const User& user = question.context.caller.user;
  std::array<QuotaAnswer, 3> parts;
  TaskGroup tasks(question.context.scheduler, parts.size());
  tasks.spawn([&] { parts[0] = ask_about_project(question); });
  tasks.spawn([&] { parts[1] = ask_about(question, "lfs user", "-u", user.id); });
  if (user.may_use_group(question.group)) {  // Lustre tells only a group's members.
    tasks.spawn([&] { parts[2] = ask_about(question, "lfs group", "-g", question.group); });
  }
  tasks.join();

  QuotaAnswer answer;
  for (const QuotaAnswer& part : parts) {
    answer.quotas.insert(answer.quotas.end(), part.quotas.begin(), part.quotas.end());
    if (answer.trouble.empty()) answer.trouble = part.trouble;
  }
  return answer;
}

}  // namespace stage
