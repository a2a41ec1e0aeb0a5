#include "core/remotes/wording.h"

#include <algorithm>
#include <memory>

#include "core/base/text.h"
#include "core/remotes/ssh.h"

namespace stage {

ChildResult run_remote_tool(Context& context, const std::vector<std::string>& words,
                            const Environment& environment, std::chrono::seconds timeout,
                            const ChildOptions& options) {
  context.reporter.detail("running " + shell_line(words));
  ChildResult result = run_child(context.scheduler, words, environment, timeout, options);
  const std::string& why = result.failure;
  if (why.empty()) return result;
  // A login node's limit on CPU time kills a program, and the next run then goes on from there.
  throw Error(
      why.starts_with(kWasKilled) ? Failure::kStopped : Failure::kIo, words.front() + " " + why,
      why == kNotInstalled ? "install it, or load its module" : "run the command again to resume");
}

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases,
                             [&](std::string_view one) { return text.find(one) != text.npos; });
}

std::function<void(std::uint64_t)> meter_of_totals(const Meter& meter) {
  return [meter, reported = std::make_shared<std::uint64_t>()](std::uint64_t total) {
    total = std::max(total, *reported);
    if (meter) meter(total - *reported);
    *reported = total;
  };
}

Error reworded(const Error& error, const std::string& path, const std::string& location) {
  return Error(error.failure(), replace_all(error.what(), path, location),
               replace_all(error.remedy(), path, location), error.code())
      .about(replace_all(error.path(), path, location))
      .with_detail(replace_all(error.detail(), path, location));
}

}  // namespace stage
