#pragma once

#include <string>

namespace stage {

std::string host_name();

// A name for this process that no other has on any node. It holds only hex digits and dashes.
const std::string& process_token();

// Whether the process of `token` is certain to have ended. Of one on another node, or in another
// container, that cannot be known.
bool is_proved_dead(const std::string& token);

// Sixteen hex digits that no other call gives, here or elsewhere.
std::string unique_suffix();

}  // namespace stage
