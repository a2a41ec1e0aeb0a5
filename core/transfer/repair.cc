#include "core/transfer/repair.h"

#include <algorithm>
#include <iterator>

#include "core/base/escape.h"
#include "core/items/durability.h"
#include "core/items/version_name.h"
#include "core/locations/location.h"
#include "core/transfer/local_store.h"
#include "io/base/error.h"
#include "io/base/path.h"

namespace stage {
namespace {

// Takes from a source whichever of the `needed` entries it has as the item's manifest lists them,
// and strikes those from `needed`.
class RepairTarget final : public Target {
 public:
  RepairTarget(Context& context, const std::shared_ptr<Store>& store, StoredFolder& item,
               std::set<std::string>& needed)
      : Target(store, {name_without_version(store->name_at(item.location())), item.header().kind,
                       item.header().form}),
        context_(context),
        item_(item),
        needed_(needed) {}

  std::optional<Plan> plan(Source& found, Reading reading) override {
    if (reading == Reading::kNone) return std::nullopt;
    Plan plan = plan_to_mend(item_, found, {.name = goal().name, .rule = store().rule()});
    Source& source = plan.written(found);
    std::vector<std::string> offered;
    for (const std::string& path : needed_) {
      const Entry* entry = source.contents().find(path);
      const Entry& listed = *item_.manifest().find(path);
      if (entry != nullptr && entry->type == listed.type && entry->size() == listed.size() &&
          entry->target == listed.target) {
        offered.push_back(path);
      }
    }
    // A local copy is hashed on its way. For a remote, hashing first saves sending wrong files.
    if (!store().is_local()) {
      source.listing().hash(offered, {});
      std::erase_if(offered, [&](const std::string& path) { return !is_right(source, path); });
    }
    if (offered.empty())
      return Plan{.item = item_.location(),
                  .reason = "this source has none of the files that need repair"};
    if (context_.dry_run) {
      for (const std::string& path : offered) needed_.erase(path);
    }
    plan.reason = "fetching " + some_of(offered);
    plan.draft.wanted = entries_at(source.contents(), offered);
    plan.draft.rule.read_only = goal().kind != ItemKind::kCopy;
    plan.draft.choose_forms(source.contents(), form().packing, item_.manifest());
    item_.prepare_repair(source, plan.draft);
    return plan;
  }

  std::string publish(Source& found, const Plan& plan, StoreDraft& draft) override {
    Source& source = plan.written(found);
    const auto is_used = [&](const Entry& entry) { return is_right(source, entry.path); };
    const Contents& present = item_.list(item_.manifest(), false);
    for (const Entry* entry : plan.draft.wanted) {
      const Entry* there = present.find(entry->path);
      if (entry->is_file() && is_output(entry->path) && is_used(*entry) && there != nullptr &&
          there->is_file() && !there->form.is_packed())
        keep_changed_output(entry->path);
    }
    draft.mend(is_used);
    for (const Entry* entry : plan.draft.wanted) {
      if (is_used(*entry)) needed_.erase(entry->path);
    }
    return item_.location();
  }

 private:
  bool is_right(Source& source, const std::string& path) const {
    const Contents& manifest = item_.manifest();
    return std::ranges::equal(source.contents().pieces_of(*source.contents().find(path)),
                              manifest.pieces_of(*manifest.find(path)));
  }

  // A result or a log that differs was written again, and may exist nowhere else.
  void keep_changed_output(const std::string& path) const {
    constexpr int kMaxKept = 100;
    for (int number = 1; number <= kMaxKept; ++number) {
      const std::string kept = path + "." + std::to_string(number) + ".edited";
      if (!item_.set_aside(path, kept)) continue;
      return context_.reporter.warn("kept the changed " + path + " as " +
                                    join(item_.location(), kept));
    }
    throw Error(Failure::kUsage,
                "cannot set the changed " + path + " aside: it has too many .edited copies already",
                "move the .edited files out of " + parent_of(join(item_.location(), path)));
  }

  Context& context_;
  StoredFolder& item_;
  std::set<std::string>& needed_;
};

// These places may hold anything, since only files with the right hashes are used.
std::vector<std::string> places_to_repair_from(Context& context, StoredFolder& item) {
  std::vector<std::string> places;
  const Provenance& from = item.header().provenance;
  const std::string& source = from.root.empty() ? from.source : from.root;
  if (source.starts_with('/')) places.push_back(source);
  for (const ItemRecord& record : recorded_items(context)) {
    const bool is_kin =
        record.id == item.header().id || name_without_version(name_of(record.path)) ==
                                             name_without_version(name_of(item.location()));
    if (is_kin && record.path != item.location() && record.path != source)
      places.push_back(record.path);
  }
  return places;
}

}  // namespace

std::set<std::string> files_behind(StoredFolder& item, std::set<std::string> stored) {
  if (!item.header().form.is_bundled) return stored;
  const Contents& tree = item.unbundled();
  const BundleLayout layout(tree, item.header().bundle);
  for (const BundleLayout::Shard& shard : layout.shards()) {
    if (stored.erase(shard.name) == 0) continue;
    for (std::size_t i = shard.first; i < shard.end; ++i) {
      const Entry& entry = tree.entries()[i];
      if (entry.is_file() && is_member(entry)) stored.insert(entry.path);
    }
  }
  return stored;
}

std::set<std::string> replaceable(StoredFolder& item, const Differences& damage) {
  std::set<std::string> paths(damage.missing.begin(), damage.missing.end());
  if (damage.changed.empty()) return paths;
  const Contents& present = item.list(item.manifest(), false);
  for (const std::string& path : damage.changed) {
    const Entry* there = present.find(path);
    if (item.manifest().find(path)->type == FileType::kFolder ||
        (there != nullptr && there->type == FileType::kFolder)) {
      std::erase_if(paths, [&](const std::string& other) { return is_within(other, path); });
    } else {
      paths.insert(path);
    }
  }
  return paths;
}

Repair repair(Context& context, const std::shared_ptr<Store>& remote, StoredFolder& item,
              const Differences& damage, const std::optional<std::string>& from) {
  // A user may have another name on a remote, so there its own permissions decide.
  if (!remote && !item.is_mine()) {
    throw Error(Failure::kDenied,
                "only its owner " + item.owner() + " can repair " + item.location() + " (" +
                    damage.describe() + ")",
                "ask the owner to repair it, or pull its source to get a copy of your own");
  }
  const std::set<std::string> wanted = replaceable(item, damage);
  std::set<std::string> needed = wanted;
  std::vector<std::string> places = places_to_repair_from(context, item);
  if (from) places.insert(places.begin(), *from);
  for (const std::string& path : places) {
    if (needed.empty()) break;
    try {
      SourceSpec spec = SourceSpec::of(place_at(context, path));
      if (path == item.header().provenance.root) {  // That folder may hold a whole run.
        std::ranges::copy_if(files_behind(item, needed), std::back_inserter(spec.names),
                             [&](const std::string& name) {
                               return context.disk.status_of(join(path, name)).has_value();
                             });
        if (spec.names.empty()) continue;
      }
      spec.force = true;  // A copy that is damaged elsewhere will do.
      spec.keeps_dangling_links = true;
      RepairTarget target(
          context,
          remote ? remote : std::make_shared<LocalStore>(context, parent_of(item.location())), item,
          needed);
      transfer(context, spec, target, {});
    } catch (const Error& error) {
      if (error.failure() == Failure::kStopped || error.failure() == Failure::kNoRoom) throw;
      context.reporter.warn("cannot repair from " + path + ": " + error.what());
    }
  }
  Repair result{.remaining = context.dry_run ? damage : item.inspect(Reading::kAsNeeded, nullptr)};
  if (!remote && result.remaining.agree()) sync_folders(context, item.location(), item.manifest());
  std::ranges::set_difference(wanted, needed, std::back_inserter(result.repaired));
  return result;
}

Repair repair(Context& context, Item& item, const Differences& damage,
              const std::optional<std::string>& from) {
  return repair(context, nullptr, *local_item(context, item), damage, from);
}

}  // namespace stage
