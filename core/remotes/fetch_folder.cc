#include "core/remotes/fetch_folder.h"

#include <algorithm>
#include <cerrno>
#include <deque>
#include <span>
#include <utility>
#include <vector>

#include "core/base/escape.h"
#include "core/items/listing.h"
#include "core/remotes/temp_folder.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

// An empty file with this prefix and a draft's id says that files were moved into that draft.
constexpr std::string_view kMovedToPrefix = "list-";
// The name under which the tree of that draft is taken back.
constexpr const char* kTakenBack = "tree";

Folder make_tree_folder(const Folder& parent) {
  parent.make_folder(DraftFolder::kItem, 0700);
  return parent.open_folder(DraftFolder::kItem);
}

// Returns the path in `tree` at which `link` ends, or the empty path for a loop.
std::string target_inside(Context& context, const std::string& tree, const Entry& link) {
  try {
    const std::string target = resolve_path(context.disk, tree, link.path).path;
    if (is_within(target, tree)) return relative_to(target, tree);
  } catch (const Error& error) {
    if (error.code() == ELOOP) return "";
    if (error.failure() != Failure::kDenied) throw;
  }
  throw Error(Failure::kUsage,
              "refusing to follow " + printable(join(tree, link.path)) + " to " +
                  printable(link.target) + ": the link leads out of the source folder",
              "leave it out with --exclude " + shell_quote(name_of(link.path)));
}

bool can_stand_in(Context& context, const std::string& copy, const Entry& file) {
  const std::optional<FileStatus> status = context.disk.status_of(copy);
  return status && status->type == FileType::kFile && status->stamp.size == file.size() &&
         Entry::from_status(copy, *status).is_executable() == file.is_executable();
}

void copy_bytes(Context& context, const File& from, File to) {
  std::vector<std::byte> buffer(
      std::clamp<std::uint64_t>(from.status().stamp.size, 1, kPieceBytes));
  for (std::uint64_t at = 0;;) {
    context.scheduler.check_stop();
    const std::size_t count = from.read(at, buffer);
    if (count == 0) break;
    to.write(at, std::span(buffer).first(count));
    at += count;
  }
  to.close();
}

}  // namespace

FetchFolder::FetchFolder(Context& context, Destination& area, const std::string& location,
                         const Digest& key, Contents stored)
    : context_(context),
      drafts_(open_resolved(context.disk, area.drafts().path())),
      stored_(std::move(stored)),
      folder_(context, drafts_, hash("fetch " + location), key),
      tree_(make_tree_folder(folder_.folder())) {}

std::vector<const Entry*> FetchFolder::lay_out(LocalCopies local_copies) {
  // All folders come first, so that nothing is ever written through a link.
  std::string made;
  std::vector<const Entry*> links;
  for (const Entry& entry : stored_.entries()) {
    const std::string folder = entry.type == FileType::kFolder ? entry.path : parent_of(entry.path);
    if (folder != std::exchange(made, folder)) make_private_folders(tree_, folder);
    if (entry.type == FileType::kLink) links.push_back(&entry);
  }
  for (const Entry* link : links) tree_.make_link(link->path, link->target);
  // The target of a link is always fetched. With a stand-in there, the link would lead out.
  for (const Entry* link : links) local_copies.erase(target_inside(context_, tree(), *link));
  std::vector<const Entry*> files;
  for (const Entry* file : files_in(stored_)) {
    const auto copy = local_copies.find(file->path);
    if (copy != local_copies.end() && can_stand_in(context_, copy->second, *file)) {
      tree_.make_link(file->path, copy->second);
      stand_ins_.insert(file->path);
    } else {
      files.push_back(file);
    }
  }
  return files;
}

Contents FetchFolder::resume(const std::vector<const Entry*>& files, bool holds_claim) {
  const std::vector<DraftFolder::Taken> taken = folder_.take_others(holds_claim);
  const auto take_files = [&](const Folder& tree, bool may_keep_inodes) {
    Tree from(tree, Links::kKeep);
    for_each_index(context_.scheduler, files.size(), may_keep_inodes ? context_.depth() : 2,
                   [&](std::size_t i) { take_file(from, *files[i], may_keep_inodes); });
  };
  for (const DraftFolder::Taken& earlier : taken) {
    // The transport of a writer that has only stalled may wake, and write to its open files.
    take_files(earlier.item, earlier.writer_has_ended);
    // A sync of the draft's files may have failed, and another sync would then succeed falsely.
    if (const std::optional<Folder> drafted = take_back_from_draft(earlier.draft))
      take_files(*drafted, false);
  }
  folder_.clear_taken();
  Contents present = taken.empty() ? Contents() : list_folder(context_, tree_);
  bytes_written_ = present.bytes();
  return present;
}

// A run that ended between move_files_into() and publishing has left the files in its draft.
// Renaming the draft's tree also keeps that run from publishing it.
std::optional<Folder> FetchFolder::take_back_from_draft(const Folder& earlier) const {
  for (const std::string& note : earlier.names()) {
    if (!note.starts_with(kMovedToPrefix)) continue;
    const std::string id = "." + note.substr(kMovedToPrefix.size()) + ".";
    for (const std::string& name : drafts_.names()) {
      const auto draft = name.find(id) != name.npos ? drafts_.find_folder(name) : std::nullopt;
      if (draft && is_own_draft(context_, *draft))
        rename_if_there(*draft, DraftFolder::kItem, earlier, kTakenBack);
    }
  }
  return earlier.find_folder(kTakenBack);
}

void FetchFolder::take_file(Tree& from, const Entry& file, bool may_keep_inode) {
  try {
    const std::shared_ptr<const Folder> holder = from.folder_holding(file.path);
    const std::string name = name_of(file.path);
    const std::optional<FileStatus> status = holder->status_of(name);
    if (!status || status->type != FileType::kFile || tree_.status_of(file.path)) return;
    if (may_keep_inode) return holder->rename(name, tree_, file.path);
    copy_bytes(context_, holder->open_to_read(name), tree_.create_file(file.path, 0600));
    holder->remove_file(name);
  } catch (const Error& error) {  // A power cut or the purge may have taken the file's folder.
    if (error.failure() != Failure::kNotFound) throw;
  }
}

void FetchFolder::reserve(Destination& area, RoomRequest request, Steps& deleted) {
  request.draft = folder_.id();
  request.bytes_resumed = bytes_written_;
  reservation_.emplace(context_, area, request, [this] { return bytes_written_; }, deleted);
}

void FetchFolder::finish() {
  const Contents found = list_folder(context_, tree_);
  Differences differences = compare(stored_, found);
  std::erase_if(differences.extra, [&](const std::string& path) {
    return found.find(path)->type == FileType::kFolder;
  });
  std::erase_if(differences.changed,
                [&](const std::string& path) { return stand_ins_.contains(path); });
  if (!differences.agree()) throw ChangedError(tree() + " (" + differences.describe() + ")");
  bytes_written_ = found.bytes();
  for (const Entry* file : files_in(found)) {
    const bool is_executable = stored_.find(file->path)->is_executable();
    if (is_executable != file->is_executable())
      tree_.open_entry(file->path).set_mode(is_executable ? 0700 : 0600);
  }
}

void FetchFolder::check_stand_ins(const Contents& listed) const {
  for (const std::string& path : stand_ins_) {
    if (listed.find(path) == nullptr) throw ChangedError(join(tree(), path));
  }
}

// The files are not synced first, although the draft's journal will list them. No later draft reads
// that journal, because a draft's key has the path of its source, and this path is unique.
void FetchFolder::move_files_into(Draft& draft, Source& source) {
  reservation_.reset();  // The draft has its own.
  std::vector<const Entry*> files;
  std::vector<std::string> paths;
  for (const Entry* file : draft.spec().wanted) {
    if (file->size() == 0 || source.listing().is_derived(*file) ||
        draft.spec().form_of(*file).packing != file->form.packing ||
        stand_ins_.contains(file->path) || draft.writer().is_begun(*file))
      continue;
    files.push_back(file);
    paths.push_back(file->path);
  }
  if (files.empty()) return;
  source.listing().hash(paths, {});
  source.give_up_files();
  folder_.folder().create_file(std::string(kMovedToPrefix) + draft.id(), 0600).close();
  is_spent_ = true;
  // This fails if another process has begun to take the files, so the listing was complete.
  if (!DraftFolder::block_publishing(folder_.folder())) throw ChangedError(tree());
  Tree folders(tree_, Links::kKeep);
  for_each_index(context_.scheduler, files.size(), context_.depth(), [&](std::size_t i) {
    draft.adopt(*files[i], *folders.folder_holding(files[i]->path), files[i]->stamp.inode);
  });
}

void FetchFolder::keep() {
  folder_.keep();
  if (reservation_) reservation_->keep();
}

}  // namespace stage
