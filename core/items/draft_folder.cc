#include "core/items/draft_folder.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "core/tiers/state.h"
#include "io/base/error.h"
#include "io/fs/tree.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

// A draft is named kDraftPrefix + SLOT.KEY.UNIQUE.WRITER. Drafts that it takes over are moved into
// this subfolder.
constexpr const char* kTakenFolder = "taken";
constexpr const char* kTakenItem = "taken-item";

Folder make_private_folder(const Folder& parent, const std::string& name) {
  parent.make_folder(name, 0700);
  return parent.open_folder(name);
}

Folder make_draft(const Folder& drafts, const std::string& name) {
  Folder folder = make_private_folder(drafts, name);
  // Someone may have put another folder under the name between the two calls.
  if (!folder.names().empty()) throw ChangedError(folder.path());
  return folder;
}

// Empties `folder` through its descriptor, so that a folder which takes its name meanwhile is safe.
void remove_opened(Context& context, const Folder& parent, const std::string& name,
                   const Folder& folder) {
  for (const std::string& inner : folder.names()) remove_entry(folder, inner, context.depth());
  parent.remove_empty_folder(name);
}

bool belongs_in_a_draft(const std::string& name) {
  // NFS renames a file that is removed while it is open.
  constexpr std::array<std::string_view, 6> kPrefixes{"journal.",   "order.",     "list-",
                                                      kDraftPrefix, kClaimPrefix, ".nfs"};
  constexpr std::array<std::string_view, 5> kNames{DraftFolder::kItem, kTakenItem, kTakenFolder,
                                                   "journal", "tree"};
  return std::ranges::count(kNames, name) > 0 ||
         std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

}  // namespace

bool is_own_draft(Context& context, const Folder& folder) {
  const FileStatus status = folder.status();
  if (!context.is_mine(status)) return false;
  const Tier* tier = context.tier_of(folder.path());
  const bool is_common = tier != nullptr && tier->shared && (status.mode & 022) != 0;
  return !is_common && std::ranges::all_of(folder.names(), belongs_in_a_draft);
}

bool remove_own_draft(Context& context, const Folder& parent, const std::string& name) {
  const std::optional<Folder> draft = parent.find_folder(name);
  if (!draft || !is_own_draft(context, *draft)) return false;
  remove_opened(context, parent, name, *draft);
  return true;
}

bool rename_if_there(const Folder& from, const std::string& name, const Folder& to,
                     const std::string& new_name) {
  try {
    from.rename(name, to, new_name);
    return true;
  } catch (const Error& error) {
    if (error.code() != ENOENT) throw;
    return false;
  }
}

bool has_writer_ended(const std::string& name) {
  const std::string writer = name.substr(name.rfind('.') + 1);
  return writer == kNoWriter || is_proved_dead(writer);
}

std::string without_writer(const std::string& name) {
  return name.substr(0, name.rfind('.') + 1).append(kNoWriter);
}

DraftFolder::DraftFolder(Context& context, const Folder& drafts, const Digest& slot,
                         const Digest& key)
    : context_(context),
      drafts_(drafts),
      slot_prefix_(std::string(kDraftPrefix) + slot.hex() + "."),
      key_prefix_(slot_prefix_ + key.hex() + "."),
      id_(unique_suffix()),
      name_(key_prefix_ + id_ + "." + process_token()),
      folder_(make_draft(drafts, name_)) {}

DraftFolder::~DraftFolder() {
  try {
    if (keep_) {
      rename_if_there(drafts_, name_, drafts_, without_writer(name_));
    } else if (const std::optional<Folder> named = drafts_.find_folder(name_);
               named && named->status().stamp.inode == folder_.status().stamp.inode) {
      remove_opened(context_, drafts_, name_, *named);
    }
  } catch (const std::exception& error) {
    context_.reporter.warn(std::string("could not remove an unfinished copy: ") + error.what());
  }
}

std::vector<DraftFolder::Taken> DraftFolder::take_others(bool even_if_running) {
  std::vector<Taken> taken;
  take_from(drafts_, even_if_running, taken);
  return taken;
}

void DraftFolder::take_from(const Folder& parent, bool even_if_running, std::vector<Taken>& taken) {
  for (const std::string& name : parent.names()) {
    if (!name.starts_with(slot_prefix_) || name == name_) continue;
    const bool has_ended = has_writer_ended(name);
    const std::optional<FileStatus> status = parent.status_of(name);
    if (!status || status->type != FileType::kFolder || !context_.is_mine(*status)) continue;
    if (!has_ended && !even_if_running) continue;
    if (const auto seen = parent.find_folder(name); !seen || !is_own_draft(context_, *seen))
      continue;

    const Folder taken_folder = make_private_folder(folder_, kTakenFolder);
    if (!rename_if_there(parent, name, taken_folder, name)) continue;
    Folder draft = taken_folder.open_folder(name);
    if (!is_own_draft(context_, draft)) {  // The folder was swapped after the first check.
      taken_folder.rename(name, parent, name);
      continue;
    }
    block_publishing(draft);
    if (!name.starts_with(key_prefix_)) continue;
    std::optional<Folder> item = draft.find_folder(kTakenItem);
    if (!item) continue;  // It has been published.
    // Its writer may have been killed while taking over from others.
    const std::optional<Folder> nested = draft.find_folder(kTakenFolder);
    taken.push_back({std::move(draft), std::move(*item), has_ended});
    if (nested) take_from(*nested, true, taken);
  }
}

bool DraftFolder::block_publishing(const Folder& draft) {
  return rename_if_there(draft, kItem, draft, kTakenItem);
}

void DraftFolder::clear_taken() const {
  // This can fail while an old writer is still adding files. The destructor then removes the rest.
  try {
    remove_tree(folder_, kTakenFolder, context_.depth());
  } catch (const Error& error) {
    context_.reporter.detail(error.what());
  }
}

bool DraftFolder::was_taken() const { return !drafts_.status_of(name_); }

void DraftFolder::sync_name() const {
  folder_.sync();
  drafts_.sync();
}

}  // namespace stage
