#pragma once

#include <string_view>

#include "core/formats/bytes.h"
#include "core/formats/container.h"

namespace stage {

// Whether a file begins with `head` as Python begins the pickle of a dict, a list or an object. Raw
// numbers may begin with a pickle's two-byte mark by chance, but not with this.
bool is_surely_pickle(std::string_view head);

// Walks the opcodes of one pickle or of several in a row, and skips their payloads. It is damaged
// only if the first is cut. A file that mixes pickles with other data, as joblib's do, is unknown.
ContainerCheck check_plain_pickle(const Bytes& bytes);

}  // namespace stage
