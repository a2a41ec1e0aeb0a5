#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "core/export/export.h"

namespace stage {

// Appends --safetensors, with this help, and the flags that go with it.
std::vector<Option> with_export_options(const std::string& help, std::vector<Option> own);
// Reads those flags. Returns nothing without --safetensors.
std::optional<ExportOptions> export_options_if_asked(const Arguments& arguments);

}  // namespace stage
