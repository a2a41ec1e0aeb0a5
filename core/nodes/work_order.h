#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/transfer/draft_writer.h"

namespace stage {

// What one task is to copy into a draft. It lies in the draft's folder.
struct WorkOrder {
  struct File {
    Entry entry;  // As it was listed in the source.
    Placement placement;
    std::string sum;           // In hex, if it was published with one.
    std::vector<bool> pieces;  // Which of them to write.
  };

  std::string root;         // Of the source.
  std::vector<File> files;  // In the source's order.

  void write(const Folder& draft, std::size_t task) const;
  static WorkOrder read(const Folder& draft, std::size_t task);
};

}  // namespace stage
