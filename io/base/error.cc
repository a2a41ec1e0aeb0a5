#include "io/base/error.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <utility>

namespace stage {
namespace {

constexpr std::string_view kBeforeCause = ": ";

// Returns the kind of failure and the remedy for an errno. ETIME is a file system that hangs.
std::pair<Failure, const char*> classify(int code) {
  switch (code) {
    case ENOENT:
    case ENOTDIR:
      return {Failure::kNotFound, "check the path, and that its file system is mounted"};
    case ENOSPC:
      return {Failure::kNoRoom, "free some space on that file system, then run the command again"};
    case EDQUOT:
      return {Failure::kNoRoom,
              "free some of your quota (see `stage status`), then run the command again"};
    case EFBIG:
      return {Failure::kNoRoom, "raise the file size limit (ulimit -f), or choose another place"};
    case EACCES:
    case EPERM:
      return {Failure::kDenied, "ask its owner for access, or choose another place"};
    case EROFS:
      return {Failure::kDenied, "choose a folder on a writable file system"};
    case ENAMETOOLONG:
      return {Failure::kUsage, "use a shorter name"};
    case EMFILE:
      return {Failure::kIo, "raise the limit on open files (ulimit -n), or lower --jobs"};
    case ETIME:
      return {Failure::kIo,
              "run the command again when the file system is back, or tell the site's support"};
    default:
      return {Failure::kIo, "run the command again; if it keeps failing, tell the site's support"};
  }
}

}  // namespace

Error::Error(Failure failure, const std::string& message, std::string remedy, int code)
    : std::runtime_error(message), failure_(failure), remedy_(std::move(remedy)), code_(code) {}

Error Error::from_errno(int code, std::string_view action, std::string_view path) {
  const auto [failure, remedy] = classify(code);
  std::string message = "cannot ";
  message.append(action).append(" ").append(path).append(": ");
  message +=
      code == ETIME ? "its file system does not answer" : std::generic_category().message(code);
  return Error(failure, message, remedy, code).about(path);
}

Error Error::about(std::string_view path) const {
  Error error = *this;
  error.path_ = path;
  return error;
}

Error Error::with_detail(std::string detail) const {
  Error error = *this;
  error.detail_ = std::move(detail);
  return error;
}

Error Error::reworded(const std::string& message) const {
  return Error(failure_, message, remedy_, code_).about(path_).with_detail(detail_);
}

Error Error::as_cause_of(const std::string& outcome) const {
  Error error = reworded(outcome + std::string(kBeforeCause) + what());
  error.cause_bytes_ = cause_bytes_ > 0 ? cause_bytes_ : std::string_view(what()).size();
  return error;
}

std::string_view Error::outcome() const {
  std::string_view message = what();
  if (cause_bytes_ > 0) message.remove_suffix(kBeforeCause.size() + cause_bytes_);
  return message;
}

std::string_view Error::cause() const {
  const std::string_view message = what();
  return message.substr(message.size() - cause_bytes_);
}

std::string with_remedy(const Error& error) {
  return error.what() + (error.remedy().empty() ? "" : "; " + error.remedy());
}

void go_on_after(const std::function<void()>& work, const Problem& problem) {
  try {
    work();
  } catch (const Error& error) {
    if (error.failure() == Failure::kStopped) throw;
    problem(error);
  }
}

void broken_invariant(const char* condition, const char* file, int line) {
  (void)std::fprintf(stderr, "stage: internal error at %s:%d: %s\n", file, line, condition);
  std::abort();
}

}  // namespace stage
