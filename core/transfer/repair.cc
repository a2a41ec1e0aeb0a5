#include "core/transfer/repair.h"

#include <algorithm>

#include "core/base/escape.h"
#include "core/items/durability.h"
#include "core/items/item_records.h"
#include "core/items/version_name.h"
#include "core/locations/location.h"
#include "core/transfer/patch.h"
#include "core/transfer/transfer.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

// Takes from a source whichever of the `needed` entries it has as the item's manifest lists them.
class RepairTarget final : public Target {
 public:
  RepairTarget(Context& context, Item& item, std::set<std::string>& needed)
      : context_(context),
        item_(item),
        needed_(needed),
        name_(name_without_version(name_of(item.path()))),
        destination_(context, parent_of(item.path())) {}

  Destination& destination() override { return destination_; }
  const std::string& name() const override { return name_; }

  std::optional<Plan> plan(Source& source, Reading reading) override {
    if (reading == Reading::kNone) return std::nullopt;
    std::vector<std::string> offered;
    for (const std::string& path : needed_) {
      const Entry* entry = source.contents().find(path);
      const Entry& listed = *item_.contents().find(path);
      if (entry != nullptr && entry->type == listed.type && entry->size() == listed.size() &&
          entry->target == listed.target) {
        offered.push_back(path);
      }
    }
    if (offered.empty()) return Plan{.item = item_.path(), .reason = "it has none of the files"};
    if (context_.dry_run) {
      for (const std::string& path : offered) needed_.erase(path);
    }
    AccessRule rule = destination_.rule();
    rule.read_only = item_.is_immutable();
    if (rule.shared && may_have_kept_access(source, rule.group)) rule = rule.keeping_access();
    remains_.emplace(context_, item_.path());
    item_.reveal(remains_->contents());
    source.listing().salvage_from(*remains_, item_.contents());
    Plan plan{.action = Action::kPatch,
              .item = item_.path(),
              .reason = "fetching " + some_of(offered),
              .draft = DraftSpec{name_, entries_at(source.contents(), offered), rule, false,
                                 item_.path()}};
    plan.draft.choose_forms(source.contents(), item_.header().packing, item_.contents());
    return plan;
  }

  std::string publish(Source& source, const Plan& plan, Draft& draft) override {
    const auto is_right = [&](const Entry& entry) {
      return std::ranges::equal(source.contents().pieces_of(entry),
                                item_.contents().pieces_of(*item_.contents().find(entry.path)));
    };
    for (const Entry* entry : plan.draft.wanted) {
      if (entry->is_file() && is_output(entry->path) && is_right(*entry)) set_aside(entry->path);
    }
    patch(context_, draft, item_.path(), is_right);
    for (const Entry* entry : plan.draft.wanted) {
      if (is_right(*entry)) needed_.erase(entry->path);
    }
    return item_.path();
  }

 private:
  // A result or a log that differs was written again, and may exist nowhere else.
  void set_aside(const std::string& path) const {
    constexpr int kMaxKept = 100;
    const Entry* present = remains_->contents().find(path);
    if (present == nullptr || !present->is_file() || present->form.is_packed()) return;
    const Folder folder = open_resolved(context_.disk, parent_of(join(item_.path(), path)));
    for (int number = 1; number <= kMaxKept; ++number) {
      const std::string kept = name_of(path) + "." + std::to_string(number) + ".edited";
      if (!folder.rename_if_free(name_of(path), folder, kept)) continue;
      folder.sync();
      return context_.reporter.warn("kept the changed " + path + " as " + folder.path_of(kept));
    }
    throw Error(Failure::kUsage, "too many changed versions of " + path + " are kept",
                "move the .edited files out of " + folder.path());
  }

  // A rescue adds no readers, unless a person has promoted it, or it shows that it was shared: it
  // lets in a group that its source keeps out.
  bool may_have_kept_access(const Source& source, std::uint32_t group) const {
    if (item_.header().kind != ItemKind::kRescue) return false;
    const auto record = Records(context_, destination_.path()).item_at(item_.path());
    if (record && record->kind == ItemKind::kPromote) return false;
    return !group_can_enter({item_.status().mode, item_.status().group}, group) ||
           group_can_enter(source.gate(), group);
  }

  Context& context_;
  Item& item_;
  std::set<std::string>& needed_;
  const std::string name_;
  Destination destination_;
  std::optional<Listing> remains_;  // Of the item: its good pieces are not fetched again.
};

// Any of these may hold anything: only files with the right hashes are used.
std::vector<std::string> places_to_repair_from(Context& context, const Item& item) {
  std::vector<std::string> places;
  const Provenance& from = item.header().provenance;
  const std::string& source = from.root.empty() ? from.source : from.root;
  if (source.starts_with('/')) places.push_back(source);
  for (const ItemRecord& record : recorded_items(context)) {
    const bool is_kin =
        record.id == item.header().id ||
        name_without_version(name_of(record.path)) == name_without_version(name_of(item.path()));
    if (is_kin && record.path != item.path() && record.path != source)
      places.push_back(record.path);
  }
  return places;
}

}  // namespace

std::set<std::string> replaceable(Context& context, Item& item, const Differences& damage) {
  std::set<std::string> paths(damage.missing.begin(), damage.missing.end());
  for (const std::string& path : damage.changed) {
    const std::optional<FileStatus> present = context.disk.status_of(join(item.path(), path));
    if (item.contents().find(path)->type == FileType::kFolder ||
        (present && present->type == FileType::kFolder)) {
      std::erase_if(paths, [&](const std::string& other) { return is_within(other, path); });
    } else {
      paths.insert(path);
    }
  }
  return paths;
}

Repair repair(Context& context, Item& item, const Differences& damage,
              const std::optional<std::string>& from) {
  if (!item.is_mine()) {
    throw Error(Failure::kDenied,
                "only its owner " + user_name(item.status().owner) + " can repair " + item.path() +
                    " (" + damage.describe() + ")",
                "ask them, or pull its source to get a copy of your own");
  }
  const std::set<std::string> wanted = replaceable(context, item, damage);
  std::set<std::string> needed = wanted;
  std::vector<std::string> places = places_to_repair_from(context, item);
  if (from) places.insert(places.begin(), *from);
  for (const std::string& path : places) {
    if (needed.empty()) break;
    try {
      SourceSpec spec = SourceSpec::of(place_at(context, path));
      if (path == item.header().provenance.root) {  // It may hold a whole run.
        std::ranges::copy_if(needed, std::back_inserter(spec.names), [&](const std::string& name) {
          return context.disk.status_of(join(path, name)).has_value();
        });
        if (spec.names.empty()) continue;
      }
      spec.force = true;  // A copy that is damaged elsewhere will do.
      spec.keeps_dangling_links = true;
      RepairTarget target(context, item, needed);
      transfer(context, spec, target, {});
    } catch (const Error& error) {
      if (error.failure() == Failure::kStopped || error.failure() == Failure::kNoRoom) throw;
      context.reporter.warn("cannot repair from " + path + ": " + error.what());
    }
  }
  Repair result{.remaining = context.dry_run ? damage : item.inspect(Reading::kAsNeeded)};
  if (result.remaining.agree()) sync_folders(context, item.path(), item.contents());
  std::ranges::set_difference(wanted, needed, std::back_inserter(result.repaired));
  return result;
}

}  // namespace stage
