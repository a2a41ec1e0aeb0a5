#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "io/fs/folder.h"
#include "policies/purge.h"

namespace stage {

// Why an entry is in the trash, and how far its removal has got.
enum class TrashState : std::uint8_t {
  kUnchecked,  // The remover has yet to check it, so it is put back after a crash.
  kRemoved,    // A person removed this item.
  kDiscarded,  // A person removed this data, which is not an item.
  kDropped,    // A retention rule dropped it.
  kDeleted,    // It is being deleted, and may be partly gone.
};

// Where there is no room even for a new name, this mode marks a folder as TrashState::kDeleted.
inline constexpr std::uint32_t kModeOfTheDeleted = 05700;

// An entry of the trash, as its name tells it: VERSION.FATE.SECONDS.WRITER.ORIGIN.
struct Trashed {
  std::string path;
  std::string origin;  // Resolved. Means nothing once it is being deleted.
  TrashState fate = TrashState::kUnchecked;
  Time time;
  // The token of the process that is checking or deleting the entry. For an entry that can be
  // restored, the id that it shares with all that were removed together with it.
  std::string writer;

  bool can_be_restored() const {
    return fate != TrashState::kUnchecked && fate != TrashState::kDeleted;
  }
};

// Parses the name of an entry, or returns nothing for any other name. `root` is the tier's root.
std::optional<Trashed> read_trashed(const Folder& trash, const std::string& name,
                                    const std::string& root);

// Returns the name for `entry`. An origin that is too long for a name is stored in a link beside
// the entry, which this function makes.
std::string name_for(const Folder& trash, const Trashed& entry, const std::string& root);

// Removes the link that name_for() made for `origin`, unless an entry still needs it.
void forget_origin(const Folder& trash, const std::string& origin, const std::string& root);

}  // namespace stage
