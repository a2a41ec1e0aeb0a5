#pragma once

#include <string>

#include "core/tiers/context.h"
#include "core/transfer/source.h"

namespace stage {

// Teammates decide what a tag or a name in the project's file stands for, and can change that at
// any time. So a command may not delete, overwrite or add readers through such a name.
bool is_name_of_the_group(Context& context, const std::string& location);

// The functions below throw, and do nothing for any other location.

// Refuses the name outright. `action` completes the message "cannot ... 'NAME'".
void refuse_project_name(Context& context, const std::string& location, const std::string& action);

// Refuses a source that is about to be shared, if it has files of the caller's that the group
// cannot read now.
void check_adds_no_readers(Context& context, const std::string& location, const SourceSpec& spec);

// Arranges for check_adds_no_readers() to run later, when the transfer examines the source.
void add_no_readers(Context& context, const std::string& location, SourceSpec& spec);

}  // namespace stage
