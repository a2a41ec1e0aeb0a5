// The quota source `cindata`: CINECA's table of storage areas, whose figures are hours old.

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/space/quota_sources.h"
#include "core/tiers/context.h"
#include "io/base/error.h"
#include "io/base/path.h"

namespace stage {
namespace {

// The columns are: USER AREADESCR AREAID FRESH USED QTA USED% aUSED aQTA aUSED%
constexpr std::size_t kCindataColumns = 10;
constexpr std::size_t kArea = 1;
constexpr std::size_t kUsedByUser = 4;
constexpr std::size_t kUsedByAll = 7;

// Returns nothing for "--". A unit in lower case is a power of 1000. Throws if `word` is no size.
std::optional<std::uint64_t> size_in(const std::string& word) {
  if (word == "--") return std::nullopt;
  const bool is_decimal = std::string_view("kmgtp").find(word.back()) != std::string_view::npos;
  return parse_size(is_decimal ? word + "B" : word);
}

// Returns the user's own quota and the whole area's quota, as far as the row has them.
std::vector<Quota> quotas_in(const std::vector<std::string>& row) {
  std::vector<Quota> quotas;
  for (const std::size_t column : {kUsedByUser, kUsedByAll}) {
    const std::optional<std::uint64_t> used = size_in(row[column]);
    const std::optional<std::uint64_t> limit = size_in(row[column + 1]);
    if (!used || limit.value_or(0) == 0) continue;
    quotas.push_back({.source = "cindata", .used = {*used}, .max_bytes = limit, .is_hint = true});
  }
  return quotas;
}

}  // namespace

std::optional<std::vector<Quota>> parse_cindata(std::string_view output, std::string_view folder) {
  bool has_rows = false;
  std::vector<std::string> innermost;
  for (const std::string& line : split(output, "\n")) {
    std::vector<std::string> row = split(line, " \t\r");
    if (row.size() != kCindataColumns || !row[kArea].starts_with('/')) continue;
    has_rows = true;
    row[kArea] = "/" + join_list(split_path(row[kArea]), "/");
    if (!is_within(folder, row[kArea])) continue;
    if (innermost.empty() || row[kArea].size() > innermost[kArea].size()) innermost = row;
  }
  if (!has_rows) return std::nullopt;
  try {
    return innermost.empty() ? std::vector<Quota>{} : quotas_in(innermost);
  } catch (const Error&) {
    return std::nullopt;
  }
}

QuotaAnswer ask_cindata(const QuotaQuery& query) {
  const ChildResult result = query.run({"cindata"});
  auto quotas = result.succeeded() ? parse_cindata(result.out, query.folder) : std::nullopt;
  // The site may name the area by a path with links in it, as the tier does.
  if (quotas && quotas->empty()) quotas = parse_cindata(result.out, query.tier->path);
  if (!quotas) return {.problem = describe_tool_failure("cindata", result)};
  return {.quotas = *quotas};
}

}  // namespace stage
