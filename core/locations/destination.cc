#include "core/locations/destination.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/base/escape.h"
#include "core/items/item.h"
#include "core/locations/lookup.h"
#include "core/tiers/create.h"
#include "core/tiers/fitness.h"
#include "io/base/error.h"
#include "io/base/mounts.h"
#include "io/base/path.h"
#include "io/fs/links.h"
#include "io/fs/stripes.h"

namespace stage {
namespace {

// The user's drafts on the file system of `folder`, where a test of that file system disturbs
// nobody.
std::optional<Folder> own_drafts_near(Context& context, const Folder& folder) {
  if (context.tier_of(folder.path()) == nullptr) return std::nullopt;
  try {
    std::optional<Folder> drafts = TierState(context, folder.path()).find(StateSection::kDrafts);
    if (drafts && drafts->status().device == folder.status().device) return drafts;
  } catch (const Error& error) {
    if (error.failure() != Failure::kDenied) throw;
  }
  return std::nullopt;
}

}  // namespace

Destination::Destination(Context& context, std::string folder, bool holds_items)
    : context_(context),
      path_(std::move(folder)),
      tier_(context.tier_of(path_)),
      holds_items_(holds_items),
      rule_(access_rule_in(context, path_)) {
  rule_.owner = context.caller.user.id;
  rule_.default_acl =
      default_acl_of(context.disk, nearest_folder(context.disk, path_), rule_.group);
  const std::string top = context.root_above(path_);
  for (std::string path = path_; path != top; path = parent_of(path)) {
    const std::optional<Item> item = Item::find_usable(context, path);
    if (item && item->is_immutable()) {
      throw Error(Failure::kUsage,
                  fmt::format("cannot write into {}, since what stage {} made is read-only", path,
                              to_string(item->header().kind)),
                  "choose another destination");
    }
  }
}

const Folder& Destination::make() {
  if (folder_) return *folder_;
  prepare_node_tier_for(context_, path_);
  std::string start = nearest_folder(context_.disk, path_);
  const auto is_common = [&](const std::string& parent, const std::string& name) {
    return tier_ != nullptr && parent == context_.root_of(*tier_) &&
           (name == kPulledFolder || name == kPromotedFolder);
  };
  // Another member may be making it at this moment, which make_lasting_folder() allows for.
  if (is_common(parent_of(start), name_of(start))) start = parent_of(start);
  Folder folder = open_resolved(context_.disk, start);
  if (!is_known_to_be_fit(folder)) {
    const std::optional<Folder> drafts = own_drafts_near(context_, folder);
    check_fit(context_, drafts ? *drafts : folder, path_);
  }
  for (const std::string& name : split_path(relative_to(path_, start))) {
    if (const auto status = folder.status_of(name); status && status->type != FileType::kFolder) {
      throw Error(Failure::kUsage, folder.path_of(name) + " is not a folder",
                  "choose another destination");
    }
    Permissions permissions =
        holds_items_ ? rule_.for_folder_of_items() : rule_.for_parent_folder();
    if (is_common(folder.path(), name)) permissions = rule_.for_common_folder();
    folder = make_lasting_folder(context_, folder, name, permissions);
  }
  folder.check_writable();
  sync_name_of(folder);
  return folder_.emplace(std::move(folder));
}

const Folder& Destination::drafts() {
  if (drafts_) return *drafts_;
  const std::uint64_t device = make().status().device;
  // Only a folder's own children can inherit a group that the user is not in.
  if (context_.caller.user.may_use_group(rule_.group) && !has_own_project())
    drafts_ = tier_section(StateSection::kDrafts);
  if (!drafts_ || drafts_->status().device != device) drafts_ = open_resolved(context_.disk, path_);
  return *drafts_;
}

bool Destination::has_own_project() {
  if (has_own_project_) return *has_own_project_;
  const std::uint32_t own = make().project();
  std::uint32_t of_tier = own;
  if (tier_ != nullptr && path_ != context_.root_of(*tier_)) {
    context_.best_effort(
        [&] { of_tier = context_.disk.open_folder(context_.root_of(*tier_)).project(); });
  }
  return *(has_own_project_ = own != of_tier);
}

std::optional<std::string> Destination::stripe_layout() {
  if (make().file_system().is_local) return "";
  // A folder with no layout of its own shows the site's, which is set at the top of the mount.
  const std::string mount = mount_point_holding(path_);
  const std::string of_site = context_.disk.attribute(kStripeLayout, mount);
  const std::string top = tier_ != nullptr ? context_.root_of(*tier_) : path_;
  for (std::string at = path_; is_within(at, top) && at != mount; at = parent_of(at)) {
    std::string layout = context_.disk.attribute(kStripeLayout, at);
    if (layout != of_site) return layout;
  }
  if (is_single_stripe(of_site) && make().file_system().is_lustre) return std::nullopt;
  return "";
}

bool Destination::move_drafts_beside() {
  if (drafts().path() == path_) return false;
  drafts_ = open_resolved(context_.disk, path_);
  return true;
}

Folder Destination::claims() {
  make();
  std::optional<Folder> claims = tier_section(StateSection::kClaims);
  return claims ? std::move(*claims) : open_resolved(context_.disk, path_);
}

std::optional<Folder> Destination::tier_section(StateSection section) const {
  if (tier_ == nullptr) return std::nullopt;
  try {
    Folder folder = TierState(context_, path_).make(section);
    folder.check_writable();
    return folder;
  } catch (const Error& error) {
    if (error.failure() != Failure::kDenied) throw;
    context_.reporter.detail(error.what());
    return std::nullopt;
  }
}

void Destination::warn_of_closed_folders() const {
  if (!rule_.shared) return;
  for (const std::string& folder : closed_folders(context_, path_, rule_.group)) {
    context_.reporter.warn("the group " + group_name(rule_.group) + " cannot enter " + folder +
                           "; to let it in: " + command_to_open(folder, rule_.group));
  }
}

std::vector<std::string> closed_folders(Context& context, const std::string& path,
                                        std::uint32_t group) {
  const std::string top = context.root_above(path);
  std::vector<std::string> closed;
  for (std::string folder = path;; folder = parent_of(folder)) {
    const std::optional<FileStatus> status = context.disk.status_of(folder);
    if (status && !group_can_enter(granted_by(context.disk, folder, *status), group)) {
      closed.insert(closed.begin(), folder);
    }
    if (folder == top) return closed;
  }
}

std::string command_to_open(const std::string& folder, std::uint32_t group) {
  return fmt::format("chgrp {1} {0} && chmod g+x {0}", shell_quote(folder),
                     shell_quote(group_name(group)));
}

}  // namespace stage
