#include "core/remotes/rsync.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <ctime>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "core/remotes/ssh.h"
#include "core/remotes/ssh_connection.h"
#include "core/remotes/wording.h"

namespace stage {
namespace {

constexpr std::size_t kUsualStreams = 4;
constexpr std::size_t kMaxStreams = 8;  // sshd lets a connection have ten sessions.

// The overhead of one file and of one more login, as the bytes that could be sent in that time.
constexpr std::uint64_t kBytesPerFile = 64 << 10;
constexpr std::uint64_t kBytesPerStream = 64 << 20;

// rsync's exit codes for socket I/O, the data stream, a signal, two timeouts, and a failure of ssh.
constexpr std::array kLostConnectionCodes{10, 12, 20, 30, 35, kSshFailed};

// rsync prints an unprintable byte as \#ooo, in octal.
std::string unescape(std::string_view text) {
  std::string bytes;
  while (!text.empty()) {
    const bool is_escape = text.size() >= 5 && text.starts_with("\\#");
    const auto byte = is_escape ? whole_number<unsigned char>(text.substr(2, 3), 8) : std::nullopt;
    bytes += byte ? static_cast<char>(*byte) : text.front();
    text.remove_prefix(byte ? 5 : 1);
  }
  return bytes;
}

std::int64_t time_ns_in(std::string_view text) {
  std::tm parts{};
  ::strptime(std::string(text).c_str(), "%Y/%m/%d-%H:%M:%S", &parts);
  constexpr std::int64_t kMaxSeconds = 9'000'000'000;
  return std::clamp<std::int64_t>(::timegm(&parts), 0, kMaxSeconds) * 1'000'000'000;
}

// Returns 0 if the line names no errno, or one that only means a broken connection. rsync reports a
// failed system call as "... : No space left on device (28)".
int errno_in(std::string_view line) {
  const std::size_t open = line.rfind(" (");
  if (!line.starts_with("rsync: ") || open == line.npos || !line.ends_with(')')) return 0;
  const int code = whole_number<int>(line.substr(open + 2, line.size() - open - 3)).value_or(0);
  return code == EPIPE || code == ECONNRESET ? 0 : code;
}

}  // namespace

std::optional<Entry> parse_rsync_entry(std::string_view line) {
  constexpr std::size_t kChangesAt = 10;  // After "rwxr-xr-x ".
  constexpr std::size_t kSizeAt = 22;     // After ">f+++++++++ ", which may have spaces in it.
  const std::size_t time_at = line.find(' ', kSizeAt) + 1;
  const std::size_t name_at = line.find(' ', time_at) + 1;
  const std::size_t name_end = line.find("//", name_at);
  if (time_at == 0 || name_at == 0 || name_end == line.npos) return std::nullopt;
  const auto size = whole_number<std::uint64_t>(line.substr(kSizeAt, time_at - 1 - kSizeAt));
  Entry entry{.path = unescape(line.substr(name_at, name_end - name_at))};
  if (!size || entry.path == ".") return std::nullopt;
  entry.permissions.mode = line[2] == 'x' || line[2] == 's' ? 0700 : 0600;
  switch (line[kChangesAt + 1]) {
    case 'f':
      entry.stamp = {.size = *size, .mtime_ns = time_ns_in(line.substr(time_at))};
      break;
    case 'd':
      entry.type = FileType::kFolder;
      break;
    case 'L':
      entry.type = FileType::kLink;
      entry.target = unescape(line.substr(std::min(name_end + sizeof("// ->"), line.size())));
      break;
    default:
      entry.type = FileType::kSpecial;
  }
  return entry;
}

std::string rsync_file_list(const std::vector<const Entry*>& entries, const std::string& folder) {
  // Without a prefix, rsync would take a name that begins with '#' or ';' for a comment.
  const std::string start = folder.empty() ? "./" : "/" + folder + "/./";
  std::string list;
  for (const Entry* entry : entries) list.append(start).append(entry->path).push_back('\0');
  return list;
}

std::size_t stream_limit(const Settings& settings) {
  return std::min<std::size_t>(settings.jobs.value_or(kUsualStreams), kMaxStreams);
}

void add_bwlimit(const Settings& settings, std::size_t streams, std::vector<std::string>& words) {
  if (const std::optional<std::uint64_t> rate = settings.bwlimit_bytes_per_second) {
    words.push_back("--bwlimit=" +
                    std::to_string(std::max<std::uint64_t>(*rate / streams / 1024, 1)));
  }
}

ChildOptions::TakeLine rsync_meter(const Meter& meter) {
  return [report = meter_of_totals(meter)](std::string_view line) {
    line = trim(line);
    std::string digits(line.substr(0, line.find(' ')));
    std::erase_if(digits, [](char c) { return c == ',' || c == '.'; });
    report(whole_number<std::uint64_t>(digits).value_or(0));
  };
}

std::vector<std::vector<const Entry*>> split_into_streams(const std::vector<const Entry*>& files,
                                                          std::size_t limit) {
  const auto weight = [](const Entry* file) { return file->size() + kBytesPerFile; };
  std::uint64_t total = 0;
  std::vector<const Entry*> large;
  for (const Entry* file : files) {
    total += weight(file);
    if (is_large(file->size())) large.push_back(file);
  }
  const std::size_t count = std::clamp<std::uint64_t>(total / kBytesPerStream, 1, limit);
  std::vector<std::vector<const Entry*>> shares(count);
  std::vector<std::uint64_t> loads(count);
  const auto lightest = [&] { return std::ranges::min_element(loads) - loads.begin(); };

  std::ranges::sort(large, std::greater(), weight);
  for (const Entry* file : large) {
    const std::size_t share = lightest();
    shares[share].push_back(file);
    loads[share] += weight(file);
  }
  // Small files that are next to each other stay together, so that the streams seldom work in the
  // same folder.
  std::size_t share = lightest();
  for (const Entry* file : files) {
    if (is_large(file->size())) continue;
    if (loads[share] > total / count) share = lightest();
    shares[share].push_back(file);
    loads[share] += weight(file);
  }
  std::erase_if(shares, [](const auto& one) { return one.empty(); });
  return shares;
}

void throw_rsync_failure(const ChildResult& result, const std::string& action) {
  const std::vector<std::string> lines = split(result.err, "\r\n");
  for (const std::string& line : lines) {
    if (const int code = errno_in(line)) {
      const Error usual = Error::from_errno(code, "", "");
      throw Error(usual.failure(), "cannot " + action + ": " + printable(line), usual.remedy(),
                  code);
    }
  }
  const std::string cause = lines.empty() ? result.describe_failure() : printable(lines.front());
  const bool never_started =
      result.exit_code != kSshFailed && mentions(result.err, {"(0 bytes received so far)"});
  if (!never_started && std::ranges::count(kLostConnectionCodes, result.exit_code) > 0) {
    throw ConnectionLost(
        Error(Failure::kStopped, "cannot " + action + ": the connection broke").with_detail(cause));
  }
  throw Error(Failure::kIo, "cannot " + action + ": " + cause,
              never_started ? "check that the host has rsync 3.1 or later, and lets you run it"
                            : "run the command again; --verbose shows the rsync command");
}

}  // namespace stage
