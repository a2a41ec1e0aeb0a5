#include "fuzz/phantom_site.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace stage::fuzz {
namespace {

constexpr int kFolder = INT_MAX;  // No real descriptor has such a number.
constexpr int kFile = INT_MAX - 1;
constexpr std::uint32_t kUser = 1000;

const Caller& the_caller() {
  static const Caller caller{.environment = {{"HOME", "/home"},
                                             {"WORK", "/work"},
                                             {"SCRATCH", "/scratch"},
                                             {"FAST", "/fast"}},
                             .user = User{.id = kUser, .groups = {kUser}},
                             .working_folder = "/home",
                             .now = [] { return Time(std::chrono::days(20'000)); }};
  return caller;
}

const Settings& the_settings() {
  static const Settings settings = settings_with(
      "names: {model: 'work:models/a'}\n"
      "remotes:\n"
      "  mover: {ssh: mover.invalid, tiers: {work: /far/work}}\n"
      "  store: {rclone: 'store:bucket'}\n");
  return settings;
}

std::int64_t list_one(const std::string& name, dirent64& record) {
  record = {.d_reclen = sizeof record};
  name.copy(static_cast<char*>(record.d_name), NAME_MAX);
  return sizeof record;
}

}  // namespace

void PhantomEngine::exchange(std::span<Request* const> batch, std::vector<Request*>& done,
                             Timeout /*timeout*/) {
  for (Request* request : batch) {
    request->result = answer(*request);
    done.push_back(request);
  }
}

std::int64_t PhantomEngine::answer(const Request& request) {
  const std::string_view name = request.name;
  if (name.find(':') != std::string_view::npos) return -ENOENT;
  const auto size = static_cast<std::int64_t>(request.size);
  switch (request.op) {
    case Op::kOpen:
      if ((request.flags & O_CREAT) != 0) bytes.clear();
      return (request.flags & (O_DIRECTORY | O_PATH)) != 0 ? kFolder : kFile;
    case Op::kRead:
      return static_cast<std::int64_t>(bytes.copy(static_cast<char*>(request.data), request.size,
                                                  std::min(request.offset, bytes.size())));
    case Op::kWrite:
      bytes.replace(request.offset, request.size, static_cast<char*>(request.data), request.size);
      return size;
    case Op::kStat: {
      const bool is_file = request.fd == kFile || name.ends_with(".json");
      *static_cast<struct statx*>(request.data) = {
          .stx_mask = STATX_BASIC_STATS,
          .stx_nlink = 1,
          .stx_uid = is_file && are_files_a_teammates ? kUser + 1 : kUser,
          .stx_gid = kUser,
          .stx_mode = static_cast<std::uint16_t>(is_file ? S_IFREG | 0600 : S_IFDIR | 0700),
          .stx_size = bytes.size()};
      return 0;
    }
    case Op::kList:
      return request.offset == 0 ? list_one(listed, *static_cast<dirent64*>(request.data)) : 0;
    default:
      return 0;
  }
}

PhantomSite::PhantomSite(std::string bytes)
    : context(the_caller(), the_settings(), scheduler, *this, false) {
  engine.bytes = std::move(bytes);
  // Otherwise these bytes would be read as the record of clusters first.
  *context.caller.cluster = ClusterChoice{};
  context.has_recorded_roots = true;
}

Settings settings_with(const std::string& users_file, const std::string& projects_file) {
  return load_settings({.environment = the_caller().environment,
                        .read_file = [&](const std::string& path) -> std::optional<std::string> {
                          if (path == "/home/.config/stage/config.yaml") return users_file;
                          if (path == "/work/stage.yaml") return projects_file;
                          return std::nullopt;
                        }});
}

}  // namespace stage::fuzz
