#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/space/quota.h"
#include "io/process/child.h"

// The site's tools that read_quotas() asks. A source NAME is one file, quota_source_NAME.cc, that
// defines `QuotaAnswer ask_NAME(const QuotaQuery&)`. CMake finds it, and the key `quota` accepts
// it.

namespace stage {

struct Tier;

// What a source is asked: the quotas that count when `group` writes to `folder`.
struct QuotaQuery {
  Context& context;
  const Tier* tier;    // Null if the folder is in no tier.
  std::string folder;  // It is resolved, and exists.
  std::uint32_t group;
  std::chrono::milliseconds time_limit;

  // Runs a tool within the time limit, in the C locale.
  ChildResult run(const std::vector<std::string>& words) const;
};

struct QuotaAnswer {
  std::vector<Quota> quotas;
  std::string problem;  // Why some or all quotas are missing: "lfs is not installed".
};

// Returns the QuotaAnswer::problem for a `tool` that failed, or whose output made no sense.
std::string describe_tool_failure(std::string_view tool, const ChildResult& result);

// Runs the tier's `quota_command`.
QuotaAnswer ask_quota_command(const QuotaQuery& query);

// These parsers return nothing for output that makes no sense.

// Reads `lfs project -d`. Returns the project that new files in the folder count against, or 0.
std::optional<std::uint32_t> parse_lfs_project(std::string_view output);
// Reads `lfs quota` for one id, without -h. It leaves Quota::source empty.
std::optional<Quota> parse_lfs_quota(std::string_view output);
// Returns the quotas of the innermost area around `folder`, or an empty list if no area holds it.
std::optional<std::vector<Quota>> parse_cindata(std::string_view output, std::string_view folder);
// Reads `USED LIMIT [FILES_USED FILES_LIMIT]`. A limit of `none`, `-` or 0 is no limit.
std::optional<Quota> parse_quota_command(std::string_view output);

}  // namespace stage
