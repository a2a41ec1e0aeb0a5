#include "core/runs/run_id.h"

#include <algorithm>
#include <array>

#include "policies/run_identity.h"

namespace stage {

std::vector<RunName> RunId::names() const {
  std::vector<RunName> all = former;
  all.push_back({path, generation});
  return all;
}

bool RunId::has_copy(const CheckpointFacts& facts) const {
  return std::ranges::count(names(), RunName{facts.run, facts.run_generation}) > 0;
}

Provenance RunId::provenance_of(const ManifestHeader& copy) const {
  Provenance from = copy.provenance;
  if (!copy.checkpoint || !has_copy(*copy.checkpoint)) return from;
  const std::array renames{Rename{copy.checkpoint->run, path}};
  from.source = renamed(renames, from.source);
  from.root = renamed(renames, from.root);
  return from;
}

}  // namespace stage
