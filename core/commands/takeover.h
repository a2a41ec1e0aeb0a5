#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/items/tags.h"
#include "core/transfer/transfer.h"

namespace stage {

struct TakeoverRequest {
  std::string user;                     // A name or a number. The account may be gone.
  std::optional<std::string> location;  // If set, only the items at or below it are taken.
  TransferOptions options;
};

struct Takeover {
  std::vector<Outcome> copies;
  std::vector<TagMove> tags;
  std::vector<std::pair<std::string, Error>> left;  // The items that could not be taken, and why.
};

// Copies a colleague's promoted, rescued and tagged items in the shared tiers to
// checkpoints/from-USER of their tiers, and moves their tags to the copies. The originals stay.
Takeover take_over(Context& context, const TakeoverRequest& request);

}  // namespace stage
