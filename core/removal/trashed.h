#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "io/fs/folder.h"
#include "policies/purge.h"

namespace stage {

enum class Fate : std::uint8_t {
  kUnchecked,  // Still to be checked, so it goes back after a crash.
  kRemoved,    // An item, by a person.
  kDiscarded,  // Other data, by a person.
  kDropped,    // By a rule.
  kDeleted,    // It may be partly gone.
};

// Where there is no room even for a new name, this mode marks a folder as Fate::kDeleted.
inline constexpr std::uint32_t kModeOfTheDeleted = 05700;

// An entry of the trash, as its name tells it: VERSION.FATE.SECONDS.WRITER.ORIGIN.
struct Trashed {
  std::string path;
  std::string origin;  // Resolved. Means nothing once it is being deleted.
  Fate fate = Fate::kUnchecked;
  Time time;
  std::string
      writer;  // The token of a process at work on it; else the same for all taken together.

  bool can_be_restored() const { return fate != Fate::kUnchecked && fate != Fate::kDeleted; }
};

// Nothing for a name that is not an entry's. `root` is that of the tier.
std::optional<Trashed> read_trashed(const Folder& trash, const std::string& name,
                                    const std::string& root);

// An origin that is too long for a name is kept in a link beside the entry, which this makes.
std::string name_for(const Folder& trash, const Trashed& entry, const std::string& root);

// Removes such a link, unless an entry still needs it.
void forget_origin(const Folder& trash, const std::string& origin, const std::string& root);

}  // namespace stage
