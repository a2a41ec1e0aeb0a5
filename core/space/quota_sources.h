#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/space/quota.h"
#include "io/process/child.h"

// The tools behind read_quotas(), each in a file of its own.

namespace stage {

struct Tier;

struct QuotaQuestion {
  Context& context;
  const Tier* tier;    // Null outside the tiers.
  std::string folder;  // Resolved, and exists.
  std::uint32_t group;
  std::chrono::milliseconds patience;

  ChildResult run(const std::vector<std::string>& words) const;
};

struct QuotaAnswer {
  std::vector<Quota> quotas;
  std::string trouble;  // Why some or all are missing: "lfs is not installed".
};

// The trouble with a `tool` that failed, or whose output made no sense.
std::string trouble_with(std::string_view tool, const ChildResult& result);

QuotaAnswer ask_lfs(const QuotaQuestion& question);
QuotaAnswer ask_cindata(const QuotaQuestion& question);
QuotaAnswer ask_quota_command(const QuotaQuestion& question);

// The parsers are pure, and give nothing for nonsense.

// From `lfs project -d`, the project that new files in the folder will count against; 0 for none.
std::optional<std::uint32_t> parse_lfs_project(std::string_view output);
// From `lfs quota` for one id, without -h. Leaves `source` empty.
std::optional<Quota> parse_lfs_quota(std::string_view output);
// The quotas of the innermost area around `folder`; none if no area holds it.
std::optional<std::vector<Quota>> parse_cindata(std::string_view output, std::string_view folder);
// From `USED LIMIT [FILES_USED FILES_LIMIT]`. A limit of `none`, `-` or 0 is no limit.
std::optional<Quota> parse_quota_command(std::string_view output);

}  // namespace stage
