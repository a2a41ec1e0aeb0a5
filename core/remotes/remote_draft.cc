#include <algorithm>
#include <exception>
#include <utility>

#include "core/base/escape.h"
#include "core/items/version_name.h"
#include "core/remotes/carry.h"
#include "core/remotes/parents.h"
#include "core/remotes/remote_store.h"
#include "core/remotes/upload_mark.h"
#include "core/remotes/upload_source.h"
#include "core/transfer/source_walk.h"
#include "io/base/path.h"

namespace stage {
namespace {

bool can_anyone_read_all(Context& context, Source& source) {
  const std::deque<Entry>& entries = source.contents().entries();
  Tree folders(source.listing().root(), Links::kFollow);
  // The root's own names need not be listed, only reached.
  bool can = anyone_can_read(behind(source.gate(), open_gate()));
  for_each_index(context.scheduler, entries.size(), context.depth(), [&](std::size_t i) {
    if (can && entries[i].type != FileType::kLink &&
        !anyone_can_read(exact_permissions(source, folders, entries[i])))
      can = false;
  });
  return can;
}

}  // namespace

// Sends a plan's files to a remote, and publishes them.
//
// A transport reads the source for itself, so a suspended writer that wakes may send any bytes.
// Such a writer must not reach a published version. Each writer therefore has a draft of its own
// name, and takes over from a writer that may be alive only the files that are finished.
class RemoteDraft final : public StoreDraft {
 public:
  RemoteDraft(RemoteStore& store, const Plan& plan, bool keeps_access, bool holds_claim,
              TransferTotals& totals)
      : store_(store),
        context_(store.context_),
        transport_(store.transport_),
        source_(plan.written(*store.source_)),
        goal_(store.goal_),
        spec_(plan.draft),
        is_patch_(plan.action == Action::kPatch),
        keeps_access_(keeps_access),
        takes_from_the_living_(holds_claim && !store.was_overtaken_),
        totals_(totals),
        names_(context_, source_.spec(), goal_.name),
        key_(upload_key(source_, spec_, goal_.form.packing)),
        name_(names_.new_name(key_)),
        item_(store.folder_.below(spec_.mends.empty() ? spec_.name : store.name_at(spec_.mends))),
        upload_(context_, source_, spec_, item_.location()),
        site_(choose_site()),
        place_(site_ == Site::kDraft ? store.folder_.below(name_)
               : goal_.is_file       ? store.folder_
                                     : item_) {}

  void prepare() override {
    upload_.prepare();
    // Group ids mean nothing on the remote host. Unless the settings name a group there, the copy
    // is therefore private, unless anyone could read all of its source.
    access_ = {.others = 050, .read_only = goal_.kind != ItemKind::kCopy};
    if (!transport_.remote().group)
      access_.others = can_anyone_read_all(context_, source_) ? 055 & ~context_.caller.umask : 0;
    else if (keeps_access_ && !can_anyone_read_all(context_, source_))
      access_.others = 0;
  }

  DraftWriter* start_filling() override {
    try {
      if (site_ == Site::kDraft) take_drafts();
      if (site_ == Site::kMarked) take_folder();
      send_and_hash();
    } catch (const Error& error) {
      // The transport's complaint may be about a source file that has changed or gone.
      if (error.failure() != Failure::kStopped) source_.check_unchanged();
      throw;
    }
    return nullptr;
  }

  // rclone passes over a file that it cannot find, in silence, so the copy is also listed.
  void sync() override {
    const std::string path = join(place_.path, file_name());
    bool is_hashed = goal_.verify;
    TaskGroup meanwhile(context_.scheduler, 2);
    meanwhile.spawn([&] { transport_.sync(place_.path); });
    meanwhile.spawn([&] { is_hashed = is_hashed || transport_.checks_hashes(path); });
    const Differences differences = compare_sizes();
    meanwhile.join();
    check(differences);
    store_.checked_ = is_hashed ? kByHash : kBySize;
    store_.stored_bytes_ = upload_.contents().stored_bytes();
    if (has_a_rival_ && !goal_.verify) verify();
  }

  void verify() override {
    if (is_whole_tree()) before_read_back_.emplace(context_, listed_->fingerprint());
    check({.changed = upload_.differing(transport_, place_.path, file_name(), true)});
  }

  bool publish_version(const std::string& name) override {
    if (site_ == Site::kMarked ? name != spec_.name : store_.type_of(name).has_value())
      return false;
    return publish(name, false);
  }

  bool publish_copy() override {
    return publish(goal_.name, site_ == Site::kDraft && store_.type_of(goal_.name));
  }

  bool publish_file(bool replaces) override {
    return site_ != Site::kDraft || rename(join(place_.path, goal_.name), goal_.name, replaces);
  }

  void update_copy() override {
    RemoteFolder& before = *store_.look_at(goal_.name);
    if (!before.is_item()) return;
    const Contents& source = source_.contents();
    Contents stored = listed_->payload();
    if (!store_.has_renames())
      stored = with_unstored_parts(with_unstored_parts(stored, source), before.manifest());
    const Contents merged = updated_manifest(source, before.manifest(), upload_.contents(), stored);
    replace_manifest(source_.header_for(goal_.kind, goal_.form), merged, {});
    // The plan has compared only the source's files.
    if (merged.files() == source.files())
      store_.remember(goal_.name, goal_.kind, {merged.id(), goal_.form}, *listed_, merged);
    store_.remember_source();
  }

  // The plan has hashed the files, so all of them are right.
  void mend(const std::function<bool(const Entry&)>&) override {
    const std::shared_ptr<RemoteFolder> item = store_.look_at(name_of(item_.path));
    if (!item || !item->is_item()) throw ChangedError(item_.location());
    if (site_ == Site::kDraft) {
      lay_out_in(*item);
      transport_.move_files(place_.path, item_.path, stored_paths());
      transport_.sync(item_.path);
    }
    // A file may have gained an execute bit, or have been packed to another size.
    Contents amended;
    bool is_amended = false;
    for (const Entry& listed : item->manifest().entries()) {
      Entry entry = listed;
      if (const Entry* sent = upload_.contents().find(listed.path); sent && sent->is_file()) {
        entry.stamp.size = sent->stamp.size;
        if (goal_.kind != ItemKind::kCopy) entry.permissions.mode |= sent->permissions.mode & 0100;
      }
      is_amended = is_amended || entry.stamp != listed.stamp ||
                   entry.is_executable() != listed.is_executable();
      amended.append(std::move(entry), item->manifest().pieces_of(listed));
    }
    if (is_amended) replace_manifest(item->header(), amended, item->unbundled());
    store_.forget_looks();
  }

  bool was_taken() override {
    bool was = has_lost_name_;
    if (!was && is_open_ && (site_ == Site::kMarked || store_.has_renames())) {
      go_on_after(
          [&] {
            was = site_ == Site::kMarked ? !is_ours(RemoteFolder::find(context_, place_))
                                         : has_lost_draft();
          },
          [&](const Error& error) { context_.reporter.detail(error.what()); });
    }
    store_.was_overtaken_ = store_.was_overtaken_ || was;
    return was;
  }

  void close(bool keeps) override {
    try {
      if (keeps && site_ != Site::kDirect) names_.sign_off(name_);
      if (keeps) return;
      if (upload_.staging()) upload_.staging()->remove();
      if (!is_open_) return;
      if (site_ == Site::kMarked) {
        const std::optional<RemoteFolder> now = RemoteFolder::find(context_, place_);
        if (!is_ours(now) || !files_of_others(context_, *now, source_).empty()) return;
      }
      transport_.remove(place_.path, FileType::kFolder);
    } catch (const Error& error) {
      context_.reporter.detail(error.what());  // The next upload of this source clears the rest.
    }
  }

 private:
  // Where the files are sent.
  enum class Site : std::uint8_t {
    kDraft,   // Into a hidden folder beside the destination.
    kMarked,  // Into the item's own folder in object storage: first a mark, and last the manifest.
    kDirect,  // Over their final paths, where each appears whole.
  };

  Site choose_site() const {
    if (!spec_.mends.empty()) {
      const bool can_move = std::ranges::all_of(spec_.wanted, [&](const Entry* entry) {
        return transport_.objection_to(entry->path, true).empty();
      });
      return can_move ? Site::kDraft : Site::kDirect;
    }
    if (goal_.is_file) return store_.has_renames() ? Site::kDraft : Site::kDirect;
    if (is_patch_) return Site::kDirect;
    return store_.has_renames() ? Site::kDraft : Site::kMarked;
  }

  std::string file_name() const { return goal_.is_file ? goal_.name : ""; }
  std::string mark() const { return join(kStateFolder, name_); }
  bool is_whole_tree() const { return !is_patch_ && !goal_.is_file; }

  // rsync makes a draft's folder again if it has gone, so the manifest is looked for as well.
  bool is_ours(const std::optional<RemoteFolder>& folder) const {
    if (!folder) return false;
    if (site_ == Site::kMarked) return folder->own_files() == std::vector{mark()};
    return !has_sent_manifest_ || folder->is_item();
  }

  // The draft may have been made again, so a new draft or copy of the name is evidence too.
  bool has_lost_draft() const {
    const Contents now = transport_.list(store_.folder_.path, {.depth = 1}).value_or(Contents());
    const auto is_of_a_rival = [&](const Entry& entry) {
      return entry.path != name_ && (!store_.siblings_ || !store_.siblings_->find(entry.path)) &&
             (names_.includes(entry.path) || name_without_version(entry.path) == goal_.name);
    };
    return now.find(name_) == nullptr || std::ranges::any_of(now.entries(), is_of_a_rival);
  }

  // Resumes from this source's earlier drafts, and removes them. Each is renamed first, so that its
  // writer can publish nothing.
  void take_drafts() {
    if (!store_.siblings_) return make_remote_folder(store_.folder_);
    bool has_files = false;
    for (const Entry& entry : store_.siblings_->entries()) {
      // Whatever a link leads to is not ours to clear.
      if (entry.type != FileType::kFolder || !names_.includes(entry.path)) continue;
      const bool has_ended = names_.has_ended(entry.path);
      if (!has_ended && !takes_from_the_living_) continue;
      const bool is_of_use = !has_files && names_.has_key(entry.path, key_);
      const bool is_resumed_whole = is_of_use && has_ended;
      RemotePlace taken = store_.folder_.below(entry.path);
      if (store_.has_renames()) {
        const RemotePlace to =
            is_resumed_whole ? place_ : store_.folder_.below(names_.doomed_name());
        if (!transport_.rename(taken.path, to.path, false)) continue;
        has_files = has_files || is_of_use;
        if (is_resumed_whole) continue;
        taken = to;
      }
      go_on_after(
          [&] {
            if (is_of_use && store_.has_renames()) take_finished_files(taken);
            transport_.remove(taken.path, FileType::kFolder);
          },
          [&](const Error& error) { context_.reporter.detail(error.what()); });
    }
    if (!has_files) return;
    if (const auto draft = RemoteFolder::find(context_, place_)) present_ = draft->payload();
  }

  // The earlier writer may hold the other files open, and its rsync works inside the old folders.
  void take_finished_files(const RemotePlace& earlier) {
    const std::optional<RemoteFolder> draft = RemoteFolder::find(context_, earlier);
    std::vector<std::string> finished;
    for (const FileBatch& batch : upload_.batches(place_.path, file_name())) {
      for (const Entry* file : batch.files) {
        const Entry* found = draft ? draft->payload().find(file->path) : nullptr;
        if (found != nullptr && found->is_file() && found->size() == file->size() &&
            transport_.objection_to(file->path, true).empty())
          finished.push_back(file->path);
      }
    }
    if (finished.empty()) return;
    lay_out_draft();
    transport_.move_files(earlier.path, place_.path, finished);
  }

  // Each writer puts its mark, and then looks for the marks of others. So of two writers that come
  // at once, one or both leave.
  void take_folder() {
    const bool is_there = store_.siblings_ && store_.siblings_->find(spec_.name) != nullptr;
    const std::shared_ptr<RemoteFolder> earlier = is_there ? store_.look_at(spec_.name) : nullptr;
    std::vector<std::string> marks = earlier ? earlier->own_files() : std::vector<std::string>();
    const auto has_our_key = [&](const auto& path) { return names_.has_key(name_of(path), key_); };
    has_a_rival_ = earlier && !names_.have_ended(*earlier);
    // A copy cannot take another name. It takes over from a writer whose fate is unknown, since a
    // killed command must be able to run again, but not from a writer that is sure to be alive.
    if (has_a_rival_ && (!takes_from_the_living_ || names_.is_alive_here(*earlier))) {
      throw Error(Failure::kStopped, "another process is copying to " + place_.location(),
                  "wait for that process to finish, then run the command again");
    }
    if (earlier && !std::ranges::all_of(marks, has_our_key)) {
      transport_.remove(place_.path, FileType::kFolder);
      marks.clear();
      has_a_rival_ = true;
    }
    send_mark(context_, place_, name_, upload_.contents());
    const std::optional<RemoteFolder> now = RemoteFolder::find(context_, place_);
    std::vector<std::string> expected = marks;
    expected.insert(std::ranges::upper_bound(expected, mark()), mark());
    if (!now || now->own_files() != expected || (marks.empty() && now->payload().files() > 0)) {
      transport_.remove(join(place_.path, mark()), FileType::kFile);
      store_.lost_names_.insert(spec_.name);
      has_lost_name_ = true;
      throw ChangedError(place_.location());
    }
    for (const std::string& old : marks) transport_.remove(join(place_.path, old), FileType::kFile);
    present_ = now->payload();
    is_open_ = true;
  }

  void lay_out_draft() {
    if (is_open_) return;
    std::vector<Entry> layout{{.path = name_, .type = FileType::kFolder}};
    if (is_whole_tree())
      layout.push_back({.path = join(name_, kStateFolder), .type = FileType::kFolder});
    for (const Entry* entry : spec_.wanted) {
      if (!entry->is_file()) layout.emplace_back(*entry).path = join(name_, entry->path);
    }
    transport_.lay_out(store_.folder_.path, layout, access_);
    is_open_ = true;
  }

  // Makes the wanted links in the existing `folder`, and the wanted folders that it lacks.
  void lay_out_in(const RemoteFolder& folder) {
    std::vector<Entry> layout;
    for (const Entry* entry : spec_.wanted) {
      const bool is_there = folder.payload().find(entry->path) != nullptr;
      // Object storage keeps a link only in the manifest, so nothing would replace this file.
      if (entry->type == FileType::kLink && is_there && !store_.has_renames())
        transport_.remove(join(item_.path, entry->path), FileType::kFile);
      if (entry->type == FileType::kLink || (!entry->is_file() && !is_there))
        layout.push_back(*entry);
    }
    transport_.lay_out(item_.path, layout, access_);
  }

  std::vector<std::string> stored_paths() const {
    std::vector<std::string> paths;
    for (const Entry* file : files_in(upload_.contents())) paths.push_back(file->stored_path());
    return paths;
  }

  // The source is hashed while the transport sends it.
  void send_and_hash() {
    if (site_ == Site::kDirect && !goal_.is_file) {
      const std::shared_ptr<RemoteFolder> folder = store_.look_at(name_of(item_.path));
      if (!folder) throw ChangedError(item_.location());
      lay_out_in(*folder);
    }
    std::exception_ptr failure;  // The failure of either task ends the other task.
    const Meter go_on = [&](std::uint64_t) {
      if (failure) std::rethrow_exception(failure);
    };
    Semaphore folders_are_there(context_.scheduler, 1);
    const auto send = [&] {
      {
        const Semaphore::Permit meanwhile(folders_are_there);
        if (site_ == Site::kDraft) lay_out_draft();
      }
      send_files(go_on);
    };
    const auto hash = [&] {
      if (!goal_.is_file) upload_.hash(store_.has_recalled_digests_, go_on);
      const Semaphore::Permit afterwards(folders_are_there);
      go_on(0);
      if (site_ != Site::kDraft || !is_whole_tree()) return;
      send_new_manifest(Existing::kReplaced);
      has_sent_manifest_ = true;
    };
    for_each_index(context_.scheduler, 2, 2, [&](std::size_t task) {
      try {
        task == 0 ? send() : hash();
      } catch (const Error&) {
        if (!failure) failure = std::current_exception();
        throw;
      }
    });
  }

  void send_files(const Meter& go_on) {
    const std::vector<FileBatch> batches = upload_.batches(place_.path, file_name());
    std::uint64_t total = 0;
    std::uint64_t lacking = 0;
    for (const FileBatch& batch : batches) {
      total += total_size(batch.files);
      lacking += bytes_lacking(transport_, batch, present_);
    }
    if (!is_patch_) context_.reporter.note_resumed(total - lacking, total);
    const Progress progress(context_.reporter, "sending", lacking);
    const CopyBatch send = [&](const FileBatch& batch, Existing existing, const Meter& meter) {
      // The folder may have been published while this process was suspended.
      if (site_ == Site::kMarked && existing == Existing::kReplaced && was_taken())
        throw ChangedError(place_.location());
      if (site_ == Site::kDirect && is_patch_) existing = Existing::kReplaced;
      return transport_.send(batch, existing, access_, meter);
    };
    for (const FileBatch& batch : batches) {
      totals_.bytes_copied += copy_resuming(transport_, batch, present_, send, [&](auto bytes) {
        go_on(bytes);
        progress.add(bytes);
      });
    }
  }

  void send_manifest(const RemotePlace& item, const ManifestHeader& header, const Contents& listed,
                     const Contents& unbundled, Existing existing) {
    const TempFolder temporary(context_);
    make_private_folders(temporary.folder(), kStateFolder);
    File file = temporary.folder().create_file(manifest_path(), 0600);
    write_manifest(file, header, listed, unbundled);
    const Entry entry = Entry::from_status(manifest_path(), file.status());
    file.close();
    transport_.send({temporary.path(), item.path, {&entry}}, existing, {access_.others, true}, {});
  }

  void send_new_manifest(Existing existing) {
    send_manifest(place_, source_.header_for(goal_.kind, goal_.form), upload_.contents(),
                  source_.plain().contents(), existing);
  }

  void replace_manifest(const ManifestHeader& header, const Contents& listed,
                        const Contents& unbundled) {
    send_manifest(item_, header, listed, unbundled, Existing::kReplaced);
    transport_.sync(join(item_.path, kStateFolder));
  }

  Differences compare_sizes() {
    if (goal_.is_file) {
      const std::optional<Entry> sent = transport_.find_file(join(place_.path, goal_.name));
      if (sent && sent->size() == upload_.contents().stored_bytes()) return {};
      return {.changed = {goal_.name}};
    }
    // In object storage, a draft that mends only links and folders holds nothing.
    if (!store_.has_renames() && site_ == Site::kDraft && stored_paths().empty()) return {};
    listed_ = RemoteFolder::find(context_, place_);
    if (!listed_ || (site_ != Site::kDirect && !is_ours(listed_))) {
      // A rival that gives way takes its mark back, so a second listing might not show it.
      has_lost_name_ = site_ == Site::kMarked;
      throw bad_copy(item_.location(), "the copy has disappeared");
    }
    Differences differences = listed_->compare_sizes(upload_.contents());
    if (site_ == Site::kDirect) differences.extra.clear();
    return differences;
  }

  void check(const Differences& differences) {
    if (differences.agree()) return;
    source_.check_unchanged();
    throw bad_copy(item_.location(), differences.describe());
  }

  bool rename(const std::string& from, const std::string& name, bool replaces) {
    if (transport_.rename(from, store_.folder_.below(name).path, replaces)) return true;
    store_.forget_looks();
    const std::optional<Contents> names = transport_.list(store_.folder_.path, {.depth = 1});
    if (names && names->find(name) != nullptr) return false;
    throw Error(Failure::kIo, "cannot rename " + transport_.describe(from) + " to " + name,
                "run the command again; --verbose shows what sftp said");
  }

  bool publish(const std::string& name, bool over_empty_folder) {
    if (site_ == Site::kDraft && !rename(place_.path, name, over_empty_folder)) return false;
    is_open_ = false;  // From here on the folder may be an item, whatever rclone says.
    if (site_ == Site::kMarked) {
      send_new_manifest(Existing::kContinued);
      go_on_after([&] { transport_.remove(join(place_.path, mark()), FileType::kFile); },
                  [&](const Error& error) { context_.reporter.warn(error.what()); });
    }
    store_.forget_looks();
    const Digest id = source_.plain().contents().id();
    store_.remember(name, goal_.kind, {id, goal_.form}, *listed_, upload_.contents());
    store_.remember_source();
    if (before_read_back_) {
      store_.read_back_.insert_or_assign(name, RemoteStore::ReadBack{id, *before_read_back_});
    }
    return true;
  }

  RemoteStore& store_;
  Context& context_;
  Transport& transport_;
  Source& source_;
  const Goal& goal_;
  const DraftSpec& spec_;
  const bool is_patch_;
  const bool keeps_access_;  // The group of the remote gains nothing.
  // A command that was overtaken leaves the other writer alone, or the two would never finish.
  const bool takes_from_the_living_;
  TransferTotals& totals_;
  const UploadNames names_;
  const Digest key_;
  const std::string name_;  // Of the draft or the mark.
  const RemotePlace item_;  // Where the files end up, unless a version takes another name.
  UploadSource upload_;
  const Site site_;
  const RemotePlace place_;  // The folder that the files are sent into.

  RemoteAccess access_;
  Contents present_;      // What earlier drafts have left in `place_`.
  bool is_open_ = false;  // `place_` is ours, and is to be removed unless it is kept.
  bool has_sent_manifest_ = false;
  bool has_a_rival_ = false;            // An earlier writer may still write to `place_`.
  bool has_lost_name_ = false;          // A listing has shown another writer's work in `place_`.
  std::optional<RemoteFolder> listed_;  // `place_`, after the files were sent.
  std::optional<TreeState> before_read_back_;
};

std::unique_ptr<StoreDraft> RemoteStore::make_draft(const Plan& plan,
                                                    const TransferOptions& options,
                                                    bool holds_claim, TransferTotals& totals) {
  return std::make_unique<RemoteDraft>(*this, plan, options.keeps_access, holds_claim, totals);
}

}  // namespace stage
