#pragma once

#include <cstdint>

namespace stage {

inline constexpr std::uint32_t kSetgid = 02000;

struct Permissions {
  std::uint32_t mode = 0;
  std::uint32_t group = 0;

  bool operator==(const Permissions&) const = default;
};

inline constexpr Permissions kOpenGate{0777, 0};

// What `inner` really grants to users other than its owner, given that they must first enter the
// folder `gate`. Where no mode can say it exactly, the result grants less. Fold this over a file's
// ancestors to get its effective access.
Permissions behind(Permissions gate, Permissions inner);

bool group_can_enter(Permissions folder, std::uint32_t group);
bool group_can_read(Permissions entry, bool is_folder, std::uint32_t group);

// How access is given to what a command creates at a destination.
struct AccessRule {
  // If set, the group reads everything and others nothing. If not, nobody gains access that they
  // did not have at the source.
  bool shared = false;
  std::uint32_t group = 0;
  bool setgid = false;
  std::uint32_t umask = 0;  // Has no say where `shared` is set.
  bool read_only = false;   // For files.

  Permissions for_file(Permissions source) const;
  Permissions for_folder(Permissions source) const;
  // For a folder that every member of a shared tier must be able to add to.
  Permissions for_common_folder() const;

  // The same, except that a shared tier adds no readers.
  AccessRule keeping_access() const;
};

// What `share` makes of an entry: readable by `group`. It gives nobody the right to write.
Permissions shared_in_place(Permissions present, bool is_folder, std::uint32_t group);

}  // namespace stage
