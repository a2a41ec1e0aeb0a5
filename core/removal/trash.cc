#include "core/removal/trash.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <set>

#include "core/base/escape.h"
#include "core/base/whole_number.h"
#include "core/holds/ledger.h"
#include "core/items/item.h"
#include "core/items/item_records.h"
#include "core/records/rename_log.h"
#include "core/removal/trash_folders.h"
#include "core/tiers/create.h"
#include "core/tiers/storage_clock.h"
#include "io/base/path.h"
#include "io/fs/links.h"
#include "io/fs/tree.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

// A removal on another node that has not moved for this long is taken to have been killed. A wrong
// guess is safe: the remover finds its entry gone, and deletes nothing.
constexpr std::chrono::hours kLongestCheck{1};

constexpr std::size_t kTimeDigits = 16;
constexpr std::size_t kMarkDigits = 8;
constexpr const char* kIsTakenAway = "another process has just removed it";
constexpr const char* kRemoverWasKilled = "a command was killed while removing it";

// The end of a group id: a hash of the origin of the group's last entry. That entry keeps the kind
// kUnchecked until all others have their final names, so after a kill this mark links them to it.
std::string mark_of(const std::string& last) { return hash(last).hex().substr(0, kMarkDigits); }

// The id that entries which are removed together have in their WRITER field once they are checked.
// It begins with the time in nanoseconds, since the SECONDS field cannot tell two quick removals
// apart. The number of files follows, if they were counted, and then mark_of().
std::string group_id(Time now, const std::string& last, std::uint64_t files = 0) {
  return fmt::format("{:0{}x}{}{}", now.time_since_epoch().count(), kTimeDigits,
                     files > 0 ? fmt::format("{:x}", files) : "", mark_of(last));
}

// Returns 0 if `text` is not a hex number.
std::uint64_t hex_number_in(std::string_view text) {
  return whole_number<std::uint64_t>(text, 16).value_or(0);
}

// Opens the parent of `path`. Throws StalePlanError if a folder on the way has been swapped for a
// link since the path was resolved.
std::optional<Folder> find_parent(const Context& context, const std::string& path) {
  try {
    return open_resolved(context.disk, parent_of(path));
  } catch (const Error& error) {
    if (error.code() == ENOTDIR) throw StalePlanError(path, "it has moved");
    if (error.code() != ENOENT) throw;
    return std::nullopt;
  }
}

}  // namespace

Time end_in_trash(const Tier& tier, Time removed, Time purge_clock) {
  const Time end = removed + tier.keep_trash;
  return tier.purge_after && purge_clock < end - *tier.purge_after ? purge_clock + *tier.purge_after
                                                                   : end;
}

std::vector<Trashed> Trash::entries() const {
  std::vector<Trashed> entries;
  for (const Folder& trash : trash_folders(context_, state_)) add_entries(trash, entries);
  std::ranges::move(common_entries(true), std::back_inserter(entries));
  std::ranges::sort(entries, {}, [](const Trashed& entry) {
    return std::tie(entry.time, entry.writer, entry.origin);
  });
  return entries;
}

std::vector<Trashed> Trash::entries_of_others() const { return common_entries(false); }

// Any member can put anything here. So only such items count as any member could delete anyway.
std::vector<Trashed> Trash::common_entries(bool are_own) const {
  std::vector<Trashed> entries;
  std::optional<Folder> trash;
  if (state_.is_shared())
    context_.best_effort([&] { trash = state_.find(StateSection::kCommonTrash); });
  for (const std::string& name : names_in(trash)) {
    context_.best_effort([&] {
      std::optional<Trashed> entry = read_trashed(*trash, name, root());
      // Only its owner can have given it the mode with which erase() marks it.
      const FileStatus status = trash->status_of(name).value_or(FileStatus{});
      if (entry && are_own && context_.is_mine(status) && status.mode == kModeOfTheDeleted)
        return entries.push_back(std::move(*entry));
      if (entry && entry->fate == TrashState::kRemoved && context_.is_mine(status) == are_own &&
          is_open_pull(*entry))
        entries.push_back(std::move(*entry));
    });
  }
  return entries;
}

// Whether any member may evict the entry, and it would go back to where such items belong.
bool Trash::is_open_pull(const Trashed& entry) const {
  const std::optional<Item> item = parent_of(entry.origin) == join(root(), kPulledFolder)
                                       ? Item::find_usable(context_, entry.path)
                                       : std::nullopt;
  return item && item->is_open_to_eviction();
}

// An entry that is being deleted may have lost its manifest already.
bool Trash::is_being_evicted(const Trashed& entry, const FileStatus& status) const {
  if (entry.fate != TrashState::kDeleted) return !entry.can_be_restored() && is_open_pull(entry);
  return status.type == FileType::kFolder &&
         group_can_empty({status.mode, status.group}, status.group);
}

bool Trash::is_common(const Trashed& entry) const {
  return parent_of(parent_of(entry.path)) == join(root(), kStateFolder);
}

Folder Trash::folder_of(const Trashed& entry) const {
  Folder trash = open_resolved(context_.disk, parent_of(entry.path));
  if (!is_common(entry) && !context_.is_mine(trash.status()))
    throw StalePlanError(entry.path, "the trash has been replaced");
  return trash;
}

// If the entry cannot be moved to the common trash, it just stays in the user's own.
void Trash::leave_to_group(Trashed& entry) const {
  context_.best_effort([&] {
    if (!is_open_pull(entry)) return;
    const Folder own = folder_of(entry);
    const Folder common = state_.make(StateSection::kCommonTrash);
    sync_name_of(common);
    entry = rename(own, name_of(entry.path), common, entry, entry.fate).value_or(entry);
    common.sync();
    own.sync();
    forget_origin(own, entry.origin, root());
  });
}

void Trash::add_entries(const Folder& trash, std::vector<Trashed>& entries) const {
  std::optional<RenameLog> renames;
  for (const std::string& name : trash.names()) {
    std::optional<Trashed> entry = read_trashed(trash, name, root());
    if (!entry) continue;
    // Another user's data comes here only to be evicted. They must have put anything else here
    // themselves.
    const std::optional<FileStatus> status =
        state_.is_shared() ? trash.status_of(name) : std::nullopt;
    if (status && !context_.is_mine(*status) && !is_being_evicted(*entry, *status)) {
      context_.reporter.warn("leaving " + entry->path + " alone: it belongs to another user");
      continue;
    }
    if (entry->can_be_restored()) {
      // If its folder has been renamed since, the entry is restored to the new place.
      if (!renames) renames = RenameLog::read(context_);
      const auto removed =
          static_cast<std::int64_t>(hex_number_in(entry->writer.substr(0, kTimeDigits)));
      const std::string folder =
          renames->present_path(parent_of(entry->origin), time_from_ns(removed));
      if (context_.root_above(folder) == root())
        entry->origin = join(folder, name_of(entry->origin));
    }
    entries.push_back(std::move(*entry));
  }
}

Time Trash::now() const {
  const std::optional<Folder> trash = state_.find(StateSection::kTrash);
  return trash ? storage_time(context_, *trash) : context_.caller.now();
}

Usage Trash::usage_of(const Trashed& entry) const {
  try {
    return Snapshot(context_, entry.path).usage(entry.path);
  } catch (const Error& error) {
    if (error.failure() != Failure::kDenied) throw;
    return {};  // Its owner has closed a folder in it. empty() can still delete it.
  }
}

bool Trash::is_purged() const {
  const Tier* tier = context_.tier_of(root());
  return tier != nullptr && tier->purge_after;
}

std::string Trash::loss_of(const std::vector<Trashed>& together) const {
  std::string_view writer = together.front().writer;
  if (!is_purged() || writer.size() < kTimeDigits + kMarkDigits) return {};
  writer.remove_suffix(kMarkDigits);
  Usage left;
  for (const Trashed& entry : together) left += usage_of(entry);
  if (const std::uint64_t had = hex_number_in(writer.substr(kTimeDigits)); had > 0) {
    return left.size.files < had ? fmt::format("it has lost {} of its {}, probably to the purge",
                                               had - left.size.files, count_of(had, "file"))
                                 : "";
  }
  // Where the files were not counted, a folder that has changed since is all that shows it.
  const Time removed = time_from_ns(static_cast<std::int64_t>(hex_number_in(writer)));
  return left.last_change > removed ? "it has changed in the trash, probably by the purge" : "";
}

std::optional<Trashed> Trash::rename(const Folder& from, const std::string& name,
                                     const Folder& trash, Trashed entry, TrashState fate) const {
  entry.fate = fate;
  entry.time = storage_time(context_, trash);
  if (!entry.can_be_restored()) entry.writer = process_token();
  const std::string new_name = name_for(trash, entry, root());
  entry.path = trash.path_of(new_name);
  try {
    from.rename(name, trash, new_name);
  } catch (const Error& error) {
    if (trash.status_of(new_name) && !from.status_of(name))
      return entry;  // NFS can fail a rename that happened.
    if (error.code() == ENOENT) return std::nullopt;
    throw;
  }
  return entry;
}

void Trash::take(const std::vector<std::string>& paths, TrashState fate, const Check& check) const {
  // Several paths go together or not at all, so all must stay restorable until the last is checked.
  TrashState checked = fate;
  if (fate == TrashState::kDeleted)
    checked = paths.size() > 1 ? TrashState::kDiscarded : TrashState::kUnchecked;
  std::vector<Trashed> taken;
  try {
    taken = take_and_check(paths, TrashState::kUnchecked, checked, check);
  } catch (const Error& error) {
    if (error.failure() != Failure::kNoRoom || checked == TrashState::kUnchecked) throw;
    // A full XFS may have room for one rename but not for a second, so use the final name at once.
    // After a crash the data is then not put back by itself, but `restore` finds it.
    taken = take_and_check(paths, checked, checked, check);
  }
  if (fate == TrashState::kRemoved && is_counted()) leave_to_group(taken.front());
  if (fate != TrashState::kDeleted) return correct_size(counted_size_of(taken), {});
  taken.size() > 1 ? empty_together(taken) : erase(taken.front());
}

// Deletes a group of entries. Until the last is gone, an empty notice entry, whose origin is the
// group's id, tells a recovery to delete the rest. So no part of a checkpoint is left to be
// restored.
void Trash::empty_together(const std::vector<Trashed>& taken) const {
  const Folder trash = folder_of(taken.front());
  const std::string notice = name_for(trash,
                                      {.origin = join(root(), taken.front().writer),
                                       .fate = TrashState::kDeleted,
                                       .time = taken.back().time,
                                       .writer = process_token()},
                                      root());
  try {
    trash.make_folder(notice, 0700);
    trash.sync();
  } catch (const Error& error) {
    if (error.failure() != Failure::kNoRoom) throw;
  }
  for (const Trashed& entry : taken) erase(entry);
  trash.remove_empty_folder(notice);
}

std::vector<Trashed> Trash::take_and_check(const std::vector<std::string>& paths,
                                           TrashState unchecked, TrashState checked,
                                           const Check& check) const {
  const std::optional<Folder> first_parent = find_parent(context_, paths.front());
  if (!first_parent) throw StalePlanError(paths.front(), kIsTakenAway);
  const Folder trash = make_trash_folder(context_, state_, *first_parent);
  sync_name_of(trash);
  const bool is_at_risk = checked != TrashState::kUnchecked && is_purged();
  const std::string together = group_id(context_.caller.now(), paths.back(),
                                        is_at_risk ? usage_now(context_, paths).size.files : 0);
  std::vector<Trashed> taken;
  try {
    std::vector<std::string> now_at;
    for (const std::string& path : paths) {
      const std::optional<Folder> parent = find_parent(context_, path);
      const auto entry = parent ? rename(*parent, name_of(path), trash,
                                         {.origin = path, .writer = together}, unchecked)
                                : std::nullopt;
      if (!entry) throw StalePlanError(path, kIsTakenAway);
      taken.push_back(*entry);
      now_at.push_back(entry->path);
      trash.sync();
      parent->sync();
    }
    check(now_at);
    for (Trashed& entry : taken) {
      if (checked == unchecked) break;
      if (taken.size() > 1 && &entry == &taken.back()) trash.sync();  // See mark_of().
      const auto renamed = rename(trash, name_of(entry.path), trash,
                                  {.origin = entry.origin, .writer = together}, checked);
      if (!renamed) throw StalePlanError(entry.origin, "another command has put it back");
      entry = *renamed;
    }
    trash.sync();
  } catch (const Error&) {
    for (const Trashed& entry : taken) {
      try {
        move_back(entry);
      } catch (const Error& error) {
        if (error.code() != ENOENT)
          context_.reporter.warn(std::string(error.what()) +
                                 "; the data is still in the trash, at " + entry.path);
      }
    }
    throw;
  }
  return taken;
}

void Trash::put_back(const Trashed& entry) const {
  const Amount size = counted_size_of({entry});
  move_back(entry);
  correct_size({}, size);
}

void Trash::empty(const Trashed& entry) const {
  const Amount size = counted_size_of({entry});
  erase(entry);
  correct_size({}, size);
}

void Trash::move_back(const Trashed& entry) const {
  const Folder trash = folder_of(entry);
  const std::string folder = parent_of(entry.origin);
  if (resolve_path(context_.disk, folder).path != folder) {
    throw Error(Failure::kUsage,
                "cannot restore " + entry.origin + ": its folder has become a link",
                "move it yourself from " + entry.path);
  }
  const std::string start = nearest_folder(context_.disk, folder);
  Folder parent = open_resolved(context_.disk, start);
  for (const std::string& name : split_path(relative_to(folder, start))) {
    // The modes of the folders that have gone are unknown, so they are made again as private.
    parent = make_lasting_folder(
        context_, parent, name,
        {(parent.status().mode & kSetgid) | 0700, access_rule_in(context_, start).group});
  }
  if (!trash.rename_if_free(name_of(entry.path), parent, name_of(entry.origin))) {
    throw Error(
        Failure::kUsage, "cannot restore " + entry.origin + ": the path exists already",
        "rename what is at that path, then run: stage restore " + shell_quote(entry.origin));
  }
  parent.sync();
  trash.sync();
  forget_origin(trash, entry.origin, root());
}

void Trash::erase(const Trashed& entry) const {
  const Folder from = folder_of(entry);
  const Folder trash = is_common(entry) ? state_.make(StateSection::kTrash) : from.borrow();
  std::optional<Trashed> doomed = entry;
  try {
    // The origin is no longer needed, so a random one keeps the new name unique.
    doomed = rename(from, name_of(entry.path), trash, {.origin = join(root(), unique_suffix())},
                    TrashState::kDeleted);
    trash.sync();
    if (is_common(entry)) from.sync();
  } catch (const Error& error) {
    if (error.failure() != Failure::kNoRoom) throw;
    const Trashed& lying = doomed ? *doomed : entry;
    const Handle as_it_lies = folder_of(lying).open_entry(name_of(lying.path));
    const FileStatus status = as_it_lies.status();
    // Without the mark, a teammate could restore what is left after a kill.
    if (is_common(lying) && !context_.is_mine(status)) throw;
    if (status.type == FileType::kFolder && context_.is_mine(status))
      as_it_lies.set_mode(kModeOfTheDeleted);
  }
  if (!doomed) throw StalePlanError(entry.origin, "another command has taken it from the trash");
  remove_entry(is_common(*doomed) ? from : trash, name_of(doomed->path), context_.depth());
  if (entry.can_be_restored()) {
    context_.update_records("free the name " + entry.origin,
                            [&] { Records(context_, root()).forget_released(entry.origin); });
  }
  forget_origin(from, entry.origin, root());
}

Steps Trash::plan_recovery(const std::string& folder) const {
  Steps steps;
  const std::vector<Trashed> all = entries();
  std::map<std::string, Time> last_acts;  // By writer.
  for (const Trashed& entry : all) last_acts[entry.writer] = entry.time;
  std::set<std::string> undone;
  for (const Trashed& entry : all) {
    if (entry.can_be_restored() ||
        (entry.fate != TrashState::kDeleted && undone.contains(entry.writer)))
      continue;
    const bool has_ended = entry.writer == process_token() || is_proved_dead(entry.writer) ||
                           last_acts[entry.writer] < now() - kLongestCheck;
    if (!has_ended) continue;
    if (entry.fate == TrashState::kDeleted) {
      append(plan_to_finish(entry, all), steps);
    } else {
      undone.insert(entry.writer);
      Steps undo = plan_to_undo(entry.writer, all);
      const auto is_asked_for = [&](const Step& step) { return is_within(step.path, folder); };
      if (std::ranges::any_of(undo, is_asked_for)) append(std::move(undo), steps);
    }
  }
  return steps;
}

// `entry` goes last, since it may be the notice of empty_together().
Steps Trash::plan_to_finish(const Trashed& entry, const std::vector<Trashed>& all) const {
  Steps steps;
  const auto add = [&](const Trashed& part) {
    steps.push_back({.verb = "empty",
                     .path = part.path,
                     .bytes = size_of(part).bytes,
                     .reason = kRemoverWasKilled,
                     .carry_out = [*this, part] { empty(part); }});
  };
  const std::string together = name_of(entry.origin);
  for (const Trashed& part : all) {
    if (part.can_be_restored() && part.writer == together) add(part);
  }
  add(entry);
  return steps;
}

// Plans to undo the removal by the process `token`. Entries that it had finished checking go back
// first, so that after a kill here the unchecked ones still lead to the rest.
Steps Trash::plan_to_undo(const std::string& token, const std::vector<Trashed>& all) const {
  std::vector<Trashed> unchecked;
  std::map<std::string, Time> marks;
  std::set<std::string> finished;  // The ids of groups whose last entry has been checked.
  for (const Trashed& entry : all) {
    if (entry.writer.ends_with(mark_of(entry.origin))) finished.insert(entry.writer);
    if (entry.fate != TrashState::kUnchecked || entry.writer != token) continue;
    unchecked.push_back(entry);
    marks[mark_of(entry.origin)] = entry.time;
  }
  std::vector<Trashed> parts;
  std::ranges::copy_if(all, std::back_inserter(parts), [&](const Trashed& entry) {
    const auto mark = marks.find(
        entry.writer.substr(entry.writer.size() - std::min(kMarkDigits, entry.writer.size())));
    return entry.can_be_restored() && mark != marks.end() && entry.time >= mark->second &&
           !finished.contains(entry.writer);
  });
  parts.insert(parts.end(), unchecked.begin(), unchecked.end());
  const std::string together = group_id(context_.caller.now(), token);
  Steps steps;
  std::set<std::string> planned;
  for (const Trashed& part : parts) {
    if (!context_.disk.status_of(part.origin) && planned.insert(part.origin).second) {
      steps.push_back({.verb = "restore",
                       .path = part.origin,
                       .reason = kRemoverWasKilled,
                       .carry_out = [*this, part] { put_back(part); }});
    } else if (!part.can_be_restored()) {
      steps.push_back(
          {.verb = "trash",
           .path = part.origin,
           .reason = std::string(kRemoverWasKilled) + ", and its name has been used again",
           .carry_out = [*this, part, together] {
             const Folder trash = folder_of(part);
             rename(trash, name_of(part.path), trash, {.origin = part.origin, .writer = together},
                    TrashState::kDiscarded);
           }});
    }
  }
  return steps;
}

bool Trash::is_counted() const {
  const Tier* tier = context_.tier_of(root());
  return !context_.dry_run && state_.is_shared() && tier != nullptr;
}

Amount Trash::counted_size_of(const std::vector<Trashed>& entries) const {
  Amount size;
  for (const Trashed& entry : entries) {
    if (is_counted() && entry.can_be_restored() && !is_common(entry))
      context_.best_effort([&] { size += size_of(entry); });
  }
  return size;
}

void Trash::correct_size(Amount added, Amount removed) const {
  if (added == removed) return;
  context_.best_effort([&] {
    const UsageTable table(context_, root());
    std::optional<Amount> size = table.own_trash();
    if (!size) return publish_size();
    *size += added;
    table.set_own_trash(*size -= removed);
  });
}

void Trash::publish_size() const {
  if (!is_counted()) return;
  try {
    Amount size;
    for (const Trashed& entry : entries()) {
      if (!is_common(entry)) size += size_of(entry);
    }
    UsageTable(context_, root()).set_own_trash(size);
  } catch (const Error& error) {
    context_.reporter.detail(error.what());
  }
}

}  // namespace stage
