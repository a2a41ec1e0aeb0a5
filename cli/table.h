#pragma once

#include <string>
#include <vector>

#include "io/base/output.h"

namespace stage {

using Rows = std::vector<std::vector<std::string>>;

// Returns the table without the column that has this `heading`, if there is one.
Rows without_column(Rows rows, const std::string& heading);

// Prints aligned columns, with the first row as the heading. Control characters are escaped, and no
// cell is ever cut. If a terminal is too narrow, the `dispensable` column is left out. If that is
// not enough, a row goes on below its longest cells, as in `df`.
void print_table(Output& out, const Rows& rows, const std::string& dispensable = {});

// Prints rows of a label and its text, with no heading. The terminal wraps a long text, so that a
// command in it can be copied.
void print_labelled(Output& out, const Rows& rows);

}  // namespace stage
