#pragma once

#include <string>
#include <vector>

#include <set>
#include "core/holds/holds.h"
#include "core/lifecycle/survey.h"

namespace stage {

// Something that is kept, that the purge may soon take, and that has no lasting copy.
struct Risk {
  const Survey* scan = nullptr;
  // Either these two are set, or `data` is.
  const Series* series = nullptr;
  const SeriesEntry* entry = nullptr;
  const OtherData* data = nullptr;
  std::string path;
  Amount size;
  Time deadline;
  std::set<std::string> only_files;  // If set, the other files have a copy already.

  bool is_mine() const { return (data != nullptr ? data->usage : entry->usage).is_mine; }
  bool is_essential() const { return entry != nullptr && entry->verdict.is_essential; }
};

// Files at the resolved `path` are due for a rescue if their purge clock is no later than this.
Time rescue_cutoff(Context& context, const std::string& path);
// Whether any checkpoint of `series` is old enough to be due for a rescue.
bool is_near_purge(Context& context, const Survey& scan, const Series& series);

// Finds what needs a rescue among the judged series and the other data of `scan`. Errors go to
// `problem`, and do not end the search.
std::vector<Risk> find_risks(const Scope& scope, HoldIndex& holds, CopyIndex& copies, Survey& scan,
                             const Problem& problem);

}  // namespace stage
