#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

namespace imitation {

// Fails the request in hand with errno `code`.
[[noreturn]] inline void refuse(int code) {
  throw std::system_error{code, std::generic_category()};
}

// Passes on a system call's result, or fails the request with its errno.
template <typename Result>
Result checked(Result result) {
  if (result < 0) refuse(errno);
  return result;
}

// Owns a descriptor of the backing file system.
class Descriptor {
 public:
  // Takes the result of `open`, and refuses if that failed.
  explicit Descriptor(int opened) : number_{checked(opened)} {}
  Descriptor(Descriptor&& other) noexcept : number_{std::exchange(other.number_, -1)} {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int number() const { return number_; }

  // Leads to the file even after a rename or unlink; for calls that reject O_PATH descriptors.
  std::string proc_path() const { return "/proc/self/fd/" + std::to_string(number_); }

  struct stat status() const {
    struct stat result{};
    checked(fstat(number_, &result));
    return result;
  }

 private:
  int number_;
};

}  // namespace imitation
