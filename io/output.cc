#include "io/output.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "io/error.h"

namespace stage {
namespace {

constexpr std::size_t kDefaultColumns = 80;
constexpr int kFullPipeWaitMs = 60'000;

class DescriptorOutput final : public Output {
 public:
  DescriptorOutput(int fd, std::string name) : fd_(fd), name_(std::move(name)) {}
  ~DescriptorOutput() override {
    if (fd_ > STDERR_FILENO) ::close(fd_);
  }
  DescriptorOutput(const DescriptorOutput&) = delete;
  DescriptorOutput& operator=(const DescriptorOutput&) = delete;

  void write(std::string_view text) override {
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
  }

  std::optional<std::size_t> terminal_columns() const override {
    winsize size{};
    if (::ioctl(fd_, TIOCGWINSZ, &size) != 0) return std::nullopt;
    return size.ws_col > 0 ? size.ws_col : kDefaultColumns;
  }

 private:
  const int fd_;
  const std::string name_;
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

}  // namespace stage
