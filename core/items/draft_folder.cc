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

// Names are PREFIX SLOT.KEY.UNIQUE.WRITER.
constexpr const char* kTakenFolder = "taken";
constexpr const char* kTakenItem = "taken-item";

Folder make_private_folder(const Folder& parent, const std::string& name) {
  parent.make_folder(name, 0700);
  return parent.open_folder(name);
}

Folder make_draft(const Folder& drafts, const std::string& name) {
  Folder folder = make_private_folder(drafts, name);
  if (!folder.names().empty()) throw ChangedError(folder.path());  // Another has taken its name.
  return folder;
}

// Empties `folder` by its descriptor, so that nothing which is given its name meanwhile is lost.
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
    context_.reporter.warn(std::string("could not clear away a draft: ") + error.what());
  }
}

std::vector<DraftFolder::Taken> DraftFolder::take_others(bool also_from_the_living) {
  std::vector<Taken> taken;
  take_from(drafts_, also_from_the_living, taken);
  return taken;
}

void DraftFolder::take_from(const Folder& parent, bool also_from_the_living,
                            std::vector<Taken>& taken) {
  for (const std::string& name : parent.names()) {
    if (!name.starts_with(slot_prefix_) || name == name_) continue;
    const bool has_ended = has_writer_ended(name);
    const std::optional<FileStatus> status = parent.status_of(name);
    if (!status || status->type != FileType::kFolder || !context_.is_mine(*status)) continue;
    if (!has_ended && !also_from_the_living) continue;
    if (const auto seen = parent.find_folder(name); !seen || !is_own_draft(context_, *seen))
      continue;

    const Folder holding = make_private_folder(folder_, kTakenFolder);
    if (!rename_if_there(parent, name, holding, name)) continue;
    Folder draft = holding.open_folder(name);
    if (!is_own_draft(context_, draft)) {  // Swapped since we looked.
      holding.rename(name, parent, name);
      continue;
    }
    disarm(draft);
    if (!name.starts_with(key_prefix_)) continue;
    std::optional<Folder> item = draft.find_folder(kTakenItem);
    if (!item) continue;  // It has been published.
    // Its writer may have been killed while taking over from others.
    const std::optional<Folder> its_holding = draft.find_folder(kTakenFolder);
    taken.push_back({std::move(draft), std::move(*item), has_ended});
    if (its_holding) take_from(*its_holding, true, taken);
  }
}

bool DraftFolder::disarm(const Folder& draft) {
  return rename_if_there(draft, kItem, draft, kTakenItem);
}

void DraftFolder::clear_taken() const {
  // A writer that is still alive may add to it meanwhile. It goes with this folder at the latest.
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
