#include "io/process/signal_receiver.h"

#include <fcntl.h>
#include <unistd.h>
#include <cerrno>
#include <csignal>
#include <optional>
#include <thread>

#include "io/base/error.h"

namespace stage {
namespace {

std::optional<char> read_byte(int fd) {
  char byte = 0;
  for (;;) {
    const ssize_t size = ::read(fd, &byte, 1);
    if (size == 1) return byte;
    if (size == 0 || errno != EINTR) return std::nullopt;
  }
}

}  // namespace

std::string receive_signals_on_input(std::size_t max_line_bytes) {
  const int lifeline = ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  const int nothing = ::open("/dev/null", O_RDONLY | O_CLOEXEC);
  ::dup2(nothing, STDIN_FILENO);
  ::close(nothing);

  std::string line;
  for (std::optional<char> byte; (byte = read_byte(lifeline)) != '\n'; line += *byte) {
    if (!byte || line.size() == max_line_bytes) {
      throw Error(Failure::kUsage, "no whole request came on standard input",
                  "check that the shell's start-up files read no input");
    }
  }
  std::thread([lifeline] {
    while (const std::optional<char> signal = read_byte(lifeline)) ::kill(::getpid(), *signal);
    ::kill(::getpid(), SIGTERM);
  }).detach();
  return line;
}

bool change_working_folder(const std::string& path) { return ::chdir(path.c_str()) == 0; }

}  // namespace stage
