#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/schedule/way.h"

namespace stage {

// The user's table of `crontab` or `scrontab`, in which one entry is ours. Every other line stays
// as it is, byte for byte.
class Table {
 public:
  // Lists it. Throws unless it gets the table, or is told that there is none: whoever takes any
  // failure for an empty table goes on to write over a full one.
  Table(Node& node, std::string program);

  Presence presence() const;

  // The user's last line that sets the variable `name`.
  std::optional<std::string> assignment_of(std::string_view name) const;

  // Makes these our lines, at the table's end. Those around the entry are assignments or options.
  void put(const std::vector<std::string>& lines);
  // Returns whether our entry was there.
  bool take_out();

 private:
  void write(const std::vector<std::string>& lines);

  Node& node_;
  const std::string program_;
  std::vector<std::string> lines_;
  std::vector<std::string> others_;  // All but ours.
  std::optional<std::string> entry_;
};

}  // namespace stage
