#include "core/remotes/mover_copy.h"

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/remotes/carry.h"
#include "core/remotes/rsync.h"
#include "core/remotes/ssh.h"
#include "core/remotes/ssh_connection.h"
#include "core/remotes/staging_folder.h"
#include "core/transfer/bundler.h"
#include "io/base/path.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr const char* kViaSlurm = "run the copy as a job instead, with --via slurm";
constexpr std::chrono::hours kMoverTimeout{1};

// Has a data mover copy the files of one draft into a staging folder, and moves the correct copies
// into the draft.
class MoverCopy {
 public:
  MoverCopy(Context& context, SshConnection& connection, Source& source, Draft& draft)
      : context_(context), connection_(connection), source_(source), draft_(draft) {}

  void run(Destination& destination) {
    std::vector<const Entry*> files = files_lacking();
    if (files.empty()) return;
    std::optional<StagingFolder> staging;
    // The staging folder asks for no room, because the draft has reserved it.
    staging.emplace(context_, destination.path(),
                    "mover " + join(destination.path(), draft_.spec().name), source_.state(), 0);
    with_staging(staging, [&] {
      source_.listing().wait_out_tick();
      // What an earlier run left may be wrong, so each file gets a second chance.
      for (int round = 0; round < 2 && !files.empty(); ++round) {
        copy(files, *staging);
        files = adopt_correct_copies(files, staging->tree());
      }
      if (files.empty()) return;
      source_.check_unchanged();
      throw bad_copy(connection_.host(), "changed: " + files.front()->path);
    });
  }

 private:
  // Leaves out the files that are empty, that stage makes up, or that the draft has begun. This
  // machine copies those as usual.
  std::vector<const Entry*> files_lacking() const {
    std::vector<const Entry*> files;
    for (const Entry* entry : draft_.spec().wanted) {
      if (!entry->form.is_plain() || draft_.spec().form_of(*entry).is_packed() ||
          (source_.bundler() != nullptr && source_.bundler()->makes(*entry))) {
        throw Error(Failure::kUsage,
                    connection_.host() + " has only rsync, which cannot pack, bundle or unpack",
                    kViaSlurm);
      }
      if (entry->size() > 0 && !draft_.writer().is_begun(*entry) &&
          !source_.listing().is_derived(*entry)) {
        files.push_back(entry);
      }
    }
    return files;
  }

  void copy(const std::vector<const Entry*>& files, const StagingFolder& staging) {
    staging.folder().make_folder(name_of(staging.tree()), 0700);
    const auto shares = split_into_streams(files, stream_limit(context_.settings));
    const Progress progress(context_.reporter, "copying", total_size(files));
    const Meter meter = [&](std::uint64_t bytes) { progress.add(bytes); };
    for_each_index(context_.scheduler, shares.size(), shares.size(), [&](std::size_t i) {
      // The mover may split a command in any way, so the source's path is given only in the list.
      const std::string name = "list-" + unique_suffix();
      File list = staging.folder().create_file(name, 0600);
      list.write(0, rsync_file_list(shares[i], source_.spec().root.substr(1)));
      list.close();
      // Without --append, rsync writes each file to a new inode. An earlier rsync that wakes up
      // therefore cannot write to it.
      std::vector<std::string> command{"rsync",
                                       "--copy-links",
                                       "--size-only",
                                       "--chmod=u+rwX",
                                       "--info=progress2",
                                       "--from0",
                                       "--files-from=" + staging.folder().path_of(name)};
      add_bwlimit(context_.settings, shares.size(), command);
      command.insert(command.end(), {"/", staging.tree() + "/"});
      const ChildOptions::TakeLine take_line = rsync_meter(meter);
      connection_.with_retries([&] {
        const ChildResult result = connection_.run_on_host(command, kMoverTimeout, take_line);
        if (!result.succeeded()) fail(result);
      });
    });
  }

  [[noreturn]] void fail(const ChildResult& result) const {
    source_.check_unchanged();
    const std::string& host = connection_.host();
    try {
      throw_rsync_failure(result, "copy on " + host);
    } catch (const Error& error) {
      if (error.failure() == Failure::kStopped || error.failure() == Failure::kNoRoom) throw;
      const char* why = error.code() != 0 || result.err.find("files-from") != std::string::npos
                            ? "does not see the same folders as this node"
                            : "refuses to run rsync between two of its own folders";
      throw Error(Failure::kDenied, host + " " + why, kViaSlurm)
          .with_detail("rsync " + result.describe_failure());
    }
  }

  // Returns the files whose copies are missing or wrong, and removes the wrong copies.
  std::vector<const Entry*> adopt_correct_copies(const std::vector<const Entry*>& files,
                                                 const std::string& tree) {
    Listing copies(context_, tree);
    copies.skip_tick_wait();
    Tree folders(copies.root(), Links::kKeep);
    const Progress progress(context_.reporter, "checking", 2 * total_size(files));
    const Pass pass{.consume = [&](const Piece& piece) { progress.add(piece.bytes.size()); }};
    std::vector<const Entry*> wrong;
    source_.listing().for_each(files, [&](const Entry& file) {
      const Entry* copy = copies.contents().find(file.path);
      if (copy == nullptr || !copy->is_file()) return wrong.push_back(&file);
      const std::shared_ptr<const Folder> folder = folders.folder_holding(file.path);
      folder->open_to_read(name_of(file.path)).sync();
      source_.listing().read(file, pass);
      copies.read(*copy, pass, true);
      if (std::ranges::equal(source_.contents().pieces_of(file),
                             copies.contents().pieces_of(*copy))) {
        return draft_.adopt(file, *folder, copy->stamp.inode);
      }
      folder->remove_file(name_of(file.path));
      wrong.push_back(&file);
    });
    return wrong;
  }

  Context& context_;
  SshConnection& connection_;
  Source& source_;
  Draft& draft_;
};

}  // namespace

Carrier carry_by_mover(Context& context, const Remote& mover) {
  return [&context, connection = std::make_shared<SshConnection>(context, mover.ssh)](
             Source& source, Draft& draft, Destination& destination) {
    MoverCopy(context, *connection, source, draft).run(destination);
  };
}

}  // namespace stage
