#include "core/commands/share.h"

#include <algorithm>
#include <utility>

#include "core/base/escape.h"
#include "core/commands/project_names.h"
#include "core/items/item.h"
#include "core/locations/destination.h"
#include "core/locations/lookup.h"
#include "core/tiers/create.h"
#include "core/tiers/trust.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

std::uint32_t choose_group(Context& context, const std::string& path,
                           const std::optional<std::string>& asked) {
  if (asked) {
    const std::optional<std::uint32_t> group = find_group(*asked);
    if (!group)
      throw Error(Failure::kUsage, "there is no group " + *asked, "see your groups with: id");
    return *group;
  }
  // A user's scratch has no group of its own, so the project's is that of work or fast.
  for (const Tier* tier : {context.tier_of(path), context.settings.find_tier("work"),
                           context.settings.find_tier("fast")}) {
    if (tier == nullptr || !tier->shared) continue;
    if (const std::optional<std::uint32_t> group = sharing_group(context, *tier)) return *group;
  }
  throw Error(Failure::kUsage, "cannot tell which group to share " + path + " with",
              "name the group with --group");
}

// Whether the entry is a draft or a user's state, which is never shared. An item's manifest is
// shared with the item.
bool stays_private(const WalkEntry& found) {
  if (found.name == kStateFolder) return !found.parent.status_of(join(kStateFolder, kManifestFile));
  const bool is_in_state = name_of(parent_of(found.path)) == kStateFolder;
  return is_state(found.path, found.status.type) ||
         (is_in_state && found.status.type == FileType::kFolder);
}

// Shares, or only checks, one entry of a tree after another.
class TreeSharer {
 public:
  TreeSharer(Context& context, bool check, std::optional<AccessRule> promotion, ShareResult& result)
      : context_(context), check_(check), promotion_(std::move(promotion)), result_(result) {}

  // Handles one entry. Returns whether the walk can go on into it.
  bool visit(const Folder& parent, const std::string& name, const FileStatus& status) {
    if (status.type != FileType::kFile && status.type != FileType::kFolder) return false;
    ++result_.entries;
    const bool is_folder = status.type == FileType::kFolder;
    const Permissions granted = granted_by(parent, name, status);
    const bool is_readable = group_can_read(granted, is_folder, result_.group);
    const bool may_change = !check_ && (context_.is_mine(status) || context_.caller.user.id == 0) &&
                            (is_folder || is_readable || !may_be_planted(parent, name, status));
    if (!may_change) {
      if (!is_readable) result_.unreadable.push_back(parent.path_of(name));
      return is_readable || context_.is_mine(status);
    }
    if (wanted_for(granted, status) != granted) {
      if (!context_.dry_run) change(parent, name, status);
      result_.changed.push_back(parent.path_of(name));
    }
    return true;
  }

 private:
  Permissions wanted_for(const Permissions& present, const FileStatus& status) const {
    const bool is_folder = status.type == FileType::kFolder;
    return promotion_ ? promoted_in_place(present, is_folder, *promotion_)
                      : shared_in_place(present, is_folder, result_.group, status.owner);
  }

  // Whether the file may be a hard link that someone else made to a private file of the caller's.
  // Sharing it would open that file under all its names.
  bool may_be_planted(const Folder& parent, const std::string& name,
                      const FileStatus& status) const {
    const FileStatus folder = parent.status();
    if (folder.owner == status.owner && (folder.mode & 022) == 0) return false;
    if (!may_have_other_names(context_.disk, parent.path_of(name), status)) return false;
    context_.reporter.warn("leaving " + parent.path_of(name) +
                           " private: it is a hard link in a folder that others can write; to "
                           "share it under all its names, use chgrp and chmod");
    return true;
  }

  void change(const Folder& parent, const std::string& name, const FileStatus& seen) const {
    const Handle entry = parent.open_entry(name);
    const FileStatus status = entry.status();
    if (status.type != seen.type || status.stamp.inode != seen.stamp.inode) {
      throw ChangedError(entry.path());
    }
    // The default ACL is rewritten too. Otherwise its rights for the old group would pass to the
    // new group.
    if (status.type == FileType::kFolder) {
      if (const std::optional<Permissions> acl = default_acl_of(entry, "", status.group))
        set_default_acl(entry, shared_in_place(*acl, true, result_.group, status.owner));
    }
    give_access(entry, wanted_for(granted_by(entry), status));
  }

  Context& context_;
  const bool check_;
  const std::optional<AccessRule> promotion_;
  ShareResult& result_;
};

}  // namespace

std::optional<Error> ShareResult::failure() const {
  const auto denied = [&](const std::string& what, const std::string& remedy) {
    return Error(Failure::kDenied, "the group " + group_name(group) + " cannot " + what, remedy);
  };
  if (!unreadable.empty())
    return denied("read " + some_of(unreadable),
                  "its owner can run: stage share " + shell_quote(path));
  if (closed.empty()) return std::nullopt;
  return denied("enter " + some_of(closed), command_to_open(closed.front(), group));
}

ShareResult share(Context& context, const ShareRequest& request) {
  const ResolvedLocation place = look_up_existing(context, request.location, Prefer::kItem);
  if (!request.check) refuse_project_name(context, request.location, "share");
  refuse_name_in_current_folder(context, request.location, place.path);
  const std::string path = resolve_trusted(context, place.path).path;
  context.tune_for({path});
  ShareResult result{.path = path, .group = choose_group(context, path, request.group)};
  if (!request.check && !context.caller.user.may_use_group(result.group)) {
    throw Error(Failure::kDenied, "you are not in the group " + group_name(result.group),
                "see your groups with: id");
  }

  std::optional<AccessRule> promotion;
  if (request.as_promoted) promotion = Destination(context, parent_of(path)).rule();
  TreeSharer share(context, request.check, std::move(promotion), result);
  const Folder parent = enter_resolved(context.disk, parent_of(path));
  const std::string name = path == "/" ? "." : name_of(path);
  if (share.visit(parent, name, *place.status) && place.is_folder()) {
    walk(parent.open_folder(name), context.depth(), [&](const WalkEntry& found) {
      return !stays_private(found) && share.visit(found.parent, found.name, found.status);
    });
  }
  std::ranges::sort(result.changed);
  std::ranges::sort(result.unreadable);
  result.closed = closed_folders(context, parent_of(path), result.group);
  return result;
}

}  // namespace stage
