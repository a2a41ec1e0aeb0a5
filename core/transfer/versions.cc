#include "core/transfer/versions.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/base/escape.h"
#include "core/items/purged_items.h"
#include "core/items/version_name.h"
#include "core/tiers/own_names.h"
#include "core/transfer/purged_source.h"
#include "io/base/error.h"
#include "io/base/path.h"

namespace stage {
namespace {

// An edited version keeps its name, so its content is published again under a numbered name.
constexpr int kMaxEditedVersions = 99;

ItemCondition condition_of(const Differences& state) {
  if (state.identical()) return ItemCondition::kIntact;
  return state.is_edited() ? ItemCondition::kEdited : ItemCondition::kLostFiles;
}

// The files that can be executed in the source, but not in `version` or by its manifest.
std::vector<std::string> lacking_execute_bits(StoredFolder& version, const Contents& source) {
  std::vector<std::string> paths;
  if (std::ranges::none_of(source.entries(), &Entry::is_executable)) return paths;
  std::ranges::set_union(lost_execute_bits(source, version.manifest()),
                         lost_execute_bits(source, version.list(source, false)),
                         std::back_inserter(paths));
  return paths;
}

// A pull must print a path that loads, so a tier's settings do not apply to it.
ItemForm form_in(Store& store, ItemKind kind, const TransferOptions& options) {
  if (kind == ItemKind::kPull && store.is_local())
    return {.is_bundled = options.bundles.value_or(false)};
  const ItemForm usual = store.usual_form();
  return {options.packing.value_or(usual.packing), options.bundles.value_or(usual.is_bundled)};
}

// A shard cannot be given the execute bit that a member has gained, so it takes a new version.
bool is_bundled_without_execute_bits(StoredFolder& version, const Contents& source) {
  return version.header().form.is_bundled &&
         std::ranges::any_of(source.entries(), &Entry::is_executable) &&
         !lost_execute_bits(source, version.unbundled()).empty();
}

}  // namespace

std::string version_name_of(const std::string& name, const Digest& id, ItemForm form, int attempt) {
  if (form.is_plain()) return version_name(name, id, attempt);
  return version_name(name, Xxh128().add_digest(id).add_text(to_string(form)).digest(), attempt);
}

Versions::Versions(Context& context, const std::shared_ptr<Store>& store, const std::string& name,
                   ItemKind kind, const TransferOptions& options)
    : Target(store, {name, kind, form_in(*store, kind, options), options.verify}),
      context_(context),
      options_(options) {
  check_item_name(name);
}

AccessRule Versions::rule() const {
  AccessRule rule = store().rule();
  rule.read_only = true;
  // Only the usual folder lets a member remove another's name.
  if (const Tier* tier = store().is_local() ? context_.tier_of(store().location()) : nullptr) {
    rule.group_may_delete = goal().kind == ItemKind::kPull && tier->evicts_for_all() &&
                            store().location() == join(context_.root_of(*tier), kPulledFolder);
  }
  if (options_.keeps_access) return rule.keeping_access();
  return options_.admits_guests ? rule : rule.without_guests();
}

std::optional<Plan> Versions::plan(Source& source, Reading reading) {
  if (!source.is_version_in(store().location(), name())) source.check_apart_from(location());
  StoredFolders versions = store().versions(name());
  // An intact version is better than one that must be mended first.
  std::optional<Plan> mending;
  for (const std::shared_ptr<StoredFolder>& version : versions) {
    std::optional<Plan> plan = plan_for(*version, source, reading);
    if (plan && (versions.size() > 1 || name() != name_of(source.spec().path)))
      store().make_newest_promote(*version);
    if (plan && plan->action == Action::kNone) return plan;
    if (!mending) mending = std::move(plan);
  }
  if (reading == Reading::kNone) return std::nullopt;
  if (mending) return mending;
  std::string why = why_none_fits(versions, source);
  check_not_purged(context_, source, std::move(versions));
  source.examine();
  return plan_new_version(source, std::move(why));
}

// Returns the empty string if there are no `versions`.
std::string Versions::why_none_fits(const StoredFolders& versions, const Source& source) const {
  if (versions.empty()) return {};
  const auto has_same_selection = [&](const std::shared_ptr<StoredFolder>& version) {
    return version->header().provenance.selection == source.spec().selection();
  };
  if (std::ranges::none_of(versions, has_same_selection))
    return "a new copy; the earlier one has a different selection of files, and stays";
  return fmt::format("the source differs from every undamaged {}copy of this name{}",
                     takes_only_promoted() ? "promoted " : "",
                     form().is_plain() ? "" : " that is stored in this form");
}

// Whether only a promoted version may be reused. A promote can reuse any local version, because it
// changes the version's record so that it is never evicted. A remote has no records to change.
bool Versions::takes_only_promoted() const {
  return !store().is_local() && goal().kind == ItemKind::kPromote;
}

VersionFacts Versions::facts_of(StoredFolder& version, const Source& source) const {
  const ManifestHeader& header = version.header();
  return {
      .is_in_other_form = header.form != form(),
      .was_damaged = !header.damage.empty(),
      .accepts_damage = source.spec().force,
      .may_be_dropped = (takes_only_promoted() && header.kind != ItemKind::kPromote) ||
                        (source.spec().promoted && store().is_local() && header.is_mere_rescue()),
      .is_mine = version.is_mine()};
}

// Returns nothing if `version` will not do, or if Reading::kNone cannot show that it will.
std::optional<Plan> Versions::plan_for(StoredFolder& version, Source& source, Reading reading) {
  VersionFacts facts = facts_of(version, source);
  Differences state;
  while (true) {
    switch (judge_version(facts)) {
      case VersionVerdict::kCompare:
        if (!lists_source(version, source, reading) ||
            is_bundled_without_execute_bits(version, source.contents()))
          return std::nullopt;
        facts.content = ContentMatch::kSame;
        break;
      case VersionVerdict::kInspect:
        if (goal().verify && reading == Reading::kNone) return std::nullopt;
        state = version.inspect(goal().verify ? Reading::kEverything : reading, &source);
        if (!state.identical() && reading == Reading::kNone) return std::nullopt;
        facts.condition = condition_of(state);
        break;
      case VersionVerdict::kUse:
      case VersionVerdict::kMend:
        return plan_to_use(version, source, state, reading);
      case VersionVerdict::kLeaveEdited:
        context_.reporter.warn(version.location() +
                               " was edited or damaged after stage wrote it (" + state.describe() +
                               "); leaving it as it is, and not using it");
        return std::nullopt;
      case VersionVerdict::kLeaveToOwner:
        context_.reporter.warn(version.location() + " is damaged (" + state.describe() +
                               "), and only its owner " + version.owner() + " can repair it");
        return std::nullopt;
      case VersionVerdict::kPassOver:
        return std::nullopt;
    }
  }
}

// Modes are no part of an item's identity, so a version gets the execute bits that its source has
// gained. It loses none, since it may stand for other sources too.
std::optional<Plan> Versions::plan_to_use(StoredFolder& version, Source& source,
                                          const Differences& state, Reading reading) {
  std::vector<std::string> paths;
  if (version.is_mine() && !form().is_bundled)
    paths = lacking_execute_bits(version, source.contents());
  if (!paths.empty() && version.make_executable(paths)) paths.clear();
  if (paths.empty() && state.identical()) {
    version.reuse(source, goal());
    return Plan{.item = version.location(), .reason = kItemIsUnchanged};
  }
  if (reading == Reading::kNone) return std::nullopt;
  const std::string reason = state.identical()
                                 ? "the copy lacks the execute bit of " + some_of(paths)
                                 : "the copy has lost " + some_of(state.missing);
  std::ranges::copy(state.missing, std::back_inserter(paths));
  Plan plan = plan_to_mend(version, source, {.name = name(), .rule = rule()});
  const Contents& written = plan.written(source).contents();
  plan.reason = reason;
  plan.draft.wanted = entries_at(written, paths);
  plan.draft.choose_forms(written, form().packing, version.manifest());
  return plan;
}

Plan Versions::plan_new_version(Source& source, std::string why_no_version_fits) {
  const bool is_taken = store().type_of(name()).has_value();
  const bool is_reserved = !is_taken && store().published_as(name());
  Plan plan{Action::kPublish, location(), "a new copy", DraftSpec{.name = name(), .rule = rule()}};
  plan.take_all(source, form());
  if (!why_no_version_fits.empty()) {
    plan.reason = std::move(why_no_version_fits);
  } else if (is_taken && store().is_local() && has_lost_manifest(context_, plan.item)) {
    plan.reason =
        "the earlier copy has lost stage's list of its files; its path is reused if the content is "
        "the same";
  } else if (is_taken) {
    plan.reason = plan.item +
                  " exists but is not a usable staged copy; it is left alone, and the new copy "
                  "gets another name";
    context_.reporter.warn(plan.reason);
  } else if (is_reserved) {
    plan.reason = "the earlier copy is gone; its path is reused if the content is the same";
  }
  if (!is_taken && !is_reserved) return plan;
  plan.item += "@ID";
  if (!store().has_renames() && !context_.dry_run) {
    plan.draft.name = choose_name(source.hash_all(), [&](const std::string& name, NameUse use) {
      return use != NameUse::kOtherContent && !store().type_of(name);
    });
  }
  return plan;
}

std::string Versions::publish(Source& source, const Plan& plan, StoreDraft& draft) {
  if (plan.action == Action::kPublish) return publish_new_version(source, draft);
  draft.mend([](const Entry&) { return true; });
  const std::shared_ptr<StoredFolder> item = store().find_item(store().name_at(plan.item));
  // The files that were moved in have new stamps, so this reads them back.
  if (!item || !item->inspect(Reading::kAsNeeded, &source).identical())
    throw ChangedError(plan.item);
  item->reuse(source, goal());
  return plan.item;
}

// Publishes the draft under the first name that is free, unless an earlier name turns out to hold
// the same content. Returns the item's location.
std::string Versions::publish_new_version(Source& source, StoreDraft& draft) {
  const Digest id = source.contents().id();
  return store().location(choose_name(id, [&](const std::string& name, NameUse use) {
    if (use != NameUse::kOtherContent && draft.publish_version(name)) return true;
    // Losing the race to publish the same content is success. The name may also hold a version that
    // the plan passed over, so it is read as closely as it was then.
    const std::shared_ptr<StoredFolder> rival = store().find_item(name);
    const Reading reading = goal().verify ? Reading::kEverything : Reading::kAsNeeded;
    if (!rival || rival->header().kind == ItemKind::kCopy || rival->header().id != id ||
        judge_version(facts_of(*rival, source)) == VersionVerdict::kPassOver ||
        !rival->is_readable() || is_bundled_without_execute_bits(*rival, source.contents()) ||
        !rival->inspect(reading, &source).identical()) {
      return false;
    }
    rival->reuse(source, goal());
    return true;
  }));
}

// Offers `take` the names that the content `id` may have, the best first, until it accepts one.
std::string Versions::choose_name(
    const Digest& id, const std::function<bool(const std::string&, NameUse)>& take) const {
  std::vector<std::string> names{name()};
  for (int attempt = 1; attempt <= kMaxEditedVersions; ++attempt)
    names.push_back(version_name_of(name(), id, form(), attempt));
  const NameUse versioned = use_of(names[1], id);
  // Only a versioned name that is in use can come first, so most items need no second look.
  if (versioned != NameUse::kFree && prefers_versioned_name(use_of(names[0], id), versioned))
    std::swap(names[0], names[1]);
  for (const std::string& name : names) {
    if (take(name, use_of(name, id))) return name;
  }
  throw Error(Failure::kUsage,
              "too many edited versions of " + name() + " in " + store().location(),
              "choose another name with --as, or remove some of them with stage rm");
}

NameUse Versions::use_of(const std::string& name, const Digest& id) const {
  const std::optional<PublishedContent> published = store().published_as(name);
  if (!published) return NameUse::kFree;
  return published->id == id && published->form == form() ? NameUse::kThisContent
                                                          : NameUse::kOtherContent;
}

Outcome transfer_version(Context& context, const SourceSpec& spec,
                         const std::shared_ptr<Store>& store, const std::string& name,
                         ItemKind kind, const TransferOptions& options) {
  Versions versions(context, store, name, kind, options);
  return transfer(context, spec, versions, options);
}

}  // namespace stage
