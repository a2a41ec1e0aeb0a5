#include "core/tiers/state.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "core/base/escape.h"
#include "core/tiers/create.h"
#include "core/tiers/fitness.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/acl.h"

namespace stage {
namespace {

constexpr std::array kSectionNames{"items",  "runs", "claims", "holds", "space",  "drafts",
                                   "stamps", "jobs", "resume", "trash", "storage"};

void check_is_not_in_the_way(const Folder& parent, const std::string& name) {
  const std::optional<FileStatus> status = parent.status_of(name);
  if (!status || status->type == FileType::kFolder) return;
  throw Error(Failure::kDenied,
              parent.path_of(name) + " should be a folder, but is a link or a file of " +
                  user_name(status->owner) + "'s",
              "remove it");
}

// Opens the folder `name`. If `permissions` are given, first creates it if it is absent.
std::optional<Folder> open_level(const Context& context, const Folder& parent,
                                 const std::string& name, std::optional<Permissions> permissions) {
  std::optional<Folder> folder;
  try {
    folder = permissions ? make_lasting_folder(context, parent, name, *permissions)
                         : parent.find_folder(name);
  } catch (const Error& error) {
    if (error.code() == ENOTDIR) check_is_not_in_the_way(parent, name);
    throw;
  }
  if (!folder) check_is_not_in_the_way(parent, name);
  return folder;
}

// Checking the owner is not enough. Teammates could rename a group-writable folder, which the user
// happened to create, to this name.
void check_is_own(const Context& context, const Folder& folder, bool is_in_shared_tier) {
  const FileStatus status = folder.status();
  if (!context.is_mine(status)) {
    throw Error(Failure::kDenied, folder.path() + " belongs to another user",
                "ask its owner to remove it");
  }
  if (is_in_shared_tier && (status.mode & 022) != 0) {
    throw Error(
        Failure::kDenied, folder.path() + " should be yours alone, but others can write it",
        "see that all in it is yours, then run: chmod -R go-w " + shell_quote(folder.path()));
  }
}

}  // namespace

bool is_lasting(Context& context, const std::string& path) {
  const Tier* tier = context.tier_of(path);
  return tier != nullptr && tier->lasting &&
         std::ranges::none_of(split_path(relative_to(path, context.root_of(*tier))), is_own_name);
}

FileStatus status_of_root(Context& context, const Tier& tier) {
  const std::optional<FileStatus> status = context.disk.status_of(context.root_of(tier));
  if (!status || status->type != FileType::kFolder) {
    throw Error(Failure::kNotFound, "the tier " + tier.name + " is not there: " + tier.path,
                "check that it is mounted, and its path in: stage config");
  }
  return *status;
}

std::optional<std::uint32_t> sharing_group(Context& context, const Tier& tier) {
  const FileStatus root = status_of_root(context, tier);
  if (!tier.shared) return std::nullopt;
  const User& user = context.caller.user;
  if (!tier.group) {
    if (user.may_use_group(root.group)) return root.group;
    context.reporter.warn("nothing is shared on " + tier.name + ": you are not in its group " +
                          group_name(root.group) + "; set tiers." + tier.name + ".group");
    return std::nullopt;
  }
  const std::string remedy = "correct tiers." + tier.name + ".group in the settings";
  const std::optional<std::uint32_t> group = find_group(*tier.group);
  if (!group) throw Error(Failure::kUsage, "there is no group " + *tier.group, remedy);
  if (!user.may_use_group(*group)) {
    throw Error(Failure::kDenied, "you are not in the group " + *tier.group, remedy);
  }
  return group;
}

AccessRule access_rule_in(Context& context, const std::string& folder) {
  const Tier* tier = context.tier_of(folder);
  if (const auto group = tier != nullptr ? sharing_group(context, *tier) : std::nullopt) {
    return {.shared = true, .group = *group, .setgid = true};
  }
  // Outside shared tiers, do what the kernel would do for a new file.
  const Folder nearest = context.disk.enter_folder(nearest_folder(context.disk, folder));
  const FileStatus status = nearest.status();
  const bool setgid = (status.mode & kSetgid) != 0;
  return {.group = setgid ? status.group : context.caller.user.groups.front(),
          .setgid = setgid,
          .umask = umask_of_default(nearest.attribute(kDefaultAcl)).value_or(context.caller.umask)};
}

TierState::TierState(Context& context, const std::string& path) : context_(context) {
  const Tier* tier = context.tier_of(path);
  root_ = tier != nullptr ? context.root_of(*tier) : path;
  rule_ = access_rule_in(context, root_);
  rule_.umask = 077;
  // In a root that many users share, such as /tmp, the first user's `.stage/` would shut out the
  // others. So each user gets a folder with their id in its name.
  const std::optional<FileStatus> status = context.disk.status_of(root_);
  const bool is_ours = rule_.shared || !status || context.is_mine(*status);
  folder_name_ = is_ours ? kStateFolder
                         : std::string(kUserStatePrefix) + std::to_string(context.caller.user.id);
}

Permissions TierState::file_permissions() const { return rule_.for_file({0600, rule_.group}); }

std::optional<Folder> TierState::find(StateSection section) const { return open(section, false); }

Folder TierState::make(StateSection section) const {
  std::optional<Folder> folder = open(section, true);
  if (!folder) throw Error::from_errno(ENOENT, "open", root_);
  return std::move(*folder);
}

std::optional<Folder> TierState::open(StateSection section, bool make) const {
  struct Level {
    std::string name;
    bool is_own;
  };
  std::vector<Level> levels{{folder_name_, !rule_.shared}};
  const bool is_own = section >= StateSection::kDrafts;
  if (is_own) levels.push_back({"user-" + std::to_string(context_.caller.user.id), true});
  levels.push_back({kSectionNames.at(static_cast<std::size_t>(section)), is_own});

  const Permissions common = rule_.for_common_folder();
  std::optional<Folder> folder = context_.disk.find_folder(root_);
  if (make && folder && !folder->status_of(folder_name_)) check_fit(context_, *folder, root_);
  for (const Level& level : levels) {
    if (!folder) break;
    const Permissions permissions{level.is_own ? common.mode & ~077U : common.mode, common.group};
    folder =
        open_level(context_, *folder, level.name, make ? std::optional(permissions) : std::nullopt);
    if (folder && level.is_own) check_is_own(context_, *folder, rule_.shared);
  }
  return folder;
}

}  // namespace stage
