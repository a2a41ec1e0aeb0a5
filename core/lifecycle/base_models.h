#pragma once

#include <list>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "core/holds/holds.h"
#include "core/lifecycle/survey.h"

namespace stage {

// Keeps the implied pins on base models in step with the adapters that the rules keep.
class BaseModels {
 public:
  // From now on, `holds` ignores the pins that this sweep decides afresh: those for adapters that
  // are no longer tracked, or that one of `scans` covers.
  BaseModels(const Scope& scope, HoldIndex& holds, const std::list<Survey>& scans);

  // Pins, for now only in `holds`, the base models of the adapters that a judged series keeps.
  // Returns whether the series has any adapter with a base model that can be pinned.
  bool add(const Series& series);
  // Like add(), for final adapters that lie as loose files in the folders of their runs.
  void add_final_adapters(const Survey& scan);
  std::vector<HoldRecord> wanted() const;

  // Keeps every existing pin. Call this if some series could not be judged.
  void keep_all();

  // Writes the pins that are missing, and retires those that nothing needs.
  Steps plan() const;

 private:
  using Pin = std::pair<std::string, std::string>;  // The model, and what needs it.

  void want(const HoldRecord& pin);
  bool is_undecided(const HoldRecord& pin, const std::list<Survey>& scans) const;

  const Scope& scope_;
  HoldIndex& holds_;
  std::set<Pin> present_;
  std::set<Pin> undecided_;
  std::set<Pin> wanted_;
};

}  // namespace stage
