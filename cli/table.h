#pragma once

#include <string>
#include <vector>

#include "io/base/output.h"

namespace stage {

using Rows = std::vector<std::vector<std::string>>;

// Prints aligned columns, with the first row as the heading. Control characters are escaped, and no
// cell is ever cut. If a terminal is too narrow, a row goes on below its longest cells, as in `df`.
void print_table(Output& out, const Rows& rows);

// Prints rows of a label and its text, with no heading. The terminal wraps a long text, so that a
// command in it can be copied.
void print_labelled(Output& out, const Rows& rows);

}  // namespace stage
