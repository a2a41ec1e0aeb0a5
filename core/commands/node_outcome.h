#pragma once

#include <string>
#include <string_view>

#include "core/transfer/transfer.h"

namespace stage {

// What a pull on one node of a job tells the process that started it.
struct NodeOutcome {
  // Reads all that the task printed. Throws Failure::kDamaged if no outcome is in there.
  static NodeOutcome decode(std::string_view output);
  // The encoded form is one line of ASCII.
  std::string encode() const;

  Outcome outcome;
  std::string node;  // The node's host name.
  std::string id;    // The id of the item's content. It is empty if the source is used in place.
};

}  // namespace stage
