#include <algorithm>
#include <set>
#include <utility>

#include "core/items/durability.h"
#include "core/items/item_records.h"
#include "core/items/originals.h"
#include "core/items/purged_items.h"
#include "core/transfer/copy_targets.h"
#include "core/transfer/patch.h"
#include "io/base/path.h"

namespace stage {
namespace {

bool is_tier_root(Context& context, const std::string& path) {
  const Tier* tier = context.tier_of(path);
  return tier != nullptr && context.root_of(*tier) == path;
}

// A tier's root gets its state folder, and a folder outside the tiers our draft, before it is
// filled.
bool is_empty(Context& context, const std::string& folder) {
  const bool may_hold_state = is_tier_root(context, folder);
  return std::ranges::all_of(
      context.disk.open_folder(folder).names(), [&](const std::string& name) {
        return name == kStateFolder ? may_hold_state : is_state(name, FileType::kFolder);
      });
}

// Whether the folder `path` is given its files one by one, instead of being replaced by a rename.
bool is_filled_in_place(Context& context, const std::string& path, CopyRules rules) {
  const std::optional<FileStatus> status = context.disk.status_of(path);
  if (!status || status->type != FileType::kFolder) return false;
  if (is_tier_root(context, path)) return true;
  if (!is_empty(context, path)) return rules.update;
  const bool is_mount_point =
      context.disk.status_of(parent_of(path)).value_or(*status).device != status->device;
  return is_mount_point || path == context.caller.working_folder ||
         !context.disk.open_folder(path).names().empty();
}

// Those of `newer`, and the others of `older`.
Contents packed_files(const Contents& older, const Contents& newer) {
  std::deque<Entry> entries;
  for (const Contents* from : {&older, &newer}) {
    std::ranges::copy_if(from->entries(), std::back_inserter(entries), [&](const Entry& entry) {
      return entry.form.is_packed() && (from == &newer || newer.find(entry.path) == nullptr);
    });
  }
  return Contents(std::move(entries));
}

class TreeCopy final : public Target {
 public:
  TreeCopy(Context& context, const std::string& path, CopyRules rules)
      : context_(context),
        path_(path),
        name_(name_of(path)),
        rules_(rules),
        destination_(context, is_filled_in_place(context, path, rules) ? path : parent_of(path)) {}

  Destination& destination() override { return destination_; }
  const std::string& name() const override { return name_; }
  Packing packing() const override { return rules_.packing; }

  std::optional<Plan> plan(Source& source, Reading reading) override {
    source.check_apart_from(path_);
    const std::optional<FileStatus> present = context_.disk.status_of(path_);
    if (present && present->type != FileType::kFolder) {
      throw Error(Failure::kUsage, path_ + " exists and is not a folder",
                  "choose another destination");
    }
    if (present && !is_empty(context_, path_)) {
      return plan_for_existing(source, reading);
    }
    const std::optional<ItemRecord> record = records().item_at(path_);
    if (record ? record->kind != ItemKind::kCopy : Publications(context_).at(path_).has_value()) {
      throw Error(Failure::kUsage,
                  path_ + " held an item that jobs may still name, and must hold nothing else",
                  "choose another destination");
    }
    if (is_tier_root(context_, path_)) check_form(std::nullopt);
    if (reading == Reading::kNone) return std::nullopt;
    Plan plan =
        destination_.path() == path_
            ? plan_patch(all_entries(source.contents()), "it is empty")
            : Plan{.action = Action::kPublish,
                   .item = path_,
                   .reason = "a new copy",
                   .draft = DraftSpec{name_, all_entries(source.contents()), destination_.rule()}};
    plan.draft.choose_forms(source.contents(), rules_.packing);
    return plan;
  }

  std::string publish(Source& source, const Plan& plan, Draft& draft) override {
    if (plan.action == Action::kPatch) {
      publish_in_place(source, draft);
      return path_;
    }
    draft.write_manifest(source.header_for(ItemKind::kCopy, rules_.packing));
    const std::optional<FileStatus> empty = context_.disk.status_of(path_);
    if (!draft.publish(destination_.make(), name_, empty.has_value())) throw ChangedError(path_);
    record(draft.contents(), draft);
    return path_;
  }

 private:
  void publish_in_place(Source& source, Draft& draft) {
    const bool gets_manifest = is_empty(context_, path_) && !is_tier_root(context_, path_);
    if (gets_manifest) draft.write_manifest(source.header_for(ItemKind::kCopy, rules_.packing));
    patch(context_, draft, path_);
    if (gets_manifest) {
      draft.item().rename(kStateFolder, destination_.make(), kStateFolder);
      destination_.make().sync();
      record(draft.contents(), draft);
    } else if (std::optional<Item> item = Item::find(context_, path_)) {
      update_manifest(source, *item, draft);
    }
  }

  Records records() const { return {context_, parent_of(path_)}; }

  void record(const Contents& contents, const Draft& draft) const {
    // Nothing looks after a node's temporary folder, so records there would only pile up.
    const Tier* tier = context_.tier_of(parent_of(path_));
    if (tier == nullptr || tier->name == "local") return;
    context_.keep_books("record " + path_, [&] {
      records().reserve({path_,
                         contents.id(),
                         ItemKind::kCopy,
                         {contents.stored_bytes(), contents.files()},
                         draft.id(),
                         rules_.packing});
    });
  }

  // Only a manifest can say that files are packed, and all of an item's are packed alike.
  void check_form(const std::optional<Item>& item) const {
    const Packing present = item ? item->header().packing : Packing::kPlain;
    if (present == rules_.packing) return;
    if (present == Packing::kPlain) {
      throw Error(Failure::kUsage, path_ + " exists and is not packed",
                  "choose a new folder, or leave out --compress");
    }
    throw Error(Failure::kUsage, path_ + " exists and is packed",
                "choose another destination, or add --compress=" + std::string(to_string(present)));
  }

  Plan plan_patch(std::vector<const Entry*> wanted, const std::string& reason) {
    return {.action = Action::kPatch,
            .item = path_,
            .reason = reason,
            .draft = DraftSpec{name_, std::move(wanted), destination_.rule(), true}};
  }

  std::optional<Plan> plan_for_existing(Source& source, Reading reading) {
    std::optional<Item> item = Item::find(context_, path_);
    if (item && item->is_immutable() && rules_.update) throw never_changes(path_);
    check_form(item);
    if (reading == Reading::kNone && (!item || rules_.verify)) return std::nullopt;
    Listing copy(context_, path_);
    if (item) item->reveal(copy.contents());
    if (item) item->recall(source.contents());
    if (item && !rules_.verify) item->recall(copy.contents());
    const auto set_aside = [&](Differences found) {
      if (item && !rules_.update) found.set_aside_additions(source.contents());
      return found;
    };
    Differences differences = set_aside(compare(source.contents(), copy.contents()));
    if (reading != Reading::kNone && (rules_.update || differences.agree())) {
      differences = set_aside(compare_by_reading(source, copy, differences.unread));
    }
    if (rules_.update) differences.extra.clear();
    if (!differences.identical()) {
      if (reading == Reading::kNone) return std::nullopt;
      if (!rules_.update) throw copy_differs(path_, differences.describe());
      sync_files(context_, copy);
      return plan_update(source, copy.contents(), differences);
    }
    if (item && rules_.update && !lists_all_of(*item, source.contents())) {
      if (reading == Reading::kNone) return std::nullopt;
      return plan_patch({}, "its manifest is out of date");
    }
    if (item) {
      item->remember_source(source.contents());
      item->remember_stored(copy.contents());
      item->sync_name();
    }
    if (reading != Reading::kNone) sync_files(context_, copy);
    return Plan{.item = path_, .reason = kCopyIsIdentical};
  }

  Differences compare_by_reading(Source& source, Listing& copy,
                                 const std::vector<std::string>& unread) const {
    source.listing().hash(unread, {});
    copy.hash(unread, {.from_storage = true});
    source.check_unchanged();
    Differences differences = compare(source.contents(), copy.contents());
    differences.count_unread_as_changed();
    // Content apart, an update carries over whether a file can be run.
    for (const Entry& file : source.contents().entries()) {
      const Entry* copied = copy.contents().find(file.path);
      if (rules_.update && copied != nullptr && copied->is_executable() != file.is_executable()) {
        differences.changed.push_back(file.path);
      }
    }
    return differences;
  }

  static bool lists_all_of(Item& item, const Contents& source) {
    return compare(source, item.contents()).has_all();
  }

  Plan plan_update(Source& source, const Contents& present, const Differences& differences) {
    for (const std::string& path : differences.changed) {
      const auto is_folder = [&](const Contents& in) {
        return in.find(path)->type == FileType::kFolder;
      };
      if (is_folder(source.contents()) != is_folder(present)) {
        throw Error(
            Failure::kUsage,
            join(path_, path) + " is a folder on one side only, and --update deletes nothing",
            "move it out of the way");
      }
    }
    std::vector<std::string> paths = differences.missing;
    paths.insert(paths.end(), differences.changed.begin(), differences.changed.end());
    std::vector<const Entry*> wanted = entries_at(source.contents(), paths);
    check_spares_items(wanted);
    Plan plan = plan_patch(std::move(wanted), differences.describe());
    plan.draft.choose_forms(source.contents(), rules_.packing, present);
    check_spares_packed_files(plan.draft, present);
    return plan;
  }

  void check_spares_packed_files(const DraftSpec& spec, const Contents& present) const {
    for (const Entry& entry : present.entries()) {
      if (!entry.form.is_packed()) continue;
      const Entry namesake{.path = entry.stored_path()};
      const auto wanted = std::ranges::lower_bound(spec.wanted, entry.path, {}, &Entry::path);
      const bool loses_type =
          wanted != spec.wanted.end() && (*wanted)->path == entry.path && !(*wanted)->is_file();
      if (loses_type || (spec.wants(namesake) && !spec.form_of(namesake).is_packed())) {
        throw Error(Failure::kUsage,
                    join(path_, namesake.path) + " is in the way, and --update deletes nothing",
                    "copy to a new folder");
      }
    }
  }

  // Neither an item below, nor the path that one will return to.
  void check_spares_items(const std::vector<const Entry*>& wanted) const {
    std::set<std::string> reserved;
    for (const ItemRecord& record : Records(context_, path_).items()) {
      if (record.kind != ItemKind::kCopy) reserved.insert(record.path);
    }
    for_each_index(context_.scheduler, wanted.size(), context_.depth(), [&](std::size_t i) {
      if (wanted[i]->type != FileType::kFolder) return;
      const std::string path = join(path_, wanted[i]->path);
      const std::optional<Item> item = Item::find_usable(context_, path);
      if (reserved.contains(path) || (item && item->is_immutable())) throw never_changes(path);
    });
  }

  // It now lists the source, and whatever else it listed that is still there.
  void update_manifest(Source& source, Item& item, Draft& draft) {
    Contents present = list_folder(context_, context_.disk.open_folder(path_));
    const Contents forms = packed_files(item.contents(), draft.contents());
    Originals(forms).reveal(present);
    Contents merged;
    for (const Entry& entry : present.entries()) {
      const Contents* from =
          source.contents().find(entry.path) != nullptr ? &source.contents() : &item.contents();
      const Entry* listed = from->find(entry.path);
      const Entry* parent = merged.find(parent_of(entry.path));
      const bool has_parent =
          parent != nullptr ? parent->type == FileType::kFolder : parent_of(entry.path).empty();
      if (listed == nullptr || !has_parent) continue;
      Entry stored = *listed;
      stored.form = entry.form;
      stored.original_size = listed->size();
      stored.stamp.size = entry.form.is_packed() ? entry.stamp.size : listed->size();
      merged.append(std::move(stored), from->pieces_of(*listed));
    }
    item.replace_state_file(kManifestFile, [&](const File& file) {
      write_manifest(file, source.header_for(ItemKind::kCopy, rules_.packing), merged);
    });
    Item::open(context_, path_).remember_source(source.contents());
    record(merged, draft);
  }

  Context& context_;
  const std::string path_;
  const std::string name_;
  const CopyRules rules_;
  Destination destination_;
};

}  // namespace

std::unique_ptr<Target> make_tree_copy(Context& context, const std::string& path, CopyRules rules) {
  return std::make_unique<TreeCopy>(context, path, rules);
}

}  // namespace stage
