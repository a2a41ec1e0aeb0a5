#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/transfer/repair.h"

namespace stage {

struct VerifyRequest {
  std::string location;
  bool repair = false;
  std::optional<std::string> from;  // Another copy to repair from.
};

struct Verification {
  std::string item;
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  Repair state;
};

// Reads an item from storage and compares it with its manifest.
Verification verify(Context& context, const VerifyRequest& request);

}  // namespace stage
