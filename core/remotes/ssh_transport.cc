#include <fmt/core.h>
#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include "core/base/text.h"
#include "core/items/listing.h"
#include "core/remotes/rsync.h"
#include "core/remotes/sftp.h"
#include "core/remotes/ssh_connection.h"
#include "core/remotes/ssh_output.h"
#include "core/remotes/transport.h"
#include "core/remotes/wording.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

using Words = std::vector<std::string>;

// How long a program may stay silent. These can be long, because ssh notices a dead host within a
// minute by itself.
constexpr std::chrono::hours kSshTimeout{1};
constexpr std::chrono::hours kChecksumTimeout{24};
// Exit codes of rsync.
constexpr int kPartialTransfer = 23;
constexpr int kSomeVanished = 24;
// Options that need rsync 3.2.0 and 3.2.4. The first also works only on the user's own files.
constexpr const char* kNoAtime = "--open-noatime";
constexpr const char* kFsync = "--fsync";

// One syncfs commits a local file system. On any other, such as Lustre, each entry is synced too.
constexpr const char* kSyncScript =
    R"(sync -f "$1" && case $(stat -f -c %T "$1") in ext*|xfs|btrfs|tmpfs) ;; )"
    R"(*) find "$1" \( -type f -o -type d \) -print0 | xargs -0 -P 8 -n 64 sync ;; esac)";

enum class Direction : std::uint8_t { kSend, kFetch };

// One run of rsync between the folder `here` and the path `there`.
struct RsyncCall {
  std::string verb;  // For the message "cannot VERB LOCATION".
  Direction direction = Direction::kFetch;
  std::string here;
  std::string there;
  Words options;
  Words newer_options;                // These are left out if either side refuses them.
  std::vector<const Entry*> entries;  // If this is empty, rsync takes the whole tree.
  ChildOptions::TakeLine take_line = [](std::string_view) {};
  std::function<void()> on_start = [] {};  // Is called before each try.
  bool has_own_connection = false;
  bool may_vanish = false;      // Files that disappear meanwhile are no failure.
  bool may_be_partial = false;  // Folders that cannot be read are no failure.
  std::chrono::seconds timeout = kSshTimeout;
};

void add(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

// The lowest three bits of `mode` as --chmod wants them. "X" keeps a file's own execute bit.
std::string chmod_letters(std::uint32_t mode) {
  return std::string((mode & 4) != 0 ? "r" : "") + ((mode & 2) != 0 ? "w" : "") +
         ((mode & 1) != 0 ? "X" : "");
}

// The transport to a host that has rsync and sftp. If the host also has a shell, that is used only
// to make files durable.
class SshTransport final : public Transport {
 public:
  SshTransport(Context& context, Remote remote)
      : Transport(std::move(remote)), context_(context), connection_(context, this->remote().ssh) {}

  std::string describe(const std::string& path) const override {
    return remote().name + ":" + path;
  }

  bool is_file_system() const override { return true; }
  FileClock clock() const override { return FileClock::kRemote; }

  // The files of a batch are named in a list, which can hold any name. A location is passed as an
  // argument, which rsync and sftp interpret.
  std::string objection_to(const std::string& path, bool is_location) const override {
    if (!is_location) return "";
    if (std::ranges::any_of(path, is_control)) return "sftp cannot take a control character";
    if (path.find_first_of("*?[\\") == path.npos) return "";
    return "rsync and sftp would read * ? [ and \\ as a pattern";
  }

  std::optional<Contents> list(const std::string& folder, const ListOptions& options) override {
    Words words{"--recursive", "--links", "-D"};
    if (options.follows_links_out) words.emplace_back("--copy-unsafe-links");
    if (options.depth == 1) {
      words.front() = "--dirs";
    } else if (options.depth > 1) {
      std::string too_deep = "--exclude=/*";
      for (std::size_t i = 0; i < options.depth; ++i) too_deep += "/*";
      words.push_back(too_deep);
    }
    const bool is_search = !options.file_name.empty();
    if (is_search) add(words, {"--include=*/", "--include=" + options.file_name, "--exclude=*"});
    std::optional<std::deque<Entry>> entries = list_by_dry_run(as_folder(folder), words, is_search);
    return entries ? std::optional(Contents(std::move(*entries))) : std::nullopt;
  }

  std::optional<Entry> find_file(const std::string& path) override {
    const auto entries =
        path == "/" ? std::nullopt : list_by_dry_run(path, {"--dirs", "--copy-links"}, false);
    if (!entries || entries->size() != 1 || !entries->front().is_file()) return std::nullopt;
    return entries->front();
  }

  void lay_out(const std::string& folder, const std::vector<Entry>& entries,
               RemoteAccess access) override {
    if (entries.empty()) return;
    const TempFolder skeleton(context_);
    RsyncCall rsync{
        "make folders in", Direction::kSend, skeleton.path(), as_folder(folder), {"--links"}};
    for (const Entry& entry : entries) {
      const bool is_link = entry.type == FileType::kLink;
      make_private_folders(skeleton.folder(), is_link ? parent_of(entry.path) : entry.path);
      if (is_link) skeleton.folder().make_link(entry.path, entry.target);
      rsync.entries.push_back(&entry);
    }
    // Without --perms, a folder inherits the setgid bit, and its files the project's group.
    if (remote().group) add(rsync.options, {"--perms", "--chown=:" + *remote().group});
    rsync.options.push_back(
        fmt::format("--chmod=D{:o}", 0700 | access.others | (remote().group ? kSetgid : 0)));
    run(rsync);
    if (entries.front().type == FileType::kFolder) check_group(join(folder, entries.front().path));
  }

  bool send(const FileBatch& batch, Existing existing, RemoteAccess access,
            const Meter& meter) override {
    if (remote().group && !is_group_checked_) {
      const std::string probe = std::string(kDraftPrefix) + unique_suffix();
      lay_out(batch.there, {{.path = probe, .type = FileType::kFolder}}, {});
      remove(join(batch.there, probe), FileType::kFolder);
    }
    RsyncCall rsync{.verb = "write to", .direction = Direction::kSend, .newer_options = {kNoAtime}};
    if (!has_shell()) rsync.newer_options.emplace_back(kFsync);
    rsync.options = {"--perms",
                     fmt::format("--chmod=Fu={},Fg={},Fo={},Fug-s,Fo-t",
                                 chmod_letters(access.read_only ? 05 : 07),
                                 chmod_letters(access.others >> 3), chmod_letters(access.others))};
    if (remote().group) rsync.options.push_back("--chown=:" + *remote().group);
    return copy(rsync, batch, existing, meter);
  }

  bool fetch(const FileBatch& batch, Existing existing, const Meter& meter) override {
    return copy({.verb = "read", .options = {"--chmod=u+rw"}, .newer_options = {kNoAtime}}, batch,
                existing, meter);
  }

  bool checks_hashes(const std::string&) override { return true; }

  // This must not use kNoAtime. That option makes the files of other users fail to open, and rsync
  // silently gives all such files the same checksum.
  std::vector<std::string> differing(const FileBatch& batch, bool) override {
    std::vector<std::string> paths;
    const auto note = [&](std::string_view line) {
      const std::optional<Entry> entry = parse_rsync_entry(line);
      if (entry && entry->is_file()) paths.push_back(entry->path);
    };
    in_streams({.verb = "check",
                .direction = Direction::kSend,
                .options = {"--dry-run", "--checksum", kRsyncEntryFormat},
                .take_line = note,
                .timeout = kChecksumTimeout},
               batch, [&](const RsyncCall& stream, std::size_t) { run(stream); });
    std::ranges::sort(paths);
    paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
    return paths;
  }

  void sync(const std::string& path) override {
    if (has_shell()) return sync_in_shell({"sh", "-c", kSyncScript, "sh", path}, path);
    if (!refused_options_.contains(kFsync) || std::exchange(has_warned_, true)) return;
    context_.reporter.warn(remote().name +
                           " cannot be told to write the copy to disk, so a crash of that host "
                           "could damage it; keep the source for a few more minutes");
  }

  void sync_name(const std::string& path) override {
    if (has_shell()) sync_in_shell({"sync", parent_of(path)}, parent_of(path));
  }

  bool rename(const std::string& from, const std::string& to, bool replaces) override {
    const ChildResult result = sftp(replaces ? "rename" : "rename -l", {from, to});
    if (!result.succeeded()) {
      context_.reporter.detail("sftp " + result.describe_failure());
      return false;
    }
    sync_name(to);
    return true;
  }

  void move_files(const std::string& from, const std::string& to,
                  const std::vector<std::string>& paths) override {
    if (paths.empty()) return;
    std::string batch;
    for (const std::string& path : paths)
      batch += sftp_line("rename", {join(from, path), join(to, path)});
    const ChildResult result = run_sftp(context_, connection_, batch);
    if (result.succeeded()) return;
    throw Error(Failure::kIo,
                "cannot move files to " + describe(to) + ": sftp " + result.describe_failure(),
                "run the command again");
  }

  void remove(const std::string& path, FileType type) override {
    const bool is_folder = type == FileType::kFolder;
    if (is_folder) {
      const TempFolder empty(context_);
      run({"remove", Direction::kSend, empty.path(), as_folder(path), {"--recursive", "--delete"}});
    }
    const ChildResult result = sftp(is_folder ? "rmdir" : "rm", {path});
    if (result.succeeded()) return;
    throw Error(Failure::kIo,
                "cannot remove " + describe(path) + ": sftp " + result.describe_failure(),
                "check that you may remove it, then run the command again");
  }

 private:
  static std::string as_folder(const std::string& path) { return path == "/" ? path : path + "/"; }

  ChildResult sftp(const std::string& command, const Words& paths) {
    return run_sftp(context_, connection_, sftp_line(command, paths));
  }

  Words command_for(const RsyncCall& rsync, const std::string& list, const Words& newer) const {
    Words words{"rsync",
                "--rsh=ssh -T " + join_list(connection_.options(rsync.has_own_connection), " ")};
    add(words, rsync.options);
    add(words, newer);
    if (!list.empty()) add(words, {"--files-from=" + list, "--from0", "--no-implied-dirs"});
    // With -s the path travels in rsync's own protocol, where no shell or wrapper can split it.
    if (!is_word(rsync.there, "/._-+@=,:")) words.emplace_back("-s");
    add(words, {connection_.host() + ":" + rsync.there, as_folder(rsync.here)});
    if (rsync.direction == Direction::kSend) std::swap(words.back(), words[words.size() - 2]);
    return words;
  }

  // If rsync's error output `said` blames some of `options`, remembers those and returns true.
  bool note_refusal(Words options, std::string_view said) {
    if (!mentions(said, {"unknown option", "or options"})) {
      const bool is_not_ours = mentions(said, {"Operation not permitted"});
      std::erase_if(options, [&](const auto& one) { return !is_not_ours || one != kNoAtime; });
    }
    const auto named =
        std::ranges::find_if(options, [&](const auto& one) { return mentions(said, {one}); });
    if (named != options.end()) options = {*named};
    refused_options_.insert(options.begin(), options.end());
    return !options.empty();
  }

  // Returns false if the connection broke and rsync had to be started again.
  bool run(const RsyncCall& rsync) {
    std::optional<TempFolder> temp;
    const std::string list = rsync.entries.empty() ? ""
                                                   : temp.emplace(context_).write(
                                                         "list", rsync_file_list(rsync.entries));
    return connection_.with_retries([&] {
      ChildResult result;
      Words newer = rsync.newer_options;
      do {
        std::erase_if(newer, [&](const auto& option) { return refused_options_.contains(option); });
        rsync.on_start();
        result = connection_.run(command_for(rsync, list, newer), rsync.timeout, rsync.take_line);
      } while (!result.succeeded() && note_refusal(newer, result.err));
      if (result.exit_code == kSomeVanished && rsync.may_vanish) return;
      const bool is_partial = result.exit_code == kPartialTransfer && rsync.may_be_partial &&
                              !mentions(result.err, {"change_dir"});
      if (result.succeeded() || is_partial) return;
      throw_rsync_failure(result, rsync.verb + " " + describe(rsync.there));
    });
  }

  // Lists `there` by a dry run of a fetch into an empty folder, for which rsync prints every entry.
  std::optional<std::deque<Entry>> list_by_dry_run(const std::string& there, Words options,
                                                   bool may_be_partial) {
    add(options, {"--dry-run", kRsyncEntryFormat});
    const TempFolder empty(context_);
    std::deque<Entry> entries;
    const auto take = [&](std::string_view line) {
      std::optional<Entry> entry = parse_rsync_entry(line);
      if (!entry) return;
      check_limits(describe(there), entries.size(), *entry);
      entries.push_back(std::move(*entry));
    };
    try {
      run({.verb = "list",
           .here = empty.path(),
           .there = there,
           .options = options,
           .take_line = take,
           .on_start = [&] { entries.clear(); },
           .may_vanish = true,
           .may_be_partial = may_be_partial});
    } catch (const Error& error) {
      if (error.failure() != Failure::kNotFound || !entries.empty()) throw;
      return std::nullopt;
    }
    return entries;
  }

  // Splits the batch into streams, and calls `body` for all of them at once. Its second argument is
  // the number of streams.
  void in_streams(RsyncCall rsync, const FileBatch& batch,
                  const std::function<void(RsyncCall&, std::size_t)>& body) {
    rsync.here = batch.here;
    rsync.there = as_folder(batch.there);
    rsync.options.emplace_back("--copy-links");
    const auto shares = split_into_streams(batch.files, stream_limit(context_.settings));
    for_each_index(context_.scheduler, shares.size(), stream_limit(context_.settings),
                   [&](std::size_t i) {
                     RsyncCall stream = rsync;
                     stream.entries = shares[i];
                     stream.has_own_connection = i > 0;
                     body(stream, shares.size());
                   });
  }

  bool copy(RsyncCall rsync, const FileBatch& batch, Existing existing, const Meter& meter) {
    add(rsync.options, existing == Existing::kContinued ? Words{"--append", "--size-only"}
                                                        : Words{"--ignore-times", "--whole-file"});
    rsync.options.emplace_back("--info=progress2");
    bool is_unbroken = true;
    in_streams(rsync, batch, [&](RsyncCall& stream, std::size_t streams) {
      add_bwlimit(context_.settings, streams, stream.options);
      stream.take_line = rsync_meter(meter);
      if (!run(stream)) is_unbroken = false;
    });
    return is_unbroken;
  }

  // `group` is a name or a number. sftp shows the name wherever the host knows one, so a number
  // must come from rsync.
  bool has_group(const std::string& folder, const std::string& group) {
    bool has_it = false;
    if (!std::ranges::all_of(group, is_digit)) {
      // Unlike `cd`, `ls` would expand braces in the path.
      run_sftp(context_, connection_, sftp_line("cd", {folder}) + "ls -la\n",
               [&](std::string_view line) { has_it |= shows_own_group(line, group); });
      return has_it;
    }
    const TempFolder empty(context_);
    run({.verb = "list",
         .here = empty.path(),
         .there = folder,
         .options = {"--dry-run", "--dirs", "--group", "--numeric-ids", "--super",
                     "--out-format=%G"},
         .take_line = [&](std::string_view line) { has_it = line == group; }});
    return has_it;
  }

  // rsync silently ignores a group that the user may not give. Some other group would then get to
  // read the files, so the first folder that is made is checked.
  void check_group(const std::string& folder) {
    if (!remote().group || is_group_checked_) return;
    const std::string& group = *remote().group;
    if (!has_group(folder, group)) {
      sftp("rmdir", {folder});
      throw Error(Failure::kDenied,
                  "cannot give " + describe(folder) + " to the group " + group +
                      ": the group does not exist, or you are not in it",
                  "correct the setting 'remotes." + remote().name + ".group'");
    }
    is_group_checked_ = true;
  }

  bool has_shell() {
    if (!remote().shell) return false;
    if (!has_shell_) {
      connection_.with_retries([&] {
        has_shell_ =
            connection_.run_on_host({"echo", "a shell"}, kSshTimeout).out.ends_with("a shell\n");
      });
    }
    return has_shell_.value_or(false);
  }

  void sync_in_shell(const Words& sync_command, const std::string& path) {
    connection_.with_retries([&] {
      const ChildResult result = connection_.run_on_host(sync_command, kSshTimeout, [](auto) {});
      if (result.succeeded()) return;
      const bool is_full = mentions(result.err, {"No space left", "quota exceeded"});
      throw Error(
          is_full ? Failure::kNoRoom : Failure::kIo,
          "cannot sync " + describe(path) + ": the host's shell " + result.describe_failure(),
          "run the command again; if the host has no normal shell, give its remote `shell: false`");
    });
  }

  Context& context_;
  SshConnection connection_;
  std::optional<bool> has_shell_;
  bool is_group_checked_ = false;
  std::set<std::string> refused_options_;
  bool has_warned_ = false;
};

}  // namespace

std::unique_ptr<Transport> make_ssh_transport(Context& context, Remote remote) {
  return std::make_unique<SshTransport>(context, std::move(remote));
}

}  // namespace stage
