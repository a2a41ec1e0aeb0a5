#pragma once

#include <functional>
#include <list>
#include <set>
#include <string>

#include "core/lifecycle/base_models.h"
#include "core/lifecycle/survey.h"

namespace stage {

// Scans and judges all the tracked paths of a scope that can be reached. Errors go to `problem`.
class Surveys {
 public:
  Surveys(const Scope& scope, HoldIndex& holds, CopyIndex& copies, Problem problem);

  std::list<Survey>& all() { return scans_; }

  // Judges each series that may need any action. Returns the base models of the adapters that are
  // kept.
  BaseModels judge_all();

  // Whether the run that `origin` was dropped from may have no whole checkpoint left. Requires:
  // judge_all().
  bool is_missed(const std::string& origin);

 private:
  void judge_safely(const Survey& scan, Series& series, const std::function<void(bool)>& then);

  const Scope& scope_;
  Context& context_;
  HoldIndex& holds_;
  const Problem problem_;
  std::list<Survey> scans_;
  std::set<std::string> in_doubt_;  // Runs that could not be judged.
};

}  // namespace stage
