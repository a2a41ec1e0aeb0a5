#include "core/locations/lookup.h"

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/items/item.h"
#include "core/items/item_records.h"
#include "core/items/purged_items.h"
#include "core/items/remote_rescues.h"
#include "core/items/version_name.h"
#include "core/locations/tagged.h"
#include "core/locations/unrecorded.h"
#include "core/tiers/state.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

constexpr std::size_t kMaxLineage = 8;

// Something that fits the name, with the places that a choice of it leads to.
struct Candidate {
  NameMatch facts;
  ResolvedLocation place;
  ResolvedLocation first_source;  // The last place in `facts.lineage`.
  std::optional<ResolvedLocation>
      nearest_promote;  // The first place in its lineage that was promoted.
};

// Strips the "@ID" from the last name of `path`.
std::string path_without_version(const std::string& path) {
  return join(parent_of(path), name_without_version(name_of(path)));
}

NameMatch::ItemFacts item_facts(Context& context, const std::string& path,
                                const ManifestHeader& header) {
  const std::string name = name_without_version(name_of(path));
  const Provenance& from = header.provenance;
  return {.content_id = header.id.hex(),
          .published = from.time,
          .unversioned_source = path_without_version(from.source),
          .is_editable = header.kind == ItemKind::kCopy,
          .is_filtered = !from.selection.empty(),
          .is_packed = !header.form.is_plain(),
          .is_lasting = is_lasting(context, path),
          .has_chosen_name = name != name_without_version(name_of(from.source)) &&
                             !(header.checkpoint && header.checkpoint->name == name)};
}

// Gathers everything that fits a bare name. policies/name_matches.h chooses among the results.
class NameSearch {
 public:
  NameSearch(Context& context, std::string name)
      : context_(context),
        name_(std::move(name)),
        records_(recorded_items(context, name_without_version(name_))) {
    const std::optional<ResolvedLocation> named = locate_name(context, name_);
    if (named) add(*named);
    if (!context.caller.working_folder.empty()) add_if_there(context.caller.absolute(name_));
    for (const Tier& tier : context.settings.tiers) {
      if (tier.is_ram()) continue;  // It holds only recorded copies.
      for (const char* folder : {kPulledFolder, kModelsFolder}) {
        add_if_there(join(join(tier.path, folder), name_));
      }
    }
    add_recorded(name_, [](const ItemRecord& record) { return record.kind != ItemKind::kCopy; });
    add_published();
    // What `stage copy` made has a name only by way of its path, so it counts only if nothing else
    // has the name.
    if (candidates_.empty()) add_recorded(name_, [](const ItemRecord&) { return true; });
    if (named) add_items_made_from(*named);
    if (candidates_.empty()) add_unrecorded();
    drop_remains();
  }

  LookupResult choose(Prefer prefer) const {
    if (candidates_.empty()) throw unanswered_.value_or(not_found());
    if (unanswered_) context_.reporter.warn(unanswered_->what());
    std::vector<NameMatch> matches;
    for (const Candidate& candidate : candidates_) matches.push_back(candidate.facts);
    if (!are_all_related(matches)) throw ambiguous();

    const bool has_version = name_ != name_without_version(name_);
    const MatchChoice choice = choose_match(matches, prefer, has_version, context_.caller.user.id);
    const Candidate& best = candidates_[choice.index];
    if (choice.hidden_source) {
      context_.reporter.note("'" + name_ + "' means the promoted copy " + best.place.path +
                             "; to use " + matches[*choice.hidden_source].path +
                             " as it is now, give that path");
    }
    if (choice.is_promote) return {best.place, best.place.path, best.facts.origin};
    if (prefer == Prefer::kItem || has_version) return {best.place, best.place.path};

    // A pulled item follows its source, but no further back than to a promoted item.
    ResolvedLocation source = best.nearest_promote.value_or(best.first_source);
    source.name = best.place.name;
    if (best.nearest_promote) return {source, source.path, best.facts.origin};
    return {source, best.facts.origin};
  }

 private:
  // Adds the items that the user's own records list under the name. On a purged tier, those items
  // may have lost their manifests and the tier's records.
  void add_published() {
    const std::string base = name_without_version(name_);
    for (const Publication& one : Publications(context_).named(base)) {
      if (name_ != base && name_ != name_of(one.path)) continue;
      add_if_there(one.path);
      if (name_ != base || one.kind != ItemKind::kPull || !one.source.starts_with('/') ||
          has(one.source) || !has(one.path) || !has_lost_manifest(context_, one.path))
        continue;
      add_if_there(one.source);
      if (has(one.source))
        candidates_.back().place.name = name_;  // The item's name may come from --as.
    }
  }

  // Drops the remains of items that have lost their manifests, unless nothing else fits the name.
  void drop_remains() {
    if (candidates_.size() < 2) return;
    const bool has_promote = std::ranges::any_of(
        candidates_, [](const Candidate& c) { return c.facts.promoted.has_value(); });
    std::vector<Candidate> whole;
    for (const Candidate& c : candidates_) {
      bool is_lost = false;
      if (!c.facts.item && c.place.is_folder()) {
        context_.best_effort([&] { is_lost = has_lost_manifest(context_, c.place.path); });
      }
      // The remains of a promote are kept, or the name would come to stand for its source.
      const std::optional<Publication> published =
          is_lost && !has_promote ? Publications(context_).at(c.place.path) : std::nullopt;
      if (!is_lost || (published && published->kind == ItemKind::kPromote)) whole.push_back(c);
    }
    if (!whole.empty()) candidates_ = std::move(whole);
  }

  bool has(const std::string& path) const {
    return std::ranges::any_of(candidates_, [&](const auto& c) { return c.place.path == path; });
  }

  void add(const ResolvedLocation& place) {
    if (!has(place.path)) candidates_.push_back(candidate_at(place));
  }

  void add_if_there(const std::string& path) {
    try {
      const ResolvedLocation place = place_at(context_, path);
      if (place.status) add(place);
    } catch (const Error& error) {
      if (error.code() == ETIME) {
        if (!unanswered_) unanswered_ = error;
        return;
      }
      if (error.failure() != Failure::kDenied) throw;
      // A folder that is closed to the user is normal. A link that stage refuses to follow, which
      // has no errno, deserves a warning.
      error.code() != 0 ? context_.reporter.detail(error.what())
                        : context_.reporter.warn(error.what());
    }
  }

  template <typename Wanted>
  void add_recorded(const std::string& name, Wanted wanted) {
    const std::string base = name_without_version(name);
    for (const ItemRecord& record : name == name_ ? records_ : recorded_items(context_, base)) {
      if (wanted(record) && (name == base || name == name_of(record.path)) && is_credible(record))
        add_if_there(record.path);
    }
  }

  void add_unrecorded() {
    for (const std::string& path : unrecorded_items(context_, recorded_items(context_))) {
      if (name_ == name_of(path) || name_ == name_without_version(name_of(path)))
        add_if_there(path);
    }
  }

  // Anyone can write a record, so a teammate's record counts only if its path looks like an item.
  bool is_credible(const ItemRecord& record) const {
    if (record.owner == context_.caller.user.id) return true;
    try {
      return context_.disk.status_of(join(record.path, kStateFolder)).has_value();
    } catch (const Error& error) {
      if (error.failure() != Failure::kDenied) throw;
      return false;
    }
  }

  std::optional<ItemRecord> record_of(const Item& item) const {
    const auto known = std::ranges::find(records_, item.path(), &ItemRecord::path);
    if (known != records_.end()) return *known;
    return Records(context_, parent_of(item.path())).item_at(item.path());
  }

  // Owning the files is not enough. A `cp -r` of a teammate's item belongs to the caller, but the
  // teammate wrote its manifest.
  bool was_published_by_caller(const Item& item) const {
    if (!item.is_mine()) return false;
    if (const auto record = record_of(item))
      return record->owner == context_.caller.user.id && record->id == item.header().id;
    const std::optional<Publication> published = Publications(context_).at(item.path());
    return published && published->id == item.header().id;
  }

  // Returns when `item` was last promoted, if ever. The manifest has only the first publication. A
  // later promote of the same content shows only in the record, which must be the owner's. The
  // rescue of a promoted item has that item's time.
  std::optional<Time> time_of_promote(const Item& item) const {
    const auto record = record_of(item);
    if (record && record->kind == ItemKind::kPromote && record->id == item.header().id &&
        record->owner == item.status().owner)
      return std::max(record->time, item.header().provenance.time);
    if (item.header().kind != ItemKind::kPromote) return item.header().provenance.promoted;
    return item.header().provenance.time;
  }

  // Adds the items that were made from `source`. An entry of `names:` usually has another name than
  // they do.
  void add_items_made_from(const ResolvedLocation& source) {
    add_recorded(source.name, [&](const ItemRecord& record) {
      const std::optional<Item> item = Item::find_usable(context_, record.path);
      return item && item->is_immutable() && item->header().provenance.source == source.path;
    });
  }

  // Gathers the facts about `place`, following its manifests back from source to source.
  Candidate candidate_at(const ResolvedLocation& place) const {
    Candidate candidate{.place = place, .first_source = place};
    NameMatch& facts = candidate.facts;
    facts = {.path = place.path,
             .folder = parent_of(place.path),
             .unversioned_path = path_without_version(place.path),
             .exists = place.status.has_value(),
             .owner = place.status.value_or(FileStatus{}).owner,
             .lineage = {place.path},
             .origin = place.path};
    std::optional<Item> item = Item::find_usable(context_, place.path);
    while (item && facts.lineage.size() < kMaxLineage) {
      const std::optional<Time> promoted =
          candidate.nearest_promote ? std::nullopt : time_of_promote(*item);
      if (promoted) candidate.nearest_promote = candidate.first_source;
      if (!facts.item) {
        facts.item = item_facts(context_, place.path, item->header());
        if (name_without_version(name_of(place.path)) == name_) facts.promoted = promoted;
      }
      // What `stage copy` made may be edited, so it is a source in its own right.
      if (!item->is_immutable() || !item->header().provenance.source.starts_with('/')) break;
      facts.origin = item->header().provenance.source;
      const std::optional<ResolvedLocation> source = trusted_source(*item);
      if (!source) break;
      candidate.first_source = *source;
      facts.lineage.push_back(source->path);
      item = Item::find_usable(context_, source->path);
    }
    return candidate;
  }

  // Returns the source that the item's manifest names, if it exists and can be trusted. A
  // teammate's manifest must not steer a pull to the caller's private files.
  std::optional<ResolvedLocation> trusted_source(const Item& item) const {
    try {
      ResolvedLocation source = place_at(context_, item.header().provenance.source);
      if (!source.status) return std::nullopt;
      const Tier* tier = context_.tier_of(resolve_path(context_.disk, source.path).path);
      const bool is_common = tier != nullptr && tier->shared && !context_.is_mine(*source.status);
      if (!is_common && !was_published_by_caller(item)) return std::nullopt;
      return source;
    } catch (const Error& error) {
      context_.reporter.detail(error.what());
      return std::nullopt;
    }
  }

  Error ambiguous() const {
    std::vector<std::string> paths;
    std::vector<std::string> origins;
    for (const Candidate& c : candidates_) {
      paths.push_back(c.place.path);
      if (c.facts.origin != c.place.path)
        origins.push_back(c.place.path + " is a copy of " + c.facts.origin);
    }
    return Error(Failure::kUsage, quote(name_) + " could mean any of " + some_of(paths),
                 "give the path of the one that you mean")
        .with_detail(join_list(origins, "; "));
  }

  Error not_found() const {
    if (why_no_tag(name_).empty())
      return {Failure::kNotFound, "there is no tag or version called " + name_,
              "list the tags with: stage tag"};
    if (const auto far = remote_rescues_named(context_, name_); !far.empty()) {
      return {Failure::kNotFound,
              "cannot find '" + name_ + "' here, but it was rescued to " + some_of(far),
              "fetch it with: stage pull " + shell_quote(far.front())};
    }
    std::vector<std::string> tags;
    context_.best_effort([&] {
      for (const TagMove& tag : all_tags(context_)) {
        if (tag.tag.starts_with(name_ + "@")) tags.push_back(tag.tag);
      }
    });
    if (!tags.empty())
      return {Failure::kNotFound, "cannot find '" + name_ + "'",
              "give a tag in full: " + some_of(tags)};
    std::vector<std::string> folders{context_.caller.working_folder};
    for (const Tier& tier : context_.settings.tiers) {
      if (tier.is_ram()) continue;
      for (const char* folder : {kPulledFolder, kModelsFolder})
        folders.push_back(join(tier.path, folder));
    }
    return Error(Failure::kNotFound, "cannot find '" + name_ + "'",
                 "give its full path, or a name from $WORK/models or `stage ls`")
        .with_detail("looked in the setting 'names', among the staged copies, and in " +
                     join_list(folders));
  }

  Context& context_;
  const std::string name_;
  const std::vector<ItemRecord> records_;  // Those of the name and its versions, from all tiers.
  std::vector<Candidate> candidates_;
  std::optional<Error> unanswered_;  // The error of a hung tier, which may hold the name too.
};

// A tag counts as a promoted name. Its pulled copies are called NAME-LABEL, so that they are never
// taken for versions of NAME.
LookupResult match_of_tag(Context& context, const TagMove& tag) {
  const bool is_other_name = context.settings.location_of(tag.tag) ||
                             !recorded_items(context, tag.tag).empty() ||
                             (!context.caller.working_folder.empty() &&
                              context.disk.status_of(context.caller.absolute(tag.tag)));
  if (is_other_name) {
    throw Error(
        Failure::kUsage,
        "'" + tag.tag + "' is both the tag of " + tag.item + " and the name of something else",
        "give the path of the one that you mean");
  }
  const Item item = open_tagged(context, tag.tag, tag.item, tag.id);
  ResolvedLocation place = place_at(context, item.path());
  place.name = replace_all(tag.tag, "@", "-");
  return {place, place.path, tag.tag};
}

}  // namespace

LookupResult look_up(Context& context, const std::string& location, Prefer prefer) {
  if (const std::optional<TagMove> tag = find_tag(context, location))
    return match_of_tag(context, *tag);
  if (is_bare_name(location)) return NameSearch(context, location).choose(prefer);
  ResolvedLocation place = locate_source(context, location);
  // The path that `pull` printed may be a common prefix of an item's files, as for TensorFlow, and
  // then is no file itself.
  if (!place.status) {
    if (const std::optional<Item> holder = Item::loaded_at(context, place.path))
      place = place_at(context, holder->path());
  }
  return {place, place.path};
}

ResolvedLocation look_up_existing(Context& context, const std::string& location, Prefer prefer) {
  ResolvedLocation place = look_up(context, location, prefer).place;
  if (!place.status) throw place.absence();
  return place;
}

void refuse_name_in_current_folder(Context& context, const std::string& location,
                                   const std::string& path) {
  if (!is_bare_name(location) || context.caller.working_folder.empty()) return;
  ResolvedLocation here;
  context.best_effort([&] { here = locate_path(context, location); });
  if (!here.status || here.path == path) return;
  throw Error(
      Failure::kUsage, quote(location) + " is in the current folder, and is also the copy " + path,
      "write " + shell_quote("./" + location) + " for the one here, or give the copy's path");
}

}  // namespace stage
