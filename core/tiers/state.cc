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
#include "policies/tier_end.h"

namespace stage {
namespace {

constexpr std::array kSectionNames{"items", "runs",    "claims", "holds",  "space",
                                   "tags",  "history", "trash",  "drafts", "stamps",
                                   "jobs",  "resume",  "trash",  "storage"};

void check_is_not_in_the_way(const Folder& parent, const std::string& name) {
  const std::optional<FileStatus> status = parent.status_of(name);
  if (!status || status->type == FileType::kFolder) return;
  throw Error(Failure::kDenied,
              parent.path_of(name) + " should be a folder, but is a link or a file owned by " +
                  user_name(status->owner),
              "move it out of the way, or ask its owner to");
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
    throw Error(Failure::kDenied,
                folder.path() + " should be yours alone, but others can write to it",
                "check that you own everything in it, then run: chmod -R go-w " +
                    shell_quote(folder.path()));
  }
}

}  // namespace

bool is_ending(const Context& context, const Tier* tier) {
  return tier != nullptr && tier->rescue_before &&
         is_end_near(tier->ends, *tier->rescue_before, context.caller.now());
}

bool is_lasting(Context& context, const std::string& path) {
  const Tier* tier = context.tier_of(path);
  return tier != nullptr && tier->lasting && !is_ending(context, tier) &&
         std::ranges::none_of(split_path(relative_to(path, context.root_of(*tier))), is_own_name);
}

bool is_absent_from_node(Context& context, const Tier& tier) {
  return tier.is_per_node() && !context.disk.status_of(context.root_of(tier));
}

void prepare_node_tier_for(Context& context, const std::string& path) {
  const Tier* tier = context.tier_of(path);
  if (tier == nullptr || !tier->is_per_node()) return;
  if (!tier->is_ram()) return void(status_of_root(context, *tier));
  if (!context.dry_run && !context.disk.status_of(tier->path))
    context.disk.make_folder(tier->path, 0700);
  const std::optional<FileStatus> status = context.disk.status_of(tier->path);
  if (!status || context.is_mine(*status) || status->owner == 0) return;
  throw Error(Failure::kDenied, tier->path + " belongs to " + user_name(status->owner),
              "choose another folder with the setting 'tiers.ram.path'");
}

FileStatus status_of_root(Context& context, const Tier& tier) {
  const std::optional<FileStatus> status = context.disk.status_of(context.root_of(tier));
  if (!status || status->type != FileType::kFolder) {
    throw Error(Failure::kNotFound,
                "the folder of the tier " + tier.name + " is missing: " + tier.path,
                tier.is_per_node()
                    ? "some sites make it only in a job that asks for a local disk; `stage config` "
                      "shows its path"
                    : "check that it is mounted, and that `stage config` shows the right path");
  }
  return *status;
}

std::optional<std::uint32_t> sharing_group(Context& context, const Tier& tier) {
  if (tier.is_per_node() && !tier.shared) return std::nullopt;  // This node may lack its folder.
  const FileStatus root = status_of_root(context, tier);
  if (!tier.shared) return std::nullopt;
  const User& user = context.caller.user;
  if (!tier.group) {
    if (user.may_use_group(root.group)) return root.group;
    context.reporter.warn("you cannot share or see tags on " + tier.name +
                          ", since you are not in its group " + group_name(root.group) +
                          "; ask its owner to change that, or set 'tiers." + tier.name +
                          ".group' to a group of yours");
    return std::nullopt;
  }
  const std::string remedy = "correct the setting 'tiers." + tier.name + ".group'";
  const std::optional<std::uint32_t> group = find_group(*tier.group);
  if (!group) throw Error(Failure::kUsage, "there is no group " + *tier.group, remedy);
  if (!user.may_use_group(*group)) {
    throw Error(Failure::kDenied, "you are not in the group " + *tier.group, remedy);
  }
  return group;
}

std::vector<const Tier*> shared_tiers(Context& context) {
  std::vector<const Tier*> tiers;
  for (const Tier& tier : context.settings.tiers) {
    if (tier.shared && !tier.is_per_node() && context.tier_of(context.root_of(tier)) == &tier)
      tiers.push_back(&tier);
  }
  return tiers;
}

bool is_open_to_its_group(Context& context, const std::string& path) {
  const Tier* tier = context.tier_of(path);
  const auto group = tier != nullptr ? sharing_group(context, *tier) : std::nullopt;
  const std::optional<FileStatus> status = context.disk.status_of(path);
  if (!group || !status ||
      !group_can_read(granted_by(context.disk, path, *status), status->type == FileType::kFolder,
                      *group))
    return false;
  for (std::string above = parent_of(path); above.size() > context.root_of(*tier).size();
       above = parent_of(above)) {
    const std::optional<FileStatus> folder = context.disk.status_of(above);
    if (!folder || !group_can_enter(granted_by(context.disk, above, *folder), *group)) return false;
  }
  return true;
}

AccessRule access_rule_in(Context& context, const std::string& folder) {
  const Tier* tier = context.tier_of(folder);
  if (const auto group = tier != nullptr ? sharing_group(context, *tier) : std::nullopt) {
    return {.shared = true, .group = *group, .setgid = true};
  }
  // Outside shared tiers, do what the kernel would do for a new file.
  const std::string nearest = nearest_folder(context.disk, folder);
  const std::optional<FileStatus> status = context.disk.status_of(nearest, Links::kFollow);
  if (!status) throw Error::from_errno(ENOENT, "enter", nearest);
  const bool setgid = (status->mode & kSetgid) != 0;
  return {.group = setgid ? status->group : context.caller.user.groups.front(),
          .setgid = setgid,
          .umask = umask_of_default(context.disk.attribute(kDefaultAcl, nearest))
                       .value_or(context.caller.umask)};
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

TierState TierState::private_in(const std::string& folder) const {
  TierState inner = *this;
  inner.root_ = folder;
  inner.folder_name_ = std::string(kUserStatePrefix) + std::to_string(context_.caller.user.id);
  return inner;
}

Permissions TierState::file_permissions() const { return rule_.for_file({0600, rule_.group}); }

std::vector<TierState::Level> TierState::levels_of(StateSection section) const {
  std::vector<Level> levels{{folder_name_, !rule_.shared || folder_name_ != kStateFolder}};
  const bool is_own = section >= StateSection::kDrafts;
  if (is_own) levels.push_back({"user-" + std::to_string(context_.caller.user.id), true});
  levels.push_back({kSectionNames.at(static_cast<std::size_t>(section)), is_own});
  return levels;
}

Permissions TierState::permissions_of(const Level& level) const {
  const Permissions common = rule_.for_common_folder();
  return {level.is_own ? common.mode & ~077U : common.mode, common.group};
}

std::optional<Folder> TierState::find(StateSection section) const {
  std::vector<Level> levels = levels_of(section);
  levels.front().name = join(root_, folder_name_);
  if (!context_.disk.status_of(levels.front().name)) return std::nullopt;
  Folder folder = Folder::anywhere(context_.scheduler);
  for (const Level& level : levels) {
    std::optional<Folder> inner = &level == &levels.back() ? folder.find_folder(level.name)
                                                           : folder.find_way_into(level.name);
    if (!inner) {
      check_is_not_in_the_way(folder, level.name);
      return std::nullopt;
    }
    folder = std::move(*inner);
    if (level.is_own) check_is_own(context_, folder, rule_.shared);
  }
  return folder;
}

Folder TierState::make(StateSection section) const {
  const std::vector<Level> levels = levels_of(section);
  try {
    // A section that has other permissions may be in the making, or its maker was killed.
    std::optional<Folder> found = find(section);
    const FileStatus status = found ? found->status() : FileStatus();
    if (found && Permissions{status.mode, status.group} == permissions_of(levels.back()))
      return std::move(*found);
  } catch (const Error& error) {
    if (error.failure() != Failure::kDenied) throw;
  }
  prepare_node_tier_for(context_, root_);
  Folder folder = context_.disk.open_folder(root_);
  if (!folder.status_of(folder_name_)) check_fit(context_, folder, root_);
  for (const Level& level : levels) {
    try {
      folder = make_lasting_folder(context_, folder, level.name, permissions_of(level));
    } catch (const Error& error) {
      if (error.code() == ENOTDIR) check_is_not_in_the_way(folder, level.name);
      throw;
    }
    if (level.is_own) check_is_own(context_, folder, rule_.shared);
  }
  return folder;
}

}  // namespace stage
