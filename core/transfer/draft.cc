#include "core/transfer/draft.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "core/items/originals.h"
#include "core/tiers/create.h"
#include "core/tiers/fitness.h"
#include "core/transfer/bundler.h"
#include "core/transfer/synced_work.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/acl.h"
#include "io/fs/stripes.h"
#include "policies/striping.h"

namespace stage {
namespace {

// Below this count, an fsync for each entry costs less than waiting for whatever else is dirty on
// the disk.
constexpr std::size_t kEntriesWorthAWholeSync = 256;

Digest key_of(const Source& source, const DraftSpec& spec) {
  Xxh128 key;
  key.add_digest(source.state());
  for (const Entry* entry : spec.wanted) key.add_text(entry->path);
  for (const Form form : spec.forms) key.add_text(to_string(form.packing));
  if (!spec.mends.empty()) key.add_text(spec.mends);  // Some pieces may come from that item.
  return key.digest();
}

// A piece that has another digest than the source is known to have must be read again.
bool agree_with(std::span<const SyncedPiece> pieces, std::span<const Digest> known) {
  return std::ranges::all_of(pieces, [&](const SyncedPiece& piece) {
    return known[piece.number] == kUnhashed || known[piece.number] == piece.digest;
  });
}

// Python trusts a compiled file only while its source has the mtime that it records. Where a purge
// may go by that time, a new copy must not look old.
bool keeps_mtime(const Entry& file, const Tier* tier) {
  return file.path.ends_with(".py") && file.stamp.mtime_ns > 0 && tier != nullptr &&
         !tier->purge_after;
}

}  // namespace

Draft::Draft(Context& context, Destination& destination, Source& source, DraftSpec spec,
             bool holds_claim, std::uint64_t& bytes_written)
    : context_(context),
      destination_(destination),
      source_(source),
      spec_(std::move(spec)),
      holds_claim_(holds_claim),
      bytes_written_(bytes_written),
      access_(context, destination, source, spec_),
      stripe_layout_(destination.stripe_layout()),
      tier_(context.tier_of(destination.path())),
      folder_(context, destination.drafts(), slot_of(context, destination, spec_),
              key_of(source, spec_)),
      journal_(folder_.folder(), Journal::kName, [this] { folder_.sync_name(); }),
      item_(make_item_folder()),
      writer_(
          context, source.listing(), item_, journal_,
          [this](const Entry& file) { return placement_of(file); },
          spec_.wanted.size() > kEntriesWorthAWholeSync, bytes_written) {}

Draft::~Draft() = default;

// Nothing in a draft inherits an ACL. Folders get their ACLs only when they are full, since setting
// an ACL clears the setgid bit of a folder whose group the user is not in.
Folder Draft::make_item_folder() {
  const Folder& draft = folder_.folder();
  const AccessRule& rule = spec_.rule;
  give_access(draft, {rule.setgid ? kSetgid | 0700 : 0700, rule.group});
  if (!draft.attribute(kDefaultAcl).empty()) draft.set_attribute(kDefaultAcl, "");
  // The files are to be striped as if they had been made in their destination.
  const std::string layout = stripe_layout_.value_or("");
  if (layout != draft.attribute(kStripeLayout))
    context_.update_records("give the copy the stripe layout of " + destination_.path(),
                            [&] { draft.set_attribute(kStripeLayout, layout); });
  return make_folder(draft, DraftFolder::kItem, without_acl(access_.of_top()));
}

std::optional<Placement> Draft::placement_of(const Entry& file) const {
  if (!spec_.wants(file)) return std::nullopt;
  return Placement{.form = spec_.form_of(file),
                   .permissions = access_.of(file),
                   .first_number = file.first_piece,
                   .stripes = stripe_layout_ ? 1 : stripes_for(file.size()),
                   .keeps_mtime = keeps_mtime(file, tier_)};
}

void Draft::prepare(Steps& deleted) {
  const std::vector<DraftFolder::Taken> earlier = folder_.take_others(holds_claim_);
  holds_others_work_ = !earlier.empty();
  if (!earlier.empty()) make_folders();
  for (const DraftFolder::Taken& draft : earlier) resume_from(draft);
  folder_.clear_taken();
  holds_others_work_ = false;

  RoomRequest room = room_for(context_, destination_, source_, spec_);
  room.draft = id();
  room.bytes_resumed += writer_.room_taken();
  reservation_.emplace(
      context_, destination_, room, [this] { return writer_.room_taken(); }, deleted);
  if (earlier.empty()) make_folders();
  for_each_index(context_.scheduler, spec_.wanted.size(), context_.depth(), [&](std::size_t i) {
    const Entry& entry = *spec_.wanted[i];
    if (entry.type != FileType::kLink) return;
    require_of_file_system(destination_.path(), "hold the symbolic link " + entry.path, [&] {
      writer_.tree().folder_holding(entry.path)->make_link(name_of(entry.path), entry.target);
    });
  });
}

void Draft::make_folders() {
  std::map<std::ptrdiff_t, std::vector<const Entry*>> by_depth;
  for (const Entry* entry : spec_.wanted) {
    if (entry->type == FileType::kFolder)
      by_depth[std::ranges::count(entry->path, '/')].push_back(entry);
  }
  for (const auto& level : by_depth) {
    TaskGroup group(context_.scheduler, context_.depth());
    for (const Entry* entry : level.second) {
      group.spawn([this, entry] {
        make_folder(*writer_.tree().folder_holding(entry->path), name_of(entry->path),
                    without_acl(access_.of(*entry)));
      });
    }
    group.join();
  }
}

// Files move into our own new folders, so no descriptor of the earlier writer's leads into them.
// Our journal lists the files before they move, so after a kill each is vouched for wherever it
// lies. A file that then cannot be moved must fail the command, because the journal would also
// vouch for a new file of that name.
void Draft::resume_from(const DraftFolder::Taken& earlier) {
  const SyncedWork work(earlier);
  Tree from(earlier.item, Links::kKeep);
  std::vector<const Entry*> resumed;
  const auto resume = [&](const Entry& file, const std::vector<SyncedPiece>& pieces) {
    const std::optional<FileStatus> status =
        from.folder_holding(file.path)->status_of(name_of(stored_path(file)));
    if (!status || status->type != FileType::kFile ||
        !can_hold(status->stamp.size, file, spec_.form_of(file).packing, pieces))
      return;
    writer_.take_over(file, pieces, status->allocated_bytes);
    resumed.push_back(&file);
  };
  TaskGroup group(context_.scheduler, context_.depth());
  for (const Entry* file : spec_.wanted) {
    std::vector<SyncedPiece> pieces = work.pieces_of(*file, spec_.form_of(*file).packing);
    if (pieces.empty() || writer_.is_begun(*file) ||
        !agree_with(pieces, source_.contents().pieces()))
      continue;
    group.spawn([&resume, file, pieces = std::move(pieces)] {
      try {
        resume(*file, pieces);
      } catch (const Error& error) {  // A power cut or the purge took its folder.
        if (error.failure() != Failure::kNotFound) throw;
      }
    });
  }
  group.join();
  writer_.save_progress();
  for_each_index(context_.scheduler, resumed.size(), context_.depth(), [&](std::size_t i) {
    const std::string& path = resumed[i]->path;
    const std::string name = name_of(stored_path(*resumed[i]));
    from.folder_holding(path)->rename(name, *writer_.tree().folder_holding(path), name);
  });
}

void Draft::adopt(const Entry& file, const Folder& holder, std::uint64_t inode) {
  const std::string held = name_of(file.stored_path());
  const std::string name = name_of(stored_path(file));
  const std::shared_ptr<const Folder> folder = writer_.tree().folder_holding(file.path);
  holder.rename(held, *folder, name);
  if (folder->open_entry(name).status().stamp.inode != inode)
    throw ChangedError(holder.path_of(held));
  std::vector<SyncedPiece> pieces;
  for (const Digest& digest : source_.contents().pieces_of(file))
    pieces.push_back({file.first_piece + pieces.size(), digest});
  if (spec_.form_of(file).is_packed()) {
    const PackedIndex index =
        PackedIndex::read(folder->open_to_read(name), {file.form.packing, file.size()});
    for (std::size_t i = 0; i < pieces.size(); ++i) pieces[i].frame = index.rows()[i].frame;
  }
  writer_.take_over(file, pieces, file.stamp.size);
  bytes_written_ += file.size();
}

const Folder& Draft::open_to_other_writers() {
  folder_.sync_name();
  holds_others_work_ = true;
  return folder_.folder();
}

std::string Draft::stored_path(const Entry& entry) const {
  return stage::stored_path(entry.path, spec_.form_of(entry));
}

const Contents& Draft::contents() {
  const Contents& source = source_.contents();
  if (spec_.forms.empty() && source.packing() == Packing::kPlain &&
      spec_.wanted.size() == source.entries().size())
    return source;
  if (contents_) return *contents_;
  Contents contents;
  for (const Entry* wanted : spec_.wanted) {
    Entry entry = *wanted;
    entry.form = spec_.form_of(entry);
    entry.original_size = wanted->size();
    entry.stamp.size = entry.form.is_packed() ? writer_.packed_size(*wanted) : wanted->size();
    contents.append(std::move(entry), source.pieces_of(*wanted));
  }
  return contents_.emplace(std::move(contents));
}

void Draft::sync() {
  for_each_index(context_.scheduler, spec_.wanted.size(), context_.depth(), [&](std::size_t i) {
    const Entry& entry = *spec_.wanted[i];
    if (entry.type != FileType::kFolder) return;
    const Permissions permissions = access_.of(entry);
    if (permissions.named.empty() && !access_.default_acl()) return;
    const std::shared_ptr<const Folder> folder = writer_.tree().folder(entry.path);
    give_access(*folder, permissions);
    if (const auto& acl = access_.default_acl()) set_default_acl(*folder, *acl);
  });
  writer_.sync(spec_.wanted);
  if (source_.bundler() != nullptr) source_.bundler()->collect_digests(item_, contents());
}

void Draft::verify() {
  Listing copy(context_, item_.open_folder("."), Links::kKeep, list_folder(context_, item_));
  Originals(contents()).reveal(copy.contents());
  copy.hash(compare(source_.contents(), copy.contents()).unread, {.from_storage = true});
  for (const Entry* entry : spec_.wanted) {
    const Entry* copied = copy.contents().find(entry->path);
    if (copied == nullptr || !std::ranges::equal(source_.contents().pieces_of(*entry),
                                                 copy.contents().pieces_of(*copied))) {
      throw Error(Failure::kDamaged,
                  "the copy of " + entry->path + " in " + destination_.path() +
                      " differs from the source when read back",
                  "run the command again; if it keeps failing, tell the site's support");
    }
  }
}

void Draft::write_manifest(const ManifestHeader& header) {
  const Contents& content = (header.form.is_bundled ? source_.plain() : source_).contents();
  const Stamps stamps{.source = sightings_of(content), .stored = writer_.take_sightings()};
  const Permissions of_folder = access_.of_manifest_folder(access_.of_top());
  const Permissions of_files = read_only_in(of_folder);
  const Folder state = make_folder(item_, kStateFolder, without_acl(of_folder));

  TaskGroup writes(context_.scheduler, 2);
  writes.spawn([&] {
    write_new_file(state, kManifestFile, of_files, [&](const File& file) {
      stage::write_manifest(file, header, contents(), content);
    });
  });
  writes.spawn([&] {
    write_new_file(state, kStampsFile, of_files, [&](const File& file) { stamps.write(file); });
  });
  writes.join();
  give_access(state, of_folder);
  give_access(item_, access_.of_finished_top());
  if (const auto& acl = access_.default_acl()) set_default_acl(item_, *acl);
  state.sync();
  item_.sync();
}

bool Draft::publish(const Folder& parent, const std::string& name, bool over_empty_folder) {
  writer_.wait_out_tick();  // So that an edit right after the rename changes the file's stamp.
  if (over_empty_folder) {
    // The empty folder's owner may have restricted it on purpose, so the copy gets no wider access.
    if (const auto empty = parent.status_of(name); empty && !spec_.rule.shared) {
      give_access(item_, within(granted_by(parent, name, *empty), access_.of_top()));
      item_.sync();
    }
    try {
      folder_.folder().rename(DraftFolder::kItem, parent, name);
    } catch (const Error& error) {
      if (error.code() != ENOTEMPTY && error.code() != EEXIST) throw;
      return false;
    }
  } else if (!folder_.folder().rename_if_free(DraftFolder::kItem, parent, name)) {
    return false;
  }
  parent.sync();
  return true;
}

void Draft::move_out(const Entry& entry, const Folder& parent, const std::string& name) {
  writer_.tree().folder_holding(entry.path)->rename(name_of(stored_path(entry)), parent, name);
}

void Draft::keep() {
  if (!journal_.has_pieces() && !holds_others_work_) return;
  folder_.keep();
  if (reservation_) reservation_->keep();
}

}  // namespace stage
