#pragma once

#include <string>
#include <vector>

#include "core/transfer/source.h"

// llama.cpp is given the first part of a split GGUF model, NAME-00001-of-00003.gguf, and finds the
// others beside it. So any part stands for all of them.
namespace stage {

// The names of all parts in order, if `name` names one of several parts. Otherwise empty.
std::vector<std::string> split_parts(const std::string& name);

// The place of the first part, if `place` names a later part and the first exists. Otherwise
// `place`.
ResolvedLocation first_part_of(const Context& context, const ResolvedLocation& place);

// As SourceSpec::of(), but a part comes with the others, and the absent parts are `lacking`.
SourceSpec with_all_parts(Context& context, const ResolvedLocation& place);

}  // namespace stage
