#include "core/base/text.h"
#include "core/base/units.h"
#include "core/settings/settings.h"
#include "core/space/quota_sources.h"
#include "io/base/error.h"

namespace stage {
namespace {

bool means_no_limit(const std::string& word) {
  return word == "-" || lower_case(word) == "none" || lower_case(word) == "unlimited";
}

// Returns the words of `line`, with a unit that stands alone joined to its number, as in "1.5 TB".
std::vector<std::string> figures_in(std::string_view line) {
  std::vector<std::string> figures;
  for (const std::string& word : split(line, " \t")) {
    if (figures.empty() || word.find_first_not_of(kLetters) != word.npos || means_no_limit(word)) {
      figures.push_back(word);
    } else {
      figures.back() += word;
    }
  }
  return figures;
}

std::optional<std::uint64_t> limit_in(const std::string& word,
                                      std::uint64_t (*parse)(std::string_view)) {
  const std::uint64_t limit = means_no_limit(word) ? 0 : parse(word);
  return limit > 0 ? std::optional(limit) : std::nullopt;
}

}  // namespace

std::optional<Quota> parse_quota_command(std::string_view output) {
  const std::vector<std::string> lines = split(trim(output), "\r\n");
  if (lines.size() != 1) return std::nullopt;
  const std::vector<std::string> figures = figures_in(lines[0]);
  if (figures.size() != 2 && figures.size() != 4) return std::nullopt;
  try {
    Quota quota{.source = "quota_command",
                .used = {parse_size(figures[0])},
                .max_bytes = limit_in(figures[1], parse_size)};
    if (figures.size() == 4) {
      quota.used.files = parse_count(figures[2]);
      quota.max_files = limit_in(figures[3], parse_count);
    }
    return quota;
  } catch (const Error&) {
    return std::nullopt;
  }
}

QuotaAnswer ask_quota_command(const QuotaQuery& query) {
  const Tier& tier = *query.tier;
  const ChildResult result = query.run({"/bin/sh", "-c", tier.quota_command, "sh", tier.path});
  if (!result.succeeded()) return {.problem = describe_tool_failure("quota_command", result)};
  if (const std::optional<Quota> quota = parse_quota_command(result.out))
    return {.quotas = {*quota}};
  return {.problem = describe_tool_failure("quota_command", result) +
                     "; it must print one line, USED LIMIT [FILES_USED FILES_LIMIT]"};
}

}  // namespace stage
