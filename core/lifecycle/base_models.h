#pragma once

#include <list>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "core/holds/holds.h"
#include "core/lifecycle/survey.h"

namespace stage {

// Keeps the user's implied pins in step with the adapters that the rules keep.
class BaseModels {
 public:
  // From here on, `holds` disregards the pins for adapters that are gone, or that `surveys` cover.
  BaseModels(const Scope& scope, Holds& holds, const std::list<Survey>& surveys);

  // Makes `holds` count the pins for the adapters that are kept in a judged series. Returns whether
  // it has any adapter with a base model to pin.
  bool add(const Series& series);
  // The same for adapters that lie as loose files in the folders of their runs.
  void add_final_adapters(const Survey& survey);
  std::vector<Hold> wanted() const;

  // For when some series could not be judged: no pin is retired.
  void keep_all();

  // Writes the pins that are missing, and retires those that nothing needs.
  Steps plan() const;

 private:
  using Pin = std::pair<std::string, std::string>;  // The model, and what needs it.

  void want(const Hold& pin);
  bool is_undecided(const Hold& pin, const std::list<Survey>& surveys) const;

  const Scope& scope_;
  Holds& holds_;
  std::set<Pin> present_;
  std::set<Pin> undecided_;
  std::set<Pin> wanted_;
};

}  // namespace stage
