#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace stage {

// Why a command failed. Each kind has its own exit code.
enum class Failure {
  kIo,
  kUsage,  // Wrong arguments or settings, or an ambiguous choice.
  kNotFound,
  kDamaged,  // The source or the copy is damaged, unfinished, or changed during the copy.
  kNoRoom,
  kDenied,
  kStopped,  // Stopped early; the same command resumes.
};

// The exception that every operation throws when it fails. `what()` says what happened, and
// `remedy()` what to do, each in one short line. Whatever else may help goes into `detail()`.
class Error : public std::runtime_error {
 public:
  Error(Failure failure, const std::string& message, std::string remedy = {}, int code = 0);

  // Returns the error for a system call that failed with errno `code`. The arguments are like
  // (ENOENT, "open", "/work/model").
  static Error from_errno(int code, std::string_view action, std::string_view path);

  Failure failure() const { return failure_; }
  const std::string& remedy() const { return remedy_; }  // What to do next; may be empty.
  int code() const { return code_; }                     // The errno, or 0.
  const std::string& path() const { return path_; }      // The file at fault; may be empty.
  const std::string& detail() const { return detail_; }  // Shown with --verbose; may be empty.

  // The two parts of what() after as_cause_of(). Otherwise the first is all, and the second empty.
  std::string_view outcome() const;
  std::string_view cause() const;

  // Returns this error with a path().
  Error about(std::string_view path) const;
  // Returns this error with a detail().
  Error with_detail(std::string detail) const;
  // Returns this error with another message, and everything else as it is.
  Error reworded(const std::string& message) const;
  // Returns this error with the message "`outcome`: what()", which is shown on two lines.
  Error as_cause_of(const std::string& outcome) const;

 private:
  Failure failure_;
  std::string remedy_;
  int code_;
  std::string path_;
  std::string detail_;
  std::size_t cause_bytes_ = 0;
};

// Something changed while it was being read. Trying again may succeed.
class ChangedError : public Error {
 public:
  explicit ChangedError(const std::string& path)
      : Error(Error(Failure::kDamaged, path + " changed while it was being read",
                    "wait until whatever writes it has finished, then run the command again")
                  .about(path)) {}
};

// Returns the message and the remedy as one line, for a warning.
std::string with_remedy(const Error& error);

// Runs `work`, and passes an Error that it throws to `problem`. Failure::kStopped is rethrown.
using Problem = std::function<void(const Error&)>;
void go_on_after(const std::function<void()>& work, const Problem& problem);

// Ends the process. This is only for bugs in stage: bad input is an Error.
[[noreturn]] void broken_invariant(const char* condition, const char* file, int line);

#define STAGE_CHECK(condition) \
  ((condition) ? void() : ::stage::broken_invariant(#condition, __FILE__, __LINE__))

}  // namespace stage
