#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "core/holds/hold.h"
#include "core/items/purged_items.h"
#include "core/tiers/create.h"
#include "core/transfer/local_store.h"
#include "io/base/path.h"
#include "io/fs/bulk_file.h"
#include "io/fs/links.h"
#include "io/fs/tree.h"

namespace stage {
namespace {

constexpr int kMaxTaskRounds = 2;

// The manifest is about to list the draft's files too, so only their readers may read it.
void narrow_manifest_folder(Context& context, const Draft& draft, const Folder& top) {
  const std::optional<FileStatus> status = top.status_of(kStateFolder);
  if (!status || status->type != FileType::kFolder || !context.is_mine(*status) ||
      context.root_above(top.path()) == top.path())
    return;
  const Folder state = top.open_folder(kStateFolder);
  const Permissions present = granted_by(state);
  const Permissions wanted = draft.access().of_manifest_folder(present);
  if (wanted == present || !state.status_of(kManifestFile)) return;
  give_access(state, wanted);
  state.sync();
}

// Moves a draft's entries into the folder `root` one by one, durably, making the folders that are
// absent. With `only`, passes over the files and links for which that is false.
void patch(Context& context, Draft& draft, const std::string& root,
           const std::function<bool(const Entry&)>& only = {}) {
  const Folder top = open_resolved(context.disk, root);
  if (draft.spec().mends.empty()) narrow_manifest_folder(context, draft, top);
  Tree tree(top, Links::kKeep);
  std::vector<std::string> folders{""};
  std::vector<const Entry*> others;
  for (const Entry* entry : draft.spec().wanted) {
    if (entry->type == FileType::kFolder) {
      const std::shared_ptr<const Folder> parent = tree.folder_holding(entry->path);
      Permissions permissions = draft.access().of(*entry);
      // A group that the user is not in can only be inherited.
      const User& user = context.caller.user;
      if (!user.may_use_group(permissions.group) && (parent->status().mode & kSetgid) == 0)
        permissions = in_group(permissions, user.groups.front());
      make_folder(*parent, name_of(entry->path), permissions);
      folders.push_back(entry->path);
    } else if (!only || only(*entry)) {
      others.push_back(entry);
    }
  }
  for_each_index(context.scheduler, others.size(), context.depth(), [&](std::size_t i) {
    draft.move_out(*others[i], *tree.folder_holding(others[i]->path),
                   name_of(draft.stored_path(*others[i])));
  });
  for_each_index(context.scheduler, folders.size(), context.depth(),
                 [&](std::size_t i) { tree.folder(folders[i])->sync(); });
}

}  // namespace

// Fills a Draft, and publishes it with the records that a local tier keeps of its items.
class LocalDraft final : public StoreDraft {
 public:
  LocalDraft(LocalStore& store, const Plan& plan, const TransferOptions& options, bool holds_claim,
             TransferTotals& totals)
      : store_(store),
        context_(store.context_),
        destination_(store.destination_),
        source_(plan.written(*store.source_)),
        goal_(*store.goal_),
        spec_(plan.draft),
        options_(options),
        holds_claim_(holds_claim),
        totals_(totals) {}

  void prepare() override {
    start_draft();
    note_resumed_work();
  }

  DraftWriter* start_filling() override {
    if (options_.node_tasks) let_node_tasks_work();
    if (options_.carrier) options_.carrier(source_, *draft_, destination_);
    return &draft_->writer();
  }

  void sync() override { draft_->sync(); }
  void verify() override { draft_->verify(); }

  // Writes the manifest, reserves the name in the tier's records, and renames the draft to it in
  // Draft::publish(). If the name is taken, it may be by the purged remains of this very content,
  // which restore_manifest() completes.
  bool publish_version(const std::string& name) override {
    if (!header_) draft_->write_manifest(header_.emplace(new_header()));
    const ItemRecord record = record_of(name, draft_->contents());
    const Folder& parent = destination_.make();
    if (!parent.status_of(name) && reserve(record)) {
      remember_and_lease(record);
      if (draft_->publish(parent, name)) return true;
    }
    return restore_manifest(record);
  }

  bool publish_copy() override {
    draft_->write_manifest(new_header());
    const bool is_there = context_.disk.status_of(path()).has_value();
    if (!draft_->publish(destination_.make(), goal_.name, is_there)) return false;
    record_copy(draft_->contents());
    return true;
  }

  bool publish_file(bool replaces) override {
    const Entry& file = source_.contents().entries().front();
    const Folder& parent = destination_.make();
    if (replaces) {
      draft_->move_out(file, parent, goal_.name);
    } else if (!draft_->item().rename_if_free(file.path, parent, goal_.name)) {
      return false;
    }
    parent.sync();
    return true;
  }

  void update_copy() override {
    const FillMethod emptiness = store_.emptiness();
    const bool gets_manifest =
        emptiness != FillMethod::kNotEmpty && emptiness != FillMethod::kTierRoot;
    if (gets_manifest) draft_->write_manifest(new_header());
    patch(context_, *draft_, path());
    if (gets_manifest) {
      draft_->item().rename(kStateFolder, destination_.make(), kStateFolder);
      destination_.make().sync();
      record_copy(draft_->contents());
    } else if (std::optional<Item> item = Item::find(context_, path())) {
      const Contents merged =
          updated_manifest(source_.contents(), item->contents(), draft_->contents(),
                           list_folder(context_, context_.disk.open_folder(path())));
      item->replace_state_file(
          kManifestFile, [&](const File& file) { write_manifest(file, new_header(), merged, {}); });
      Item::open(context_, path()).remember_source(source_.contents());
      record_copy(merged);
    }
  }

  void mend(const std::function<bool(const Entry&)>& is_right) override {
    patch(context_, *draft_, spec_.mends, is_right);
  }

  bool was_taken() override { return draft_ && draft_->was_taken(); }

  // Lustre refuses to rename a folder into another project's part of the same mount.
  bool avoid(const Error& error) override {
    if (!draft_ || error.code() != EXDEV) return false;
    draft_.reset();
    return destination_.move_drafts_beside();
  }

  void close(bool keeps) override {
    if (!draft_ || !keeps) return;
    try {
      draft_->writer().save_progress();
    } catch (const Error& error) {
      context_.reporter.detail(error.what());  // What was saved before still counts.
    }
    draft_->keep();
  }

 private:
  std::string path() const { return store_.location(goal_.name); }
  ManifestHeader new_header() const { return source_.header_for(goal_.kind, goal_.form); }

  void start_draft() {
    const auto make = [&] {
      draft_.emplace(context_, destination_, source_, spec_, holds_claim_, totals_.bytes_copied);
    };
    try {
      make();
    } catch (const Error& error) {
      if (error.failure() != Failure::kNoRoom) throw;
      // A draft makes its own room, but here there is none even for its folder.
      const Reservation room(
          context_, destination_, room_for(context_, destination_, source_, spec_),
          [] { return std::uint64_t{0}; }, totals_.deleted);
      make();
    }
    draft_->prepare(totals_.deleted);
  }

  void note_resumed_work() {
    std::uint64_t done = 0;
    std::uint64_t total = 0;
    for (const Entry* entry : spec_.wanted) {
      if (!entry->is_file()) continue;
      total += entry->size();
      for (std::uint64_t i = 0; i < piece_count(entry->size()); ++i) {
        if (draft_->writer().has_piece(*entry, i)) done += piece_size(entry->size(), i);
      }
    }
    context_.reporter.note_resumed(done, total);
  }

  // After each round a new draft takes over, just as after a kill. That collects the tasks'
  // journals, and cuts off any task that may still be alive.
  void let_node_tasks_work() {
    for (int rounds = 0; rounds < kMaxTaskRounds; ++rounds) {
      const TaskRound round = options_.node_tasks(source_, *draft_, destination_);
      if (round.writers == 0) return;
      totals_.bytes_copied += round.bytes_written;
      totals_.bytes_read_by_tasks += round.bytes_written;
      if (round.bytes_written > 0) totals_.nodes = std::max(totals_.nodes, round.writers);
      if (draft_->was_taken())
        throw Error(Failure::kIo, "another process has taken over this copy",
                    "run the command again");
      draft_->keep();
      start_draft();
      if (!round.lost_a_writer) return;
    }
  }

  ItemRecord record_of(const std::string& name, const Contents& contents) const {
    const Amount size{contents.stored_bytes(), contents.files()};
    return {store_.location(name),
            (goal_.form.is_bundled ? source_.plain().contents() : contents).id(),
            goal_.kind,
            size,
            draft_->id(),
            goal_.form,
            path_key(source_.spec().location())};
  }

  // The records lie in the tier's own project, which may be full though the destination's is not.
  bool reserve(const ItemRecord& record) const {
    try {
      return store_.records_.reserve(record);
    } catch (const Error& error) {
      if (error.failure() != Failure::kNoRoom || !destination_.has_own_project()) throw;
      context_.reporter.warn("could not add " + record.path +
                             " to its tier's list of copies: " + error.what());
      const std::optional<PublishedContent> earlier = store_.published_as(name_of(record.path));
      return !earlier || (earlier->id == record.id && earlier->form == record.form);
    }
  }

  void record_copy(const Contents& contents) const {
    // Nothing looks after a node's temporary folder, so records there would only pile up.
    const Tier* tier = context_.tier_of(store_.folder_);
    if (tier == nullptr || tier->is_per_node()) return;
    context_.update_records("record " + path(),
                            [&] { store_.records_.reserve(record_of(goal_.name, contents)); });
  }

  // Without a lease, another pull could evict the new item at once.
  void remember_and_lease(const ItemRecord& record) const {
    remember_publication(context_, record.path, record.id, *header_);
    if (goal_.kind == ItemKind::kPull) lease(context_, record.path);
  }

  // Makes an item again of what the purge has left of one, if the remains are known to have had the
  // draft's content. Only the missing files are moved in, and the manifest comes last.
  bool restore_manifest(const ItemRecord& record) {
    const std::string& path = record.path;
    const std::optional<FileStatus> status = context_.disk.status_of(path);
    if (!goal_.form.is_plain() || !status || status->type != FileType::kFolder ||
        !context_.is_mine(*status) || !has_lost_manifest(context_, path))
      return false;
    Listing left(context_, path);
    const auto compare_left = [&] {
      Differences now = compare(source_.contents(), left.contents());
      now.set_aside_additions(source_.contents());
      return now;
    };
    const Differences by_size = compare_left();
    // The caller has checked that a reserved name is reserved for this content.
    const bool is_known = name_of(path) != goal_.name || store_.published_as(goal_.name);
    if (by_size.is_edited() || (!is_known && !by_size.missing.empty())) return false;
    left.hash(by_size.unread, {.from_storage = true, .while_equal_to = &source_.contents()});
    const Differences state = compare_left();
    if (state.is_edited() || !state.unread.empty() || !store_.records_.reserve(record))
      return false;

    remember_and_lease(record);
    const Folder top = open_resolved(context_.disk, path);
    const Folder own = make_folder(top, kStateFolder, {status->mode, status->group});
    patch(context_, *draft_, path,
          [&](const Entry& entry) { return left.contents().find(entry.path) == nullptr; });
    const Folder drafted = draft_->item().open_folder(kStateFolder);
    for (const char* file : {kStampsFile, kManifestFile}) drafted.rename(file, own, file);
    own.sync();
    Item item = Item::open(context_, path);
    item.remember_stored(left.contents());
    if (!item.inspect(goal_.verify ? Reading::kEverything : Reading::kAsNeeded).identical())
      throw ChangedError(path);
    item.sync_name();
    return true;
  }

  LocalStore& store_;
  Context& context_;
  Destination& destination_;
  Source& source_;
  const Goal& goal_;
  const DraftSpec& spec_;
  const TransferOptions& options_;
  const bool holds_claim_;
  TransferTotals& totals_;
  std::optional<Draft> draft_;
  std::optional<ManifestHeader> header_;  // Set once the manifest of a version is written.
};

std::unique_ptr<StoreDraft> LocalStore::make_draft(const Plan& plan, const TransferOptions& options,
                                                   bool holds_claim, TransferTotals& totals) {
  return std::make_unique<LocalDraft>(*this, plan, options, holds_claim, totals);
}

}  // namespace stage
