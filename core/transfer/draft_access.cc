#include "core/transfer/draft_access.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "core/tiers/create.h"
#include "core/transfer/draft_writer.h"
#include "core/transfer/source_walk.h"
#include "io/base/path.h"

namespace stage {
namespace {

// A file that mends an item adds no reader that the item was not given.
AccessRule rule_for(Context& context, const DraftSpec& spec) {
  if (spec.mends.empty() || !spec.rule.shared) return spec.rule;
  const std::optional<FileStatus> item = context.disk.status_of(spec.mends);
  if (!item) throw ChangedError(spec.mends);
  if ((item->mode & kSetgid) == 0) return spec.rule.keeping_access();
  AccessRule rule = spec.rule;
  rule.default_acl = granted_by(context.disk, spec.mends, *item);
  return rule;
}

}  // namespace

DraftAccess::DraftAccess(Context& context, const Destination& destination, Source& source,
                         const DraftSpec& spec)
    : source_(source),
      spec_(spec),
      is_in_shared_tier_(destination.rule().shared),
      rule_(rule_for(context, spec)) {
  if (rule_.default_acl && rule_.shared == is_in_shared_tier_) {
    default_acl_ = rule_.for_parent_folder();
  }
  std::vector<const Entry*> limiting;
  std::ranges::copy_if(spec.wanted, std::back_inserter(limiting), [&](const Entry* entry) {
    return !rule_.shared || entry->permissions.is_behind_foreign_link;
  });
  Tree folders(source.listing().root(), Links::kFollow);
  for_each_index(context.scheduler, limiting.size(), context.depth(), [&](std::size_t i) {
    const Entry& entry = *limiting[i];
    Permissions exact = exact_permissions(source, folders, entry);
    // This also holds for a copy that keeps access, since a later promote would open it to the
    // group.
    const bool is_folder = entry.type == FileType::kFolder;
    if (is_in_shared_tier_ && exact.is_behind_foreign_link &&
        !group_can_read(in_group(exact, rule_.group), is_folder, rule_.group))
      throw foreign_link_refused(source, entry);
    if (exact != entry.permissions) exact_.emplace(&entry, std::move(exact));
  });
}

Permissions DraftAccess::at_source(const Entry& entry) const {
  const auto exact = exact_.find(&entry);
  Permissions permissions = exact != exact_.end() ? exact->second : entry.permissions;
  if (rule_.shared || (!spec_.is_taken_apart && spec_.mends.empty())) return permissions;
  // The entry goes into existing folders, which may be more open than the source's.
  for (std::string at = parent_of(entry.path); !at.empty(); at = parent_of(at))
    permissions = behind(source_.contents().find(at)->permissions, permissions);
  return behind(source_.gate(), permissions);
}

Permissions DraftAccess::of(const Entry& entry) const {
  Permissions source = at_source(entry);
  if (entry.type == FileType::kFolder) return rule_.for_folder(source);
  // An item's files are read-only to guard that item, not its copies.
  const std::optional<Item>& item = source_.plain().item();
  if (item && item->is_immutable()) source.mode |= kOwnerWrite;
  return rule_.for_file(source);
}

Permissions DraftAccess::of_top() const { return rule_.for_folder(source_.gate()); }

Permissions DraftAccess::of_finished_top() const {
  Permissions top = of_top();
  if (is_in_shared_tier_ && !rule_.shared) top.mode &= ~kSetgid;
  return top;
}

Permissions DraftAccess::of_manifest_folder(Permissions folder) const {
  Permissions last;
  for (const Entry* entry : spec_.wanted) {
    if (entry->type == FileType::kLink) continue;
    Permissions permissions = of(*entry);
    if (permissions == last) continue;
    folder = for_readers_of(permissions, entry->type == FileType::kFolder, folder);
    last = std::move(permissions);
  }
  return folder;
}

}  // namespace stage
