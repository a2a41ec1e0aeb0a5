#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "io/base/error.h"

namespace stage {

// Whether what a program printed has any of these in it.
bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases);

// `error`, naming the remote `location` wherever it named the local `path` that stood in for it.
Error reworded(const Error& error, const std::string& path, const std::string& location);

// For a program that did not run to its end. `why` is a ChildResult's failure.
Error program_failure(const std::string& program, const std::string& why);

}  // namespace stage
