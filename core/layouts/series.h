#pragma once

#include <string>
#include <vector>

#include "core/layouts/families.h"

namespace stage {

struct Pointer;

// Checkpoints whose keys can be compared with each other, or one checkpoint that has no key.
struct CheckpointSeries {
  Siblings siblings;
  std::string training;  // The numbers of its fold or seed, if it has any.

  std::vector<FoundCheckpoint>& checkpoints() { return siblings.checkpoints; }
  const std::vector<FoundCheckpoint>& checkpoints() const { return siblings.checkpoints; }
  bool is_numbered() const { return checkpoints().front().is_numbered(); }
};

// What has been found in one folder so far. Each step of the search adds to it.
struct FolderSeries {
  std::vector<CheckpointSeries> series;  // The numbered series come first.
  std::vector<Family> others;            // The entries that are not checkpoints by themselves.
  // The other entries without a key or an extension, which may be subfolders.
  std::vector<std::string> plain_names;
  FolderScan scan;  // Its checkpoints are filled in last.

  bool has_numbered() const { return !series.empty() && series.front().is_numbered(); }
};

// Finds the checkpoints among the entries of `folder` itself, each with all the weights that were
// saved with it. The user's layouts are tried first.
FolderSeries find_series(const Entries& folder, const std::vector<Layout>& user_layouts,
                         const std::vector<Pointer>& pointers);

}  // namespace stage
