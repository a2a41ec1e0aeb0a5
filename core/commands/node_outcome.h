#pragma once

#include <string>
#include <string_view>

#include "core/transfer/transfer.h"

namespace stage {

// What a pull on one node of a job tells the process that started it.
struct NodeOutcome {
  // From all that the task printed. Throws Failure::kDamaged if that holds no answer.
  static NodeOutcome decode(std::string_view output);
  // One line of ASCII.
  std::string encode() const;

  Outcome outcome;
  std::string node;
  std::string id;  // Of the content; empty where the source is used in place.
};

}  // namespace stage
