#pragma once

#include <string>
#include <vector>

#include <set>
#include "core/holds/holds.h"
#include "core/lifecycle/survey.h"

namespace stage {

// Something that is kept, that the purge or its tier's end may soon take, and that has no lasting
// copy.
struct Risk {
  const Survey* scan = nullptr;  // Null for an item on an ending tier, which need not be tracked.
  // With `scan`, either these two are set, or `data` is.
  const Series* series = nullptr;
  const SeriesEntry* entry = nullptr;
  const OtherData* data = nullptr;
  std::string path;
  Amount size;
  Time deadline;
  std::set<std::string> only_files;  // If set, the other files have a copy already.
  Threat threat = Threat::kPurge;    // It is the purge wherever that alone makes a rescue due.
  std::uint64_t files_state = 0;     // As in RemoteRescue.
  std::optional<ItemRecord> record;  // Set if `scan` is not.

  bool is_essential() const {
    return record ? record->kind != ItemKind::kPull
                  : entry != nullptr && entry->verdict.is_essential;
  }
};

// Says what happens to `what`, which lies at the resolved `path`, at its `deadline`.
std::string describe_deadline(Context& context, const std::string& path, Time deadline,
                              const std::string& what = "it");

// Files at the resolved `path` are due for a rescue if their purge clock is no later than this.
Time rescue_cutoff(Context& context, const std::string& path);
// Whether any checkpoint of `series` is due for a rescue, by its age or by its tier's end.
bool is_near_purge(Context& context, const Survey& scan, const Series& series);

enum class Owners : std::uint8_t { kAnyone, kCaller };

// Finds what needs a rescue among the judged series and the other data of `scan`. Errors go to
// `problem`, and do not end the search.
std::vector<Risk> find_risks(const Scope& scope, HoldIndex& holds, CopyIndex& copies, Survey& scan,
                             const Problem& problem, Owners owners = Owners::kAnyone);

// If the tier of the resolved `top` is ending, adds the caller's items at, above and below `top`
// that need a rescue. Each replaces an entry of `risks` that says the same.
void add_ending_items(const Scope& scope, CopyIndex& copies, const std::string& top,
                      const Problem& problem, std::vector<Risk>& risks);

}  // namespace stage
