#include "core/commands/remove.h"

#include <cerrno>
#include <set>

#include <algorithm>
#include <deque>
#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/commands/project_names.h"
#include "core/commands/restore.h"
#include "core/holds/holds.h"
#include "core/items/item_records.h"
#include "core/items/purged_items.h"
#include "core/items/snapshot.h"
#include "core/items/version_name.h"
#include "core/layouts/layouts.h"
#include "core/locations/lookup.h"
#include "core/records/history.h"
#include "core/removal/remove.h"
#include "core/removal/trash.h"
#include "core/runs/tracked.h"
#include "core/space/copies.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

// Returns the path of `location` if it is a symbolic link. As with rm(1), a link stands for itself
// and never for its target.
std::optional<std::string> link_at(Context& context, std::string location) {
  while (location.size() > 1 && location.ends_with('/')) location.pop_back();
  const std::size_t mark =
      location.find('/') != std::string::npos ? location.rfind('/') : location.find(':');
  const std::size_t start = mark == std::string::npos ? 0 : mark + 1;
  const std::string name = location.substr(start);
  if (name.empty() || !is_tidy_relative(name)) return std::nullopt;
  const std::string path = join(locate_path(context, location.substr(0, start) + ".").path, name);
  const std::optional<FileStatus> status = context.disk.status_of(path);
  return status && status->type == FileType::kLink ? std::optional(path) : std::nullopt;
}

// Other commands take a bare name for its newest version. That is too much of a guess for deleting,
// so here a name with several versions is an error.
std::string path_of_name(Context& context, const std::string& location) {
  std::vector<std::string> present;
  std::vector<std::string> absent;
  for (const ItemRecord& record : recorded_items(context, name_without_version(location))) {
    const bool is_exact = name_of(record.path) == location;
    if (!is_exact && location != name_without_version(location)) continue;
    (context.disk.status_of(record.path) ? present : absent).push_back(record.path);
  }
  if (present.size() > 1)
    throw Error(Failure::kUsage, "'" + location + "' matches " + some_of(present),
                "give the path of the copy to remove")
        .with_detail("all matches: " + join_list(present));
  if (present.empty() && absent.size() == 1) return absent.front();
  try {
    const std::string path = look_up(context, location, Prefer::kItem).place.path;
    if (present.empty()) refuse_project_name(context, location, "remove");
    return present.empty() ? path : present.front();
  } catch (const Error& error) {
    const std::vector<Trashed> trashed = error.failure() == Failure::kNotFound
                                             ? find_trashed(context, location)
                                             : std::vector<Trashed>();
    if (trashed.empty()) throw;
    return trashed.front().origin;
  }
}

std::string path_to_remove(Context& context, const std::string& location) {
  if (find_tag(context, location)) refuse_project_name(context, location, "remove");
  if (std::optional<std::string> link = link_at(context, location)) return *link;
  if (!is_bare_name(location)) return locate_path(context, location).path;
  std::string path = path_of_name(context, location);
  refuse_name_in_current_folder(context, location, path);
  return path;
}

// Returns the items in `folder`, if that is where a run's copies are put. The folders of a tier's
// models never count, since an unset shell variable can leave their paths.
std::vector<std::string> copies_in_run_folder(Context& context, const std::string& folder) {
  std::vector<std::string> items;
  if (context.tier_of(folder) == nullptr || Item::find_usable(context, folder) ||
      is_tracked(context, folder))
    return items;
  const Records records(context, folder);
  if (!records.run_in(folder) &&
      parent_of(folder) != join(context.root_above(folder), kPromotedFolder))
    return items;
  for (const ItemRecord& record : records.items_below(folder)) {
    if (parent_of(record.path) == folder && context.disk.status_of(record.path))
      items.push_back(record.path);
  }
  return items;
}

// Plans the removal of one path. It must outlive its steps.
class PathRemoval {
 public:
  PathRemoval(Context& context, const RemoveRequest& request, std::string path, HoldIndex& holds,
              CopyIndex& copies)
      : context_(context),
        request_(request),
        path_(std::move(path)),
        holds_(holds),
        copies_(copies) {}

  Steps plan(History& history) {
    const Tier* tier = context_.tier_of(path_);
    if (tier == nullptr || context_.root_of(*tier) == path_)
      throw context_.disk.status_of(path_) ? not_ours() : Error::from_errno(ENOENT, "find", path_);
    history.perform(Trash(context_, path_).plan_recovery(path_));
    const std::vector<std::string> paths = members();
    return paths.empty() ? plan_for_absent() : Steps{plan(paths, *tier)};
  }

 private:
  Error not_ours() const {
    const auto is_below = [&](const ItemRecord& record) { return is_within(record.path, path_); };
    if (context_.tier_of(path_) != nullptr &&
        std::ranges::any_of(Records(context_, path_).items_below(path_), is_below))
      return {
          Failure::kUsage,
          path_ + " is a folder with staged copies in it, which stage rm does not remove at once",
          "name each copy to remove; list them with: stage ls " + shell_quote(path_)};
    return {
        Failure::kUsage,
        path_ + " is neither a staged copy nor in a tracked folder, so stage will not remove it",
        "check the path; stage removes only what it copied or what you track"};
  }

  // Returns the paths to remove. A checkpoint may consist of several files that are named by a
  // prefix.
  std::vector<std::string> members() const {
    const StorageView view(context_);
    const std::optional<FoundCheckpoint> save =
        Item::find_usable(context_, path_) ? std::nullopt
                                           : Layouts(view, context_.settings).find_save(path_);
    std::vector<std::string> paths;
    if (save && save->path() == path_) {
      for (const std::string& member : save->members) paths.push_back(join(save->folder, member));
    } else if (context_.disk.status_of(path_)) {
      paths.push_back(path_);
    }
    return paths;
  }

  Steps plan_for_absent() {
    Steps steps;
    const Records records(context_, path_);
    if (const auto record = records.item_at(path_);
        record ? record->owner == context_.caller.user.id
               : Publications(context_).at(path_).has_value()) {
      steps.push_back({.verb = "free",
                       .path = path_,
                       .reason = "the copy is gone, so its name can be used again",
                       .carry_out = [records, path = path_] { records.release(path, false); }});
    }
    const Trash trash(context_, path_);
    const std::vector<Trashed> entries = trash.entries();
    std::set<std::string> removals;  // The files of one removal share a writer, and go together.
    for (const Trashed& entry : entries) {
      if (entry.can_be_restored() && is_within(entry.origin, path_)) removals.insert(entry.writer);
    }
    for (const Trashed& entry : entries) {
      if (!request_.now || request_.spare || !entry.can_be_restored() ||
          !removals.contains(entry.writer))
        continue;
      steps.push_back(
          {.verb = "empty",
           .path = entry.origin,
           .bytes = trash.size_of(entry).bytes,
           .reason = "it was in the trash",
           .carry_out = [this, entry] { remove(context_, holds_, entry, UserCommand()); }});
    }
    if (!steps.empty()) return steps;
    // A command with several locations may have been cut short, and is then run again.
    if (!removals.empty() && request_.locations.size() > 1) {
      context_.reporter.note(path_ + " is in the trash already");
      return steps;
    }
    if (!removals.empty())
      throw Error(Failure::kNotFound, path_ + " is in the trash already",
                  "nothing needs doing; --now would delete it for good, with no way to restore it");
    throw Error::from_errno(ENOENT, "find", path_);
  }

  // Returns the item's id if stage published the path. An item that has lost its manifest counts
  // too, since its record and its state folder identify it.
  std::optional<Digest> published_id() const {
    const std::optional<ItemRecord> record = Records(context_, path_).item_at(path_);
    if (!record || !context_.disk.status_of(join(path_, kStateFolder))) return std::nullopt;
    const std::optional<Item> item = Item::find_usable(context_, path_);
    return !item || item->header().id == record->id ? std::optional(record->id) : std::nullopt;
  }

  void check_may_remove(const std::vector<std::string>& paths, bool is_item) const {
    const std::uint32_t owner = context_.disk.status_of(paths.front()).value_or(FileStatus{}).owner;
    const std::optional<ItemRecord> record =
        is_item ? Records(context_, path_).item_at(path_) : std::nullopt;
    const std::optional<Item> item = record ? find_evictable_item(context_, *record) : std::nullopt;
    const bool is_open = item && item->is_open_to_eviction();
    if (owner != context_.caller.user.id && !(is_open && request_.spare))
      throw Error(Failure::kDenied, "only its owner " + user_name(owner) + " can remove " + path_,
                  "ask " + user_name(owner) + " to remove it");
    for (const Tier& tier : context_.settings.tiers) {
      if (is_within(context_.root_of(tier), path_))
        throw Error(Failure::kUsage,
                    "cannot remove " + path_ + ", since the tier " + tier.name + " is inside it",
                    "name only the folders in it that you want removed");
    }
    // A teammate's loader may have written its cache into a pulled item that is open to the group.
    if (is_open ? !can_delete_all(context_, path_) : !usage_now(context_, paths).is_mine)
      throw Error(Failure::kDenied, "some files in " + path_ + " belong to another user",
                  "remove only your own files and folders in it");
    if (is_item) return;
    for (std::string above = parent_of(path_); context_.tier_of(above) != nullptr && above != "/";
         above = parent_of(above)) {
      const std::optional<Item> holder = Item::find_usable(context_, above);
      if (holder && holder->is_immutable())
        throw Error(Failure::kUsage,
                    path_ + " is part of the staged copy " + above +
                        ", which can only be removed as a whole",
                    "if you need none of that copy, run: stage rm " + shell_quote(above));
    }
    if (!is_tracked(context_, path_)) throw not_ours();
  }

  CopyProof proof_for(const std::vector<std::string>& paths) const {
    const std::optional<CopyProof> proof =
        paths.size() == 1 ? copies_.lasting_copy_of(path_, path_) : std::nullopt;
    if (proof) return *proof;
    throw Error(
        Failure::kUsage,
        path_ +
            " is not spare: stage knows of no other complete copy in a place that is not purged",
        "keep it, or have its owner move it to the trash by leaving out --spare")
        .about(path_);
  }

  Step plan(const std::vector<std::string>& paths, const Tier& tier) {
    // The inodes are noted first, because a teammate could rename other data of the caller's to the
    // path after it has been checked.
    const Removable what{
        .paths = paths, .inodes = inodes_of(context_, paths), .item = published_id()};
    check_may_remove(paths, what.item.has_value());
    const UserCommand command{
        .now = request_.now || request_.spare,
        .force = request_.force,
        .proof = request_.spare ? std::optional(proof_for(paths)) : std::nullopt};
    check_not_held(context_, holds_, what, command);
    for (const TagMove& tag : request_.force ? holds_.tags_on(path_) : std::vector<TagMove>())
      context_.reporter.warn("the tag " + tag.tag +
                             " will point to nothing; put it on another copy with stage tag");
    const auto carry_out = [this, what, command] {
      remove(context_, holds_, what, command);
      context_.update_records("unpin " + path_, [&] { unpin(context_, path_); });
    };
    const bool now = command.now || tier.keep_trash.count() == 0;
    const Usage usage = usage_now(context_, paths);
    const std::optional<Item> item = what.item ? Item::find_usable(context_, path_) : std::nullopt;
    const Time today = context_.caller.now();
    const Time end = end_in_trash(tier, today, usage.purge_clock);
    const std::string term = end < today + tier.keep_trash
                                 ? "until the purge takes it, which may be from " + date_of(end)
                                 : "for " + format_duration(tier.keep_trash);
    return {.verb = now ? "delete" : "trash",
            .path = path_,
            .bytes = usage.size.bytes,
            .reason = command.proof
                          ? context_.describe(command.proof->copy()) + " has the same files"
                      : now ? "for good"
                            : "stage restore brings it back " + term,
            .members = paths,
            .source = item ? item->header().provenance.source : "",
            .concerns_group = item && (!command.proof || item->is_open_to_eviction()),
            .carry_out = carry_out};
  }

  Context& context_;
  const RemoveRequest& request_;
  const std::string path_;
  HoldIndex& holds_;
  CopyIndex& copies_;
};

}  // namespace

Steps remove(Context& context, const RemoveRequest& request) {
  if (request.spare && request.force)
    throw Error(Failure::kUsage, "--spare and --force cannot be used together",
                "leave out --force");
  std::vector<std::string> named;
  named.reserve(request.locations.size());
  for (const std::string& location : request.locations)
    named.push_back(path_to_remove(context, location));
  context.tune_for(named);
  std::set<std::string> paths;
  std::set<std::string> run_folders;
  for (std::size_t i = 0; i < named.size(); ++i) {
    // For a single file, `pull` prints the file's path. That path stands for the whole item.
    const std::optional<Item> holder = Item::loaded_at(context, named[i]);
    const std::vector<std::string> copies = copies_in_run_folder(context, named[i]);
    paths.insert(copies.begin(), copies.end());
    if (copies.empty()) {
      paths.insert(holder && holder->is_mine() ? holder->path() : named[i]);
    } else if (request.now && request.locations[i].ends_with('/')) {
      throw Error(
          Failure::kUsage,
          quote(request.locations[i]) + " ends in a slash, as if a shell variable were unset",
          "check the path; leave out the slash only to delete all the run's copies for good");
    } else {
      run_folders.insert(named[i]);
    }
  }
  HoldIndex holds(context);
  CopyIndex copies(context);
  History history(context);
  for (const std::string& path : paths) copies.rule_out(path);
  std::deque<PathRemoval> removals;
  Steps steps;
  std::set<std::string>
      planned;  // A path may lie in another, or be a member of the same checkpoint.
  const auto is_planned = [&](std::string path) {
    while (path != "/" && !planned.contains(path)) path = parent_of(path);
    return path != "/";
  };
  for (const std::string& path : paths) {
    if (is_planned(path)) continue;
    Steps more = removals.emplace_back(context, request, path, holds, copies).plan(history);
    for (const Step& step : more) planned.insert(step.members.begin(), step.members.end());
    append(std::move(more), steps);
  }
  history.perform(steps);
  for (Step& step : steps) step.carry_out = nullptr;
  for (const std::string& folder : context.dry_run ? std::set<std::string>() : run_folders) {
    go_on_after(
        [&] {
          open_resolved(context.disk, parent_of(folder)).remove_empty_folder(name_of(folder));
        },
        [&](const Error&) {
          context.reporter.note("keeping the folder " + folder + ", which holds other files");
        });
  }
  return steps;
}

}  // namespace stage
