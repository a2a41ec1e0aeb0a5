#pragma once

#include <string>
#include <vector>

#include <set>
#include "core/holds/holds.h"
#include "core/lifecycle/survey.h"

namespace stage {

// Something that is kept, that the purge may soon take, and that has no lasting copy.
struct Risk {
  const Survey* survey = nullptr;
  const Series* series = nullptr;  // With `holding`, or else `bundle`.
  const Holding* holding = nullptr;
  const Bundle* bundle = nullptr;
  std::string path;
  Amount size;
  Time deadline;
  std::set<std::string> only_files;  // Of a bundle whose other files have their copy.

  bool is_mine() const { return (bundle != nullptr ? bundle->usage : holding->usage).is_mine; }
  bool is_essential() const { return holding != nullptr && holding->verdict.is_essential; }
};

// Files at the resolved `path` that are no newer than this are due for a rescue.
Time rescue_line(Context& context, const std::string& path);
bool is_near_purge(Context& context, const Survey& survey, const Series& series);

// Among the survey's bundles and its judged series. What cannot be looked at goes to `problem`.
std::vector<Risk> find_risks(const Scope& scope, Holds& holds, Copies& copies, Survey& survey,
                             const Problem& problem);

}  // namespace stage
