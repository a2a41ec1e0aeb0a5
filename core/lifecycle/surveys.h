#pragma once

#include <functional>
#include <list>
#include <set>
#include <string>

#include "core/lifecycle/base_models.h"
#include "core/lifecycle/survey.h"

namespace stage {

// A survey of each tracked path of a scope that can be reached. What fails goes to `problem`.
class Surveys {
 public:
  Surveys(const Scope& scope, Holds& holds, Copies& copies, Problem problem);

  std::list<Survey>& all() { return surveys_; }

  // Judges each series that is not settled. Returns the base models that what is kept needs.
  BaseModels judge_all();

  // Whether the run that `origin` was dropped from may have no whole checkpoint left. Requires:
  // judge_all().
  bool is_missed(const std::string& origin);

 private:
  void judge_safely(const Survey& survey, Series& series, const std::function<void(bool)>& then);

  const Scope& scope_;
  Context& context_;
  Holds& holds_;
  const Problem problem_;
  std::list<Survey> surveys_;
  std::set<std::string> in_doubt_;  // Runs that could not be judged.
};

}  // namespace stage
