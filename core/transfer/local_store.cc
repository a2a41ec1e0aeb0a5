#include "core/transfer/local_store.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/items/originals.h"
#include "core/items/purged_items.h"
#include "core/items/version_name.h"
#include "core/space/copies.h"
#include "io/base/path.h"

namespace stage {
namespace {

bool is_tier_root(Context& context, const std::string& path) {
  const Tier* tier = context.tier_of(path);
  return tier != nullptr && context.root_of(*tier) == path;
}

// A tier's root gets its state folder, and a folder outside the tiers gets our draft, before the
// copy's files arrive. Neither counts.
bool is_empty(Context& context, const std::string& folder) {
  const bool may_hold_state = is_tier_root(context, folder);
  return std::ranges::all_of(
      context.disk.open_folder(folder).names(), [&](const std::string& name) {
        return name == kStateFolder ? may_hold_state : is_state(name, FileType::kFolder);
      });
}

// Whether the folder `path` is given its files one by one, instead of being replaced by a rename.
bool is_filled_in_place(Context& context, const std::string& path, bool updates) {
  const std::optional<FileStatus> status = context.disk.status_of(path);
  if (!status || status->type != FileType::kFolder) return false;
  if (is_tier_root(context, path)) return true;
  if (!is_empty(context, path)) return updates;
  const bool is_mount_point =
      context.disk.status_of(parent_of(path)).value_or(*status).device != status->device;
  return is_mount_point || path == context.caller.working_folder ||
         !context.disk.open_folder(path).names().empty();
}

}  // namespace

std::vector<Item> find_versions(Context& context, const std::string& folder,
                                const std::string& name) {
  std::vector<std::string> paths;
  if (const std::optional<Folder> parent = context.disk.find_folder(folder)) {
    parent->for_each_name([&](const std::string& found) {
      if (name_without_version(found) == name) paths.push_back(join(folder, found));
    });
  }
  std::vector<Item> versions;
  for_each_index(context.scheduler, paths.size(), context.depth(), [&](std::size_t i) {
    std::optional<Item> item = Item::find_usable(context, paths[i]);
    if (item && item->is_immutable()) versions.push_back(std::move(*item));
  });
  std::ranges::sort(versions, [](const Item& a, const Item& b) {
    return std::tie(b.header().provenance.time, a.path()) <
           std::tie(a.header().provenance.time, b.path());
  });
  return versions;
}

LocalStore::LocalStore(Context& context, const std::string& folder, Destination destination)
    : context_(context),
      folder_(folder),
      destination_(std::move(destination)),
      records_(context, folder) {}

std::shared_ptr<Store> LocalStore::for_tree(Context& context, const std::string& path,
                                            bool updates) {
  const std::string into = is_filled_in_place(context, path, updates) ? path : parent_of(path);
  return std::make_shared<LocalStore>(context, parent_of(path), Destination(context, into));
}

std::shared_ptr<Store> LocalStore::for_file(Context& context, const std::string& path) {
  return std::make_shared<LocalStore>(context, parent_of(path),
                                      Destination(context, parent_of(path), false));
}

std::string LocalStore::location(const std::string& name) const { return join(folder_, name); }

ItemForm LocalStore::usual_form() const {
  const Tier* tier = context_.tier_of(folder_);
  return tier != nullptr ? ItemForm{tier->compress, tier->bundle} : ItemForm();
}

void LocalStore::begin(Source& source, const Goal& goal) {
  source_ = &source;
  goal_ = &goal;
}

StoredFolders LocalStore::versions(const std::string& name) {
  StoredFolders versions;
  for (Item& item : find_versions(context_, folder_, name))
    versions.push_back(local_item(context_, std::move(item)));
  return versions;
}

std::shared_ptr<StoredFolder> LocalStore::find_item(const std::string& name) {
  return local_item(context_, Item::find_usable(context_, location(name)));
}

std::optional<PublishedContent> LocalStore::published_as(const std::string& name) {
  const auto content_of = [](const auto& record) -> std::optional<PublishedContent> {
    if (!record || record->kind == ItemKind::kCopy) return std::nullopt;
    return PublishedContent{record->id, record->form};
  };
  const std::optional<ItemRecord> record = records_.item_at(location(name));
  return record ? content_of(record) : content_of(Publications(context_).at(location(name)));
}

void LocalStore::make_newest_promote(StoredFolder& version) {
  if (goal_->kind != ItemKind::kPromote) return;
  context_.update_records("record the promote of " + version.location(), [&] {
    const std::optional<ItemRecord> own = records_.item_at(version.location());
    if (!own || own->kind != ItemKind::kPromote || !find_own_item(context_, *own)) return;
    const auto is_later = [&](const ItemRecord& other) {
      return other.kind == ItemKind::kPromote && other.id != own->id && other.time > own->time;
    };
    if (std::ranges::any_of(records_.items(goal_->name), is_later)) records_.reserve(*own);
  });
}

std::optional<FileType> LocalStore::type_of(const std::string& name) {
  last_status_ =
      context_.disk.status_of(location(name), goal_->is_file ? Links::kFollow : Links::kKeep);
  return last_status_ ? std::optional(last_status_->type) : std::nullopt;
}

FillMethod LocalStore::emptiness() {
  const std::string path = location(goal_->name);
  if (!is_empty(context_, path)) return FillMethod::kNotEmpty;
  if (is_tier_root(context_, path)) return FillMethod::kTierRoot;
  return destination_.path() == path ? FillMethod::kFilledInPlace : FillMethod::kReplaceable;
}

std::shared_ptr<StoredFolder> LocalStore::open_folder() {
  return local_folder(context_, location(goal_->name));
}

std::optional<Entry> LocalStore::find_identical_file() {
  const Entry& file = source_->contents().entries().front();
  const std::string& name = goal_->name;
  Entry copied = Entry::from_status(name, last_status_.value());
  if (goal_->form.packing != Packing::kPlain) {
    try {
      copied = reveal_lone_file(context_.disk.open_to_read(location(name), Links::kFollow), copied);
    } catch (const Error& error) {
      if (error.failure() != Failure::kDamaged) throw;
    }
  }
  if (copied.form.packing != goal_->form.packing || copied.size() != file.size())
    return std::nullopt;
  Listing copy(context_, context_.disk.open_folder(folder_), Links::kFollow, Contents({copied}));
  source_->listing().hash({file.path}, {});
  copy.hash({copied.path}, {.from_storage = goal_->verify || copied.form.is_packed()});
  if (!std::ranges::equal(copy.contents().pieces(), source_->contents().pieces()))
    return std::nullopt;
  if (!context_.dry_run) {
    copy.root().open_to_read(name, Links::kFollow).sync();
    copy.root().sync();
  }
  return copied;
}

std::unique_ptr<Claim> LocalStore::claim() {
  return Claim::take(context_, destination_, goal_->name);
}

void LocalStore::report(const Plan& plan, Outcome& outcome) {
  if (context_.dry_run && plan.action != Action::kNone) {
    outcome.deleted =
        plan_room_for(context_, destination_.path(),
                      room_for(context_, destination_, plan.written(*source_), plan.draft));
  } else if (outcome.form.packing != Packing::kPlain) {
    const std::optional<Item> item = Item::find(context_, plan.item);
    outcome.bytes_packed =
        item ? item->header().stored_bytes
             : context_.disk.status_of(plan.item).value_or(FileStatus()).stamp.size;
  }
  destination_.warn_of_closed_folders();
}

}  // namespace stage
