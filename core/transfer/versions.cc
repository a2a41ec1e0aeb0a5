#include "core/transfer/versions.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/base/escape.h"
#include "core/holds/hold.h"
#include "core/items/durability.h"
#include "core/items/version_name.h"
#include "core/space/copies.h"
#include "core/transfer/patch.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

// What was taken by force is never an answer to a command that did not say so.
bool may_serve(const Item& version, const Source& source) {
  return version.header().damage.empty() || source.spec().force;
}

Packing packing_in(Context& context, const std::string& folder, ItemKind kind,
                   const TransferOptions& options) {
  if (kind == ItemKind::kPull) return Packing::kPlain;
  const Tier* tier = context.tier_of(folder);
  return options.packing.value_or(tier != nullptr ? tier->compress : Packing::kPlain);
}

void sync_unstamped_names(Context& context, Item& item) {
  if (!item.is_mine() || !has_unstamped_names(item.contents())) return;
  context.keep_books("sync " + item.path(),
                     [&] { sync_folders(context, item.path(), item.contents()); });
}

Differences compare_content(Item& version, Source& source) {
  Differences differences = compare(version.contents(), source.contents());
  differences.ignore_python_cache();
  return differences;
}

// For a source that lacks some of the item's files. Reads only what no stamp vouches for, and only
// up to the first difference.
bool is_saved_anew(Item& item, Source& source) {
  const LoadedFiles loaded = loaded_files(item.contents());
  if (item.is_mine()) item.recall(source.contents());
  std::vector<std::string> unread = compare_content(item, source).unread;
  std::erase_if(unread, [&](const std::string& path) { return !loaded.is_bulk(path); });
  source.listing().hash(unread, {.while_equal_to = &item.contents()});
  Differences found = compare_content(item, source);
  const auto is_folder_in = [](const Contents& tree) {
    return [&tree](const std::string& path) { return tree.find(path)->type == FileType::kFolder; };
  };
  std::erase_if(found.missing, is_folder_in(item.contents()));
  std::erase_if(found.extra, is_folder_in(source.contents()));
  return loaded.is_saved_anew(found.missing, found.changed, found.extra);
}

void sort_newest_first(std::vector<Item>& items) {
  std::ranges::sort(items, [](const Item& a, const Item& b) {
    return std::tie(b.header().provenance.time, a.path()) <
           std::tie(a.header().provenance.time, b.path());
  });
}

}  // namespace

Error too_many_twins(const std::string& name, const std::string& folder) {
  return {Failure::kUsage, "too many edited versions of " + name + " in " + folder,
          "remove some of them, or choose a name with --as"};
}

Digest id_of_form(const Digest& id, Packing packing) {
  if (packing == Packing::kPlain) return id;
  return Xxh128().add_digest(id).add_text(to_string(packing)).digest();
}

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
  sort_newest_first(versions);
  return versions;
}

Versions::Versions(Context& context, const std::string& folder, std::string name, ItemKind kind,
                   const TransferOptions& options)
    : context_(context),
      destination_(context, folder),
      name_(std::move(name)),
      kind_(kind),
      options_(options),
      packing_(packing_in(context, folder, kind, options)),
      records_(context, folder),
      publications_(context) {
  check_item_name(name_);
}

AccessRule Versions::rule() const {
  AccessRule rule = destination_.rule();
  rule.read_only = true;
  if (options_.keeps_access) return rule.keeping_access();
  return options_.admits_guests ? rule : rule.without_guests();
}

std::optional<Plan> Versions::plan(Source& source, Reading reading) {
  if (!source.is_version_in(destination_.path(), name_)) {
    source.check_apart_from(join(destination_.path(), name_));
  }
  std::vector<Item> versions = find_versions(context_, destination_.path(), name_);
  // An intact version is better than one that must be mended first.
  std::optional<Plan> mending;
  for (Item& version : versions) {
    std::optional<Plan> plan = plan_for(version, source, reading);
    if (plan && (versions.size() > 1 || name_ != name_of(source.spec().path)))
      make_newest_promote(version);
    if (plan && plan->action == Action::kNone) return plan;
    if (!mending) mending = std::move(plan);
  }
  if (reading == Reading::kNone) return std::nullopt;
  if (mending) return mending;
  const bool has_versions = !versions.empty();
  check_not_purged(source, std::move(versions));
  source.examine();
  return plan_new_version(source, has_versions);
}

bool Versions::holds_source(Item& version, Source& source, Reading reading) {
  Contents& contents = source.contents();
  if (!may_serve(version, source) || version.header().packing != packing_ ||
      !compare_content(version, source).agree()) {
    return false;
  }
  version.recall(contents);
  const Differences differences = compare_content(version, source);
  if (!differences.agree() || differences.identical()) return differences.identical();
  if (reading == Reading::kNone) return false;

  source.listing().hash(differences.unread, {.while_equal_to = &version.contents()});
  if (!compare_content(version, source).identical()) return false;
  source.check_unchanged();
  return true;
}

std::optional<Plan> Versions::plan_for(Item& version, Source& source, Reading reading) {
  if (!version.is_readable() || !holds_source(version, source, reading)) return std::nullopt;
  if (options_.verify && reading == Reading::kNone) return std::nullopt;
  const Differences state = version.inspect(options_.verify ? Reading::kEverything : reading);
  if (state.identical()) {
    version.remember_source(source.contents());
    version.sync_name();
    if (version.is_mine() && version.header().kind == kind_ &&
        version.header().provenance.source == source.spec().path)
      remember(version.path(), version.header().id, source.spec().path);
    sync_unstamped_names(context_, version);
    return Plan{.item = version.path(), .reason = kItemIsUnchanged};
  }
  if (reading == Reading::kNone) return std::nullopt;

  if (state.is_edited()) {
    context_.reporter.warn(version.path() + " was edited or damaged after it was published (" +
                           state.describe() + "); leaving it as it is");
    return std::nullopt;
  }
  if (!version.is_mine()) {
    context_.reporter.warn(version.path() + " is damaged (" + state.describe() +
                           "), and only its owner " + user_name(version.status().owner) +
                           " can repair it");
    return std::nullopt;
  }
  Plan plan{.action = Action::kPatch,
            .item = version.path(),
            .reason = "it has lost " + some_of(state.missing),
            .draft = DraftSpec{name_, entries_at(source.contents(), state.missing), rule(), false,
                               version.path()}};
  plan.draft.choose_forms(source.contents(), packing_, version.contents());
  return plan;
}

Plan Versions::plan_new_version(Source& source, bool has_versions) {
  const bool is_taken = context_.disk.status_of(join(destination_.path(), name_)).has_value();
  Plan plan{.action = Action::kPublish,
            .item = join(destination_.path(), name_),
            .reason = "a new item",
            .draft = DraftSpec{name_, all_entries(source.contents()), rule()}};
  plan.draft.choose_forms(source.contents(), packing_);
  if (has_versions) {
    plan.reason = "no intact version there has this content";
    if (packing_ != Packing::kPlain) plan.reason += " in this form";
  } else if (is_taken && has_lost_manifest(context_, plan.item)) {
    plan.reason = "it has lost its manifest; it keeps its path if the content is the same";
  } else if (is_taken) {
    plan.reason = plan.item + " is not an item that stage can use, and stays as it is";
    context_.reporter.warn(plan.reason);
  } else if (is_reserved(name_, std::nullopt)) {
    plan.reason = "it is gone; it returns at its old path if the content is the same";
  }
  if (is_taken || is_reserved(name_, std::nullopt)) plan.item += "@ID";
  return plan;
}

// On a purged tier, a source that lacks old files which an item made from it has was not edited,
// unless it was saved anew.
void Versions::check_not_purged(Source& source, std::vector<Item> versions) {
  const SourceSpec& spec = source.spec();
  const Tier* tier = context_.tier_of(spec.root);
  if (spec.force || tier == nullptr || !tier->purge_after) return;
  for (const ItemRecord& record : recorded_items(context_, name_of(spec.path))) {
    if (auto item = Item::find_usable(context_, record.path)) versions.push_back(std::move(*item));
  }
  sort_newest_first(versions);
  for (Item& item : versions) {
    if (!item.is_made_from(spec.path, spec.selection()) || !item.is_readable()) continue;
    std::vector<std::string> lost = compare_content(item, source).missing;
    std::erase_if(lost, [&](const std::string& path) {
      const Entry& entry = *item.contents().find(path);
      return !entry.is_file() || spec.is_dropped_leftover(path) ||
             !may_be_purged(entry.purge_clock, *tier->purge_after, context_.caller.now());
    });
    if (!lost.empty() && !is_saved_anew(item, source)) {
      const std::optional<ItemRecord> record =
          Records(context_, parent_of(item.path())).item_at(item.path());
      throw PurgedError(spec.path, lost,
                        record && find_own_item(context_, *record) ? item.path() : "");
    }
    // A rescue takes what is left, so it does not show that anyone has accepted a loss.
    if (item.header().kind != ItemKind::kRescue) return;
  }
}

std::string Versions::publish(Source& source, const Plan& plan, Draft& draft) {
  if (plan.action == Action::kPublish) return publish_new_version(source, draft);
  patch(context_, draft, plan.item);
  Item item = Item::open(context_, plan.item);
  item.remember_source(source.contents());
  // The files that were moved have new stamps, so this reads them back.
  const Differences state = item.inspect(Reading::kAsNeeded);
  if (!state.identical()) throw ChangedError(plan.item);
  sync_unstamped_names(context_, item);
  return plan.item;
}

std::string Versions::publish_new_version(Source& source, Draft& draft) {
  const ManifestHeader header = source.header_for(kind_, packing_);
  draft.write_manifest(header);
  const Digest id = source.contents().id();
  const Amount size{draft.contents().stored_bytes(), source.contents().files()};
  const Folder& parent = destination_.make();
  for (const std::string& name : names_for(id)) {
    const std::string path = join(destination_.path(), name);
    const ItemRecord record{path, id, kind_, size, draft.id(), packing_};
    const bool is_others = is_reserved(name, std::nullopt) && !is_reserved(name, id);
    if (!is_others && !parent.status_of(name) && records_.reserve(record)) {
      remember(path, id, header.provenance.source);
      if (kind_ == ItemKind::kPull)
        lease(context_, path);  // Or another pull could evict it at once.
      if (draft.publish(parent, name)) return path;
    }
    const bool is_restored = !is_others && restore_manifest(source, draft, record);
    if (is_restored) remember(path, id, header.provenance.source);
    // Losing the race to publish the same content is success. This may also be a version that the
    // plan passed over, so it is read as closely as it was then.
    const Reading reading = options_.verify ? Reading::kEverything : Reading::kAsNeeded;
    std::optional<Item> winner = Item::find_usable(context_, path);
    if (winner && winner->is_immutable() && may_serve(*winner, source) &&
        winner->header().id == id && winner->header().packing == packing_ &&
        winner->is_readable() && winner->inspect(reading).identical()) {
      winner->sync_name();
      return path;
    }
    if (is_restored) throw ChangedError(path);  // The draft is used up.
  }
  throw too_many_twins(name_, destination_.path());
}

// Makes an item again of what the purge has left of one, if that is known to have had the draft's
// content. Only what is missing is moved in, and the manifest comes last.
bool Versions::restore_manifest(Source& source, Draft& draft, const ItemRecord& record) {
  const std::string& path = record.path;
  const std::optional<FileStatus> status = context_.disk.status_of(path);
  if (packing_ != Packing::kPlain || !status || status->type != FileType::kFolder ||
      !context_.is_mine(*status) || !has_lost_manifest(context_, path))
    return false;
  Listing left(context_, path);
  const auto compare_left = [&] {
    Differences now = compare(source.contents(), left.contents());
    now.set_aside_additions(source.contents());
    return now;
  };
  const Differences by_size = compare_left();
  const bool is_known = name_of(path) != name_ || is_reserved(name_, record.id);
  if (by_size.is_edited() || (!is_known && !by_size.missing.empty())) return false;
  left.hash(by_size.unread, {.from_storage = true, .while_equal_to = &source.contents()});
  const Differences state = compare_left();
  if (state.is_edited() || !state.unread.empty() || !records_.reserve(record)) return false;

  if (kind_ == ItemKind::kPull) lease(context_, path);
  const Folder top = open_resolved(context_.disk, path);
  const Folder own = make_folder(top, kStateFolder, {status->mode, status->group});
  patch(context_, draft, path,
        [&](const Entry& entry) { return left.contents().find(entry.path) == nullptr; });
  const Folder drafted = draft.item().open_folder(kStateFolder);
  for (const char* file : {kStampsFile, kManifestFile}) drafted.rename(file, own, file);
  own.sync();
  Item::open(context_, path).remember_stored(left.contents());
  return true;
}

// Automatic copies are many, and nobody asks for them by a printed path.
void Versions::remember(const std::string& path, const Digest& id,
                        const std::string& source) const {
  if (kind_ != ItemKind::kRescue) publications_.remember({path, id, packing_, kind_, source});
}

// A name stands for its newest promote, which may be one of content that it has had before.
void Versions::make_newest_promote(const Item& version) const {
  if (kind_ != ItemKind::kPromote) return;
  context_.keep_books("record the promote of " + version.path(), [&] {
    const std::optional<ItemRecord> own = records_.item_at(version.path());
    if (!own || own->kind != ItemKind::kPromote || !find_own_item(context_, *own)) return;
    const auto is_later = [&](const ItemRecord& other) {
      return other.kind == ItemKind::kPromote && other.id != own->id && other.time > own->time;
    };
    if (std::ranges::any_of(records_.items(name_), is_later)) records_.reserve(*own);
  });
}

// Content that was here before returns at its old path.
std::vector<std::string> Versions::names_for(const Digest& id) const {
  const Digest of_form = id_of_form(id, packing_);
  std::vector<std::string> names{name_};
  for (int attempt = 1; attempt <= kMaxEditedTwins; ++attempt) {
    names.push_back(version_name(name_, of_form, attempt));
  }
  if (is_reserved(names[1], id) && !is_reserved(names[0], id)) std::swap(names[0], names[1]);
  return names;
}

bool Versions::is_reserved(const std::string& name, const std::optional<Digest>& id) const {
  const std::string path = join(destination_.path(), name);
  const auto is_for_it = [&](const auto& record) {
    return record.kind != ItemKind::kCopy &&
           (!id || (record.id == *id && record.packing == packing_));
  };
  if (const std::optional<ItemRecord> record = records_.item_at(path)) return is_for_it(*record);
  const std::optional<Publication> published = publications_.at(path);
  return published && is_for_it(*published);
}

}  // namespace stage
