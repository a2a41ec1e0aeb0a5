#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <deque>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/items/listing.h"
#include "core/remotes/rclone_output.h"
#include "core/remotes/temp_folder.h"
#include "core/remotes/transport.h"
#include "core/remotes/wording.h"
#include "io/base/path.h"
#include "io/process/child.h"

namespace stage {
namespace {

using Words = std::vector<std::string>;

// How long rclone may stay silent. This can be long, because rclone drops an idle connection
// itself.
constexpr std::chrono::hours kRcloneTimeout{24};
// Exit codes of rclone.
constexpr int kNoSuchFolder = 3;
constexpr int kNoSuchFile = 4;
constexpr std::size_t kMd5Digits = 32;
constexpr std::size_t kMaxCauseBytes = 2000;

// Any flag of rclone can be set by a variable RCLONE_FLAG. The flags that begin with these words
// would change which files are listed, moved or compared, or what is printed.
constexpr std::array kUnwantedFlags{
    "BACKUP_DIR", "CHECKSUM",  "COMPARE_DEST", "COPY_DEST", "DRY_RUN",     "EXCLUDE",  "FILES_FROM",
    "FILTER",     "IGNORE_",   "IMMUTABLE",    "INCLUDE",   "INTERACTIVE", "LINKS",    "LOG_",
    "MAX_AGE",    "MAX_DEPTH", "MAX_SIZE",     "MIN_AGE",   "MIN_SIZE",    "PROGRESS", "QUIET",
    "SIZE_ONLY",  "STATS",     "SUFFIX",       "SYSLOG",    "UPDATE",      "VERBOSE"};

Environment rclone_environment(Environment environment) {
  std::erase_if(environment, [](const auto& variable) {
    return std::ranges::any_of(kUnwantedFlags, [&](const std::string& flag) {
      return variable.first.starts_with("RCLONE_" + flag);
    });
  });
  return environment;
}

// Tells the kind of a failure from `cause`, which is the last message that rclone logged.
Error failure_of(const std::string& action, const std::string& cause) {
  const auto error = [&](Failure failure, const std::string& why, const char* remedy) {
    return Error(failure, "cannot " + action + ": " + why, remedy)
        .with_detail("rclone said: " + printable(cause));
  };
  if (mentions(cause, {"didn't find section in config", "unable to decrypt configuration"})) {
    return error(
        Failure::kUsage, "rclone cannot find or decrypt this remote's configuration",
        "check `rclone listremotes`; an encrypted configuration needs $RCLONE_CONFIG_PASS");
  }
  if (mentions(cause, {"QuotaExceeded", "no space left", "quota exceeded"})) {
    return error(Failure::kNoRoom, "the destination is full or over its quota",
                 "free some space at the destination, then run the command again");
  }
  if (mentions(cause,
               {"AccessDenied", "Forbidden", "InvalidAccessKeyId", "SignatureDoesNotMatch",
                "ExpiredToken", "permission denied", "status code: 403", "StatusCode: 403"})) {
    return error(Failure::kDenied, "access was denied",
                 "check the remote's keys with `rclone config`: they may have expired");
  }
  if (mentions(cause,
               {"connection reset", "broken pipe", "EOF", "i/o timeout", "closed network"})) {
    return error(Failure::kStopped, "the connection broke", "run the command again to resume");
  }
  return {Failure::kIo, "cannot " + action + ": " + printable(cause),
          "check that rclone reaches the remote from this node"};
}

// The transport to an object store, or to anything else that rclone reaches. rclone itself tries
// again when a connection breaks.
class RcloneTransport final : public Transport {
 public:
  RcloneTransport(Context& context, Remote remote)
      : Transport(std::move(remote)), context_(context) {}

  std::string describe(const std::string& path) const override {
    const std::string first = lower_case(path.substr(1, path.find_first_of("/:", 1) - 1));
    return remote().name + ":" + (remote().tiers.contains(first) ? path : path.substr(1));
  }

  bool is_file_system() const override { return false; }
  FileClock clock() const override { return FileClock::kUnknown; }

  std::string objection_to(const std::string& path, bool) const override {
    if (printable(path) != path) return "rclone would change a name that is not printable UTF-8";
    // rclone escapes with U+201B, and with the pictures of control characters from U+2400 on.
    if (!mentions(path, {"\xE2\x90", "\xE2\x80\x9B"})) return "";
    return "the name has a symbol that rclone reads as an escape";
  }

  std::optional<Contents> list(const std::string& folder, const ListOptions& options) override {
    Words words{"lsjson", "--recursive", "--no-mimetype", "--use-server-modtime"};
    if (options.depth > 0) words.push_back(fmt::format("--max-depth={}", options.depth));
    if (!options.file_name.empty()) words.push_back("--include=" + options.file_name);
    std::deque<Entry> entries;
    const bool is_there = run("list", folder, words, {there(folder)}, [&](std::string_view line) {
      std::optional<Entry> entry = parse_rclone_entry(line);
      if (!entry) return;
      check_limits(describe(folder), entries.size(), *entry);
      entries.push_back(std::move(*entry));
    });
    if (!is_there || entries.empty()) return std::nullopt;
    return Contents(std::move(entries));
  }

  std::optional<Entry> find_file(const std::string& path) override {
    if (path == "/") return std::nullopt;
    std::string text;
    run("find", path, {"lsjson", "--stat", "--no-mimetype", "--use-server-modtime"}, {there(path)},
        [&](std::string_view line) { text += line; });
    const std::optional<Entry> entry = parse_rclone_entry(text);
    return entry && entry->is_file() ? entry : std::nullopt;
  }

  void lay_out(const std::string&, const std::vector<Entry>&, RemoteAccess) override {}

  bool send(const FileBatch& batch, Existing existing, RemoteAccess, const Meter& meter) override {
    // A suspended upload that wakes must not replace what another upload has published meanwhile.
    copy("write to", batch, {batch.here, there(batch.there)},
         existing == Existing::kContinued ? "--ignore-existing" : "--ignore-times", meter);
    return true;
  }

  bool fetch(const FileBatch& batch, Existing existing, const Meter& meter) override {
    copy("read", batch, {there(batch.there), batch.here},
         existing == Existing::kContinued ? "--checksum" : "--ignore-times", meter);
    return true;
  }

  bool checks_hashes(const std::string& path) override { return has_md5s(path, {}); }

  std::vector<std::string> differing(const FileBatch& batch, bool reads_back) override {
    if (batch.files.empty()) return {};
    const TempFolder temp(context_);
    const std::string list = list_option(temp, batch);
    Words words{"check", "--combined=-", "--one-way", "--copy-links", list};
    if (reads_back || !has_md5s(batch.there, {list})) words.emplace_back("--download");
    std::vector<std::string> same;
    std::size_t verdicts = 0;
    try {
      run("check", batch.there, words, {batch.here, there(batch.there)},
          [&](std::string_view line) {
            if (line.starts_with("= ")) same.emplace_back(line.substr(2));
            if (!line.starts_with("! ")) ++verdicts;
          });
    } catch (const Error& error) {  // rclone also fails when it finds a difference.
      if (error.failure() == Failure::kStopped || verdicts < batch.files.size()) throw;
    }
    std::ranges::sort(same);
    std::vector<std::string> paths;
    for (const Entry* file : batch.files) {
      if (!std::ranges::binary_search(same, file->path)) paths.push_back(file->path);
    }
    return paths;
  }

  void sync(const std::string&) override {}
  void sync_name(const std::string&) override {}

  bool rename(const std::string&, const std::string&, bool) override {
    broken_invariant("is_file_system()", __FILE__, __LINE__);
  }

  void move_files(const std::string& from, const std::string& to,
                  const std::vector<std::string>& paths) override {
    if (paths.empty()) return;
    const TempFolder temp(context_);
    const std::string list = "--files-from-raw=" + temp.write("list", join_list(paths, "\n"));
    if (!run("move files to", to, {"move", "--no-traverse", "--ignore-times", list},
             {there(from), there(to)}))
      throw Error::from_errno(ENOENT, "move", describe(from));
  }

  void remove(const std::string& path, FileType type) override {
    run("remove", path, {type == FileType::kFolder ? "purge" : "deletefile"}, {there(path)});
  }

 private:
  // The path as rclone takes it.
  std::string there(const std::string& path) const {
    const std::string& top = remote().rclone;
    return top.ends_with(':') ? top + path.substr(1) : join(top, path.substr(1));
  }

  // Whether the store has an MD5 for each file at `path` that the options in `words` select.
  bool has_md5s(const std::string& path, Words words) {
    words.insert(words.begin(),
                 {"lsf", "--recursive", "--files-only", "--format=hs", "--hash=MD5"});
    bool has_all = true;
    run("list", path, words, {there(path)},
        [&](std::string_view line) { has_all = has_all && line.find(';') == kMd5Digits; });
    return has_all;
  }

  static std::string list_option(const TempFolder& temp, const FileBatch& batch) {
    std::string list;
    for (const Entry* file : batch.files) list.append(file->path).push_back('\n');
    return "--files-from-raw=" + temp.write("list", list);
  }

  void copy(const std::string& verb, const FileBatch& batch, const Words& ends,
            const char* what_to_skip, const Meter& meter) {
    if (batch.files.empty()) return;
    const TempFolder temp(context_);
    Words words{"copy",
                "--copy-links",
                "--local-no-set-modtime",
                "--no-traverse",
                "--stats=1s",
                "--stats-log-level=NOTICE",
                what_to_skip,
                list_option(temp, batch)};
    const Settings& settings = context_.settings;
    if (settings.jobs) words.push_back(fmt::format("--transfers={}", *settings.jobs));
    if (const std::optional<std::uint64_t> rate = settings.bwlimit_bytes_per_second) {
      words.push_back(fmt::format("--bwlimit={}B", *rate));
    }
    if (!run(verb, batch.there, words, ends, [](std::string_view) {}, meter)) {
      throw Error::from_errno(ENOENT, verb, describe(batch.there));
    }
  }

  // Returns false if rclone does not find an operand. `verb` and `path` are for messages.
  bool run(const std::string& verb, const std::string& path, Words words, const Words& operands,
           const ChildOptions::TakeLine& take_line = {}, const Meter& meter = {}) {
    words.insert(words.begin(), "rclone");
    words.insert(words.end(), {"--use-json-log", "--ask-password=false", "--"});
    words.insert(words.end(), operands.begin(), operands.end());
    std::string cause;
    const auto report = meter_of_totals(meter);
    const auto take_log = [&](std::string_view line) {
      const RcloneLog log = parse_rclone_log(line);
      if (log.bytes) return report(*log.bytes);
      context_.reporter.detail("rclone: " + printable(log.message));
      if (!log.continues) cause.clear();
      if (cause.size() < kMaxCauseBytes) cause += (cause.empty() ? "" : " ") + log.message;
    };
    const ChildResult result =
        run_remote_tool(context_, words, rclone_environment(context_.caller.environment),
                        kRcloneTimeout, {.take_out = take_line, .take_err = take_log});
    if (result.exit_code == kNoSuchFolder || result.exit_code == kNoSuchFile) return false;
    if (result.exit_code != 0) throw failure_of(verb + " " + describe(path), cause);
    return true;
  }

  Context& context_;
};

}  // namespace

std::unique_ptr<Transport> make_rclone_transport(Context& context, Remote remote) {
  return std::make_unique<RcloneTransport>(context, std::move(remote));
}

}  // namespace stage
