#include "core/runs/move.h"

#include <algorithm>

#include "core/items/stored_json.h"
#include "core/places/create.h"
#include "core/places/hub_cache.h"
#include "core/text.h"
#include "io/path.h"
#include "io/process_token.h"
#include "io/text_file.h"

namespace stage {
namespace {

// A slot in the trash is a folder with a note and what was moved. Its name says how far it got.
constexpr std::string_view kUnchecked = "moving-";
constexpr std::string_view kChecked = "moved-";
constexpr const char* kNoteFile = "origin.json";
constexpr const char* kContentFolder = "content";
constexpr std::size_t kMaxNoteBytes = std::size_t{64} << 10;

// Every name and stamp, with links as links, so that it means the same wherever the files lie.
Digest state_of(Context& context, const Folder& folder, const std::vector<std::string>& names) {
  Xxh128 state;
  for (const std::string& name : names) {
    const std::optional<FileStatus> status = folder.status_of(name);
    if (!status) throw ChangedError(folder.path_of(name));
    Stamp stamp = status->stamp;
    stamp.ctime_ns = 0;  // The rename changes that.
    state.add_number(status->type == FileType::kFolder ? stamp.inode
                                                       : sighting_of(name, stamp, {}));
    if (status->type != FileType::kFolder) continue;
    const Contents contents = list_folder(context, folder.open_folder(name));
    for (const Entry& entry : contents.entries()) {
      state.add_text(entry.target).add_number(sighting_of(entry.path, entry.stamp, {}));
    }
  }
  return state.digest();
}

// Empty if the slot was left before anything went into it.
std::string origin_of(const Folder& slot) {
  if (!slot.status_of(kContentFolder)) return {};
  const File note = slot.open_to_read(kNoteFile);
  const StoredJson json(read_whole(note, kMaxNoteBytes), note.path());
  json.expect_format("trash");
  return json.text("folder");
}

bool is_lasting(Context& context, const std::string& folder) {
  const Tier* tier = context.tier_of(folder);
  return tier != nullptr && tier->lasting;
}

}  // namespace

// Outside the tiers the trash lies beside the run, never in it.
State Mover::state() const {
  return {context_, context_.tier_of(run_) != nullptr ? run_ : parent_of(run_)};
}

void Mover::check_destinations(const std::vector<std::string>& folders) const {
  if (std::ranges::any_of(folders,
                          [&](const auto& folder) { return is_lasting(context_, folder); }))
    return;
  throw Error(Failure::kUsage,
              "--move needs a copy that lasts, and " + folders.front() +
                  " is not on a tier that is known to",
              "add --to with a lasting tier (see: stage config), or leave out --move");
}

void Mover::check_may_take(const std::string& path) const {
  for (const Tier& tier : context_.settings.tiers) {
    if (!is_within(context_.root_of(tier), path)) continue;
    throw Error(Failure::kUsage,
                "cannot move " + path + ": the tier " + tier.name + " would go with it",
                "leave out --move");
  }
  if (hub_repository_holding(path)) {
    throw Error(Failure::kUsage, "cannot move " + path + " out of its download cache",
                "leave out --move");
  }
  const std::optional<FileStatus> status = context_.disk.status_of(path);
  if (status && !context_.is_mine(*status)) {
    throw Error(Failure::kDenied,
                "only its owner " + user_name(status->owner) + " can move " + path,
                "leave out --move");
  }
}

void Mover::recover() const {
  const std::optional<Folder> trash =
      context_.dry_run ? std::nullopt : state().find(Section::kTrash);
  if (!trash) return;
  for (const std::string& slot : trash->names()) {
    if (slot.starts_with(kChecked)) empty(*trash, slot);
    if (!slot.starts_with(kUnchecked)) continue;
    const std::optional<Folder> folder = trash->find_folder(slot);
    const std::string origin = folder ? origin_of(*folder) : "";
    if (origin.empty() || !(is_within(origin, run_) || origin == parent_of(run_))) continue;
    // If its mover lives after all, this keeps it from deleting what we put back.
    const std::string ours = std::string(kUnchecked) + unique_suffix();
    trash->rename(slot, *trash, ours);
    put_back(*trash, ours);
  }
}

void Mover::take_away(const SourceSpec& spec, const std::string& folder,
                      const std::vector<std::string>& names,
                      const std::vector<Outcome>& copies) const {
  const Folder origin = context_.disk.open_folder(folder);
  const Digest before = state_of(context_, origin, names);
  check_copies_hold(spec, copies);

  const Folder trash = state().make(Section::kTrash);
  const std::string unique = unique_suffix();
  const std::string name = std::string(kUnchecked) + unique;
  const Permissions private_folder{0700, trash.status().group};
  const Folder slot = make_lasting_folder(context_, trash, name, private_folder);
  try {
    nlohmann::ordered_json note = new_stored_json("trash");
    note["folder"] = escape_name(folder);
    write_new_file(slot, kNoteFile, {0600, private_folder.group},
                   [&](const File& file) { file.write(0, note.dump() + "\n"); });
    const Folder content = make_lasting_folder(context_, slot, kContentFolder, private_folder);
    for (const std::string& member : names) origin.rename(member, content, member);
    content.sync();
    origin.sync();

    if (state_of(context_, content, names) != before) throw ChangedError(spec.path);
    for (const Outcome& copy : copies) {
      if (!Item::open(context_, copy.item).inspect(Reading::kAsNeeded).identical())
        throw ChangedError(copy.item);
    }
    trash.rename(name, trash, std::string(kChecked) + unique);
  } catch (const Error& error) {
    put_back(trash, name);
    throw Error(error.failure(),
                "promoted " + spec.path + " to " + copies.front().item +
                    ", but left it in place: " + error.what(),
                error.remedy());
  }
  empty(trash, std::string(kChecked) + unique);
}

// Links are followed here, from the source's own place.
void Mover::check_copies_hold(const SourceSpec& spec, const std::vector<Outcome>& copies) const {
  Source source(context_, spec);
  for (const Outcome& copy : copies) {
    source.check_apart_from(copy.item);
    Item item = Item::open(context_, copy.item);
    item.recall(source.contents());
    source.listing().hash(compare(item.contents(), source.contents()).unread, {});
    if (!compare(item.contents(), source.contents()).identical()) {
      throw Error(Failure::kDamaged,
                  spec.path + " has changed since it was copied to " + copy.item + ", so it stays",
                  "run the command again");
    }
  }
}

void Mover::put_back(const Folder& trash, const std::string& slot) const {
  const std::optional<Folder> folder = trash.find_folder(slot);
  if (!folder) return;
  if (const std::string path = origin_of(*folder); !path.empty()) {
    const Folder content = folder->open_folder(kContentFolder);
    const std::optional<Folder> origin = context_.disk.find_folder(path);
    for (const std::string& name : content.names()) {
      if (origin && content.rename_if_free(name, *origin, name)) continue;
      context_.reporter.warn("cannot put " + name + " back into " + path + "; it is in " +
                             content.path());
    }
    if (origin) origin->sync();
    if (!content.names().empty()) return;
  }
  empty(trash, slot);
}

void Mover::empty(const Folder& trash, const std::string& slot) const {
  context_.keep_books("empty " + trash.path_of(slot),
                      [&] { remove_tree(trash, slot, context_.depth()); });
}

}  // namespace stage
