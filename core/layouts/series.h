#pragma once

#include <string>
#include <vector>

#include "core/layouts/families.h"

namespace stage {

struct Pointer;

// Saves whose keys compare, or one save that has no key.
struct SaveSeries {
  Siblings siblings;
  std::string training;  // As in Family.

  std::vector<Save>& saves() { return siblings.saves; }
  const std::vector<Save>& saves() const { return siblings.saves; }
  bool is_numbered() const { return saves().front().is_numbered(); }
};

// What one folder holds, before the saves know their siblings.
struct FolderSaves {
  std::vector<SaveSeries> series;        // The numbered ones first.
  std::vector<Family> others;            // Of the entries that are no saves by themselves.
  std::vector<std::string> plain_names;  // Those among them that may be folders, and have no key.
  Run run;                               // All but its saves.

  bool has_numbered() const { return !series.empty() && series.front().is_numbered(); }
};

// The saves among the entries of `folder` itself, each with the weights that were saved with it.
// The user's `own_layouts` are tried first.
FolderSaves find_series(const Entries& folder, const std::vector<Layout>& own_layouts,
                        const std::vector<Pointer>& pointers);

}  // namespace stage
