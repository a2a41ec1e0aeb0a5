#pragma once

#include <string>

namespace stage {

std::string host_name();

// A name for this process that no other process on any node has. It holds only hex digits and
// dashes.
const std::string& process_token();

// Whether the process that `token` names is certain to have ended. The answer is false for a
// process on another node or in another container, whose fate cannot be known.
bool is_proved_dead(const std::string& token);

// Returns sixteen hex digits that no other call returns, in this process or any other.
std::string unique_suffix();

}  // namespace stage
