#include "io/base/output.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <utility>

#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::size_t kDefaultColumns = 80;
constexpr int kFullPipeWaitMs = 60'000;
constexpr int kOldLogs = 3;

class DescriptorOutput final : public Output {
 public:
  DescriptorOutput(int fd, std::string name) : fd_(fd), name_(std::move(name)) {}
  ~DescriptorOutput() override {
    if (fd_ > STDERR_FILENO) ::close(fd_);
  }
  DescriptorOutput(const DescriptorOutput&) = delete;
  DescriptorOutput& operator=(const DescriptorOutput&) = delete;

  void write(std::string_view text) override {
    if (text.empty()) return;
    while (!text.empty()) {
      const ssize_t count = ::write(fd_, text.data(), text.size());
      const int code = errno;
      pollfd writable{fd_, POLLOUT, 0};
      if (count >= 0) {
        text.remove_prefix(count);
      } else if (code != EINTR && (code != EAGAIN || ::poll(&writable, 1, kFullPipeWaitMs) == 0)) {
        throw Error::from_errno(code, "write to", name_);
      }
    }
    if (fd_ == STDOUT_FILENO) check_close();
  }

  std::optional<std::size_t> terminal_columns() const override {
    winsize size{};
    if (::ioctl(fd_, TIOCGWINSZ, &size) != 0) return std::nullopt;
    return size.ws_col > 0 ? size.ws_col : kDefaultColumns;
  }

 private:
  // A network file system may report a full quota only when a descriptor is closed.
  // So this closes a duplicate, which flushes the file and leaves standard output open.
  void check_close() const {
    const int duplicate = ::fcntl(fd_, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (duplicate >= 0 && ::close(duplicate) != 0 && errno != EINTR)
      throw Error::from_errno(errno, "write to", name_);
  }

  const int fd_;
  const std::string name_;
};

// spdlog's rotating sink cannot set a file's mode. This one also opens the path anew for each
// write, so that another process may rotate or remove the file.
class RotatingOutput final : public Output {
 public:
  RotatingOutput(std::string path, std::uint32_t mode, std::uint64_t max_bytes)
      : path_(std::move(path)), mode_(mode), max_bytes_(max_bytes) {
    append_to_file(path_, mode_);
  }

  void write(std::string_view text) override {
    struct stat status{};
    if (::lstat(path_.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
        status.st_size + text.size() > max_bytes_) {
      for (int age = kOldLogs; age > 0; --age)
        (void)std::rename(name_at(age - 1).c_str(), name_at(age).c_str());
    }
    append_to_file(path_, mode_)->write(text);
  }

 private:
  std::string name_at(int age) const {
    return age == 0 ? path_ : path_ + "." + std::to_string(age);
  }

  const std::string path_;
  const std::uint32_t mode_;
  const std::uint64_t max_bytes_;
};

}  // namespace

std::unique_ptr<Output> standard_output() {
  return std::make_unique<DescriptorOutput>(STDOUT_FILENO, "standard output");
}

std::unique_ptr<Output> standard_error() {
  return std::make_unique<DescriptorOutput>(STDERR_FILENO, "standard error");
}

std::unique_ptr<Output> append_to_file(const std::string& path, std::uint32_t mode) {
  const int fd = ::open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, mode);
  if (fd < 0) throw Error::from_errno(errno, "open", path);
  return std::make_unique<DescriptorOutput>(fd, path);
}

std::unique_ptr<Output> rotating_file(const std::string& path, std::uint32_t mode,
                                      std::uint64_t max_bytes) {
  return std::make_unique<RotatingOutput>(path, mode, max_bytes);
}

}  // namespace stage
