#include "core/remotes/wording.h"

#include <algorithm>

#include "core/base/text.h"
#include "io/process/child.h"

namespace stage {

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases,
                             [&](std::string_view one) { return text.find(one) != text.npos; });
}

Error reworded(const Error& error, const std::string& path, const std::string& location) {
  return {error.failure(), replace_all(error.what(), path, location),
          replace_all(error.remedy(), path, location), error.code()};
}

Error program_failure(const std::string& program, const std::string& why) {
  // As by a login node's limit on CPU time.
  const bool was_killed = why.starts_with(kWasKilled);
  return {was_killed ? Failure::kStopped : Failure::kIo, program + " " + why,
          why == kNotInstalled ? "install it, or load the module that has it"
                               : "run the command again to resume"};
}

}  // namespace stage
