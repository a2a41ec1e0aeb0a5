#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/transfer/draft_writer.h"

namespace stage {

// The pieces that one task must copy into a draft. The assignment reaches the task as a file in the
// draft's folder.
struct WorkOrder {
  struct File {
    Entry entry;  // The file as it was listed in the source.
    Placement placement;
    std::string sum;           // The hash that the file must have, in hex. It may be empty.
    std::vector<bool> pieces;  // For each piece of the file, whether this task writes it.
  };

  std::string root;         // The root folder of the source.
  std::vector<File> files;  // They are in the order of the source's listing.

  void write(const Folder& draft, std::size_t task) const;
  static WorkOrder read(const Folder& draft, std::size_t task);
};

}  // namespace stage
