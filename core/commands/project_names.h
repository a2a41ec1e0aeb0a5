#pragma once

#include <string>

#include "core/tiers/context.h"
#include "core/transfer/source.h"

namespace stage {

// Teammates decide what a name in the project's file stands for, and can change that at any time.
// So no such name may delete, overwrite or add readers. These throw Failure::kDenied, and do
// nothing for any other `location`.

// `action` completes "cannot ... 'NAME'".
void refuse_project_name(Context& context, const std::string& location, const std::string& action);

// For a source that is about to be shown to others: refuses if it has files of the caller's that
// the group cannot read now.
void check_adds_no_readers(Context& context, const std::string& location, const SourceSpec& spec);

// Makes that check part of the examination of `spec`.
void add_no_readers(Context& context, const std::string& location, SourceSpec& spec);

}  // namespace stage
