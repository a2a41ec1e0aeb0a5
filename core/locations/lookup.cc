#include "core/locations/lookup.h"

#include <algorithm>
#include <cerrno>
#include <tuple>
#include <utility>
#include <vector>

#include "core/items/item.h"
#include "core/items/item_records.h"
#include "core/items/purged_items.h"
#include "core/items/version_name.h"
#include "core/locations/unrecorded.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

constexpr std::size_t kMaxLineage = 8;

struct Candidate {
  Place place;
  std::optional<ManifestHeader> header;  // If it is an item.
  std::optional<Time> promoted;          // When it was last promoted, if under this very name.
  std::vector<Place> lineage;            // Itself, its source, the source's source...
  std::optional<Place> fixed;            // The first of those that was promoted.
  std::string origin;                    // The last source that is named, trusted or not.
};

// What all versions of a name in one folder have in common.
std::string path_without_version(const std::string& path) {
  return join(parent_of(path), name_without_version(name_of(path)));
}

// Whether it was promoted with --as. Many runs have a checkpoint-500, but a chosen name is one
// thing.
bool has_chosen_name(const Candidate& c) {
  const std::string name = name_without_version(name_of(c.place.path));
  return name != name_without_version(name_of(c.header->provenance.source)) &&
         !(c.header->checkpoint && c.header->checkpoint->name == name);
}

class Search {
 public:
  Search(Context& context, std::string name) : context_(context), name_(std::move(name)) {
    const std::optional<Place> named = locate_name(context, name_);
    if (named) add(*named);
    if (!context.caller.working_folder.empty()) add_if_there(context.caller.absolute(name_));
    for (const Tier& tier : context.settings.tiers) {
      for (const char* folder : {kPulledFolder, kModelsFolder}) {
        add_if_there(join(join(tier.path, folder), name_));
      }
    }
    add_recorded(name_, [](const ItemRecord& record) { return record.kind != ItemKind::kCopy; });
    add_published();
    // A copy's name is only its path, so it should not get in the way of a name that is in use.
    if (candidates_.empty()) add_recorded(name_, [](const ItemRecord&) { return true; });
    if (named) add_items_made_from(*named);
    if (candidates_.empty()) add_unrecorded();
    drop_remains();
  }

  Match choose(Prefer prefer) const {
    if (candidates_.empty()) throw unanswered_.value_or(not_found());
    if (unanswered_) context_.reporter.warn(unanswered_->what());
    check_related();
    const bool is_exact = name_ != name_without_version(name_);
    const Candidate* promoted = is_exact ? nullptr : newest_promote(prefer);
    if (promoted != nullptr && prefer != Prefer::kItem)
      return {promoted->place, promoted->place.path, promoted->origin};
    // The source before its items; whole items before filtered ones; newer ones first.
    const auto rank = [&](const Candidate& c) {
      const bool is_preferred = c.header.has_value() == (prefer == Prefer::kItem);
      const bool is_promoted =
          promoted != nullptr && c.header && c.header->id == promoted->header->id;
      return std::tuple(is_promoted, c.place.status.has_value(), is_preferred,
                        c.header && c.header->provenance.selection.empty(),
                        c.header ? c.header->provenance.time : Time());
    };
    const Candidate& best = *std::ranges::max_element(candidates_, {}, rank);
    if (prefer == Prefer::kItem || is_exact) return {best.place, best.place.path};
    Place source = best.fixed.value_or(best.lineage.back());
    source.name = best.place.name;
    return {source, best.fixed ? source.path : best.origin, best.fixed ? best.origin : ""};
  }

 private:
  // Null if the name was not promoted, or a source that goes by it comes first.
  const Candidate* newest_promote(Prefer prefer) const {
    const auto source = std::ranges::find_if(candidates_, [](const Candidate& c) {
      return c.place.status && (!c.header || c.header->kind == ItemKind::kCopy);
    });
    const bool has_source = source != candidates_.end();
    if (has_source && prefer == Prefer::kSource) return nullptr;
    std::vector<const Candidate*> promotes;
    for (const Candidate& c : candidates_) {
      // Whoever saves a copy of another's folder does not fix that folder's name for everyone.
      if (c.promoted && (!has_source || context_.is_mine(*c.place.status) ||
                         c.place.status->owner == source->place.status->owner))
        promotes.push_back(&c);
    }
    if (promotes.empty()) return nullptr;
    const Digest id = std::ranges::max(promotes, {}, &Candidate::promoted)->header->id;
    const Candidate* best = std::ranges::max(promotes, {}, [&](const Candidate* c) {
      return std::tuple(c->header->id == id, is_lasting(context_, c->place.path),
                        c->header->packing == Packing::kPlain, c->promoted);
    });
    if (has_source && prefer == Prefer::kPromoted) {
      context_.reporter.note("'" + name_ + "' was promoted, and stands for " + best->place.path +
                             "; for what " + source->place.path + " holds now, give that path");
    }
    return best;
  }

  // The tier's records of these may have been purged, and so may their manifests.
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
        candidates_.back().place.name = name_;  // It may have been given by --as.
    }
  }

  // What is left of an item that has lost its manifest counts only if nothing else does.
  void drop_remains() {
    if (candidates_.size() < 2) return;
    const bool has_promote =
        std::ranges::any_of(candidates_, [](const Candidate& c) { return c.promoted.has_value(); });
    std::vector<Candidate> whole;
    for (const Candidate& c : candidates_) {
      bool is_lost = false;
      if (!c.header && c.place.is_folder()) {
        go_on_after([&] { is_lost = has_lost_manifest(context_, c.place.path); },
                    [&](const Error& error) { context_.reporter.detail(error.what()); });
      }
      // A promoted name must not come to stand for its source.
      const std::optional<Publication> published =
          is_lost && !has_promote ? Publications(context_).at(c.place.path) : std::nullopt;
      if (!is_lost || (published && published->kind == ItemKind::kPromote)) whole.push_back(c);
    }
    if (!whole.empty()) candidates_ = std::move(whole);
  }

  bool has(const std::string& path) const {
    return std::ranges::any_of(candidates_, [&](const auto& c) { return c.place.path == path; });
  }

  void add(const Place& place) {
    if (!has(place.path)) candidates_.push_back(trace(place));
  }

  void add_if_there(const std::string& path) {
    try {
      const Place place = place_at(context_, path);
      if (place.status) add(place);
    } catch (const Error& error) {
      if (error.code() == ETIME) {
        if (!unanswered_) unanswered_ = error;
        return;
      }
      if (error.failure() != Failure::kDenied) throw;
      // A closed folder is usual, and a link that stage refuses is not.
      error.code() != 0 ? context_.reporter.detail(error.what())
                        : context_.reporter.warn(error.what());
    }
  }

  template <typename Wanted>
  void add_recorded(const std::string& name, Wanted wanted) {
    const std::string base = name_without_version(name);
    for (const ItemRecord& record : recorded_items(context_, base)) {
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

  // Anyone can write a record, so a teammate's counts only for what looks like an item.
  bool is_credible(const ItemRecord& record) const {
    if (record.owner == context_.caller.user.id) return true;
    try {
      return context_.disk.status_of(join(record.path, kStateFolder)).has_value();
    } catch (const Error& error) {
      if (error.failure() != Failure::kDenied) throw;
      return false;
    }
  }

  // A `cp -r` of a teammate's item is the caller's too, but its manifest is in their words.
  bool was_published_by_caller(const Item& item) const {
    if (!item.is_mine()) return false;
    if (const auto record = Records(context_, parent_of(item.path())).item_at(item.path()))
      return record->owner == context_.caller.user.id && record->id == item.header().id;
    const std::optional<Publication> published = Publications(context_).at(item.path());
    return published && published->id == item.header().id;
  }

  // Only its owner's record says that a rescue or a pull was promoted later, or a promote repeated.
  std::optional<Time> time_of_promote(const Item& item) const {
    const auto record = Records(context_, parent_of(item.path())).item_at(item.path());
    if (record && record->kind == ItemKind::kPromote && record->id == item.header().id &&
        record->owner == item.status().owner)
      return std::max(record->time, item.header().provenance.time);
    if (item.header().kind != ItemKind::kPromote) return std::nullopt;
    return item.header().provenance.time;
  }

  // A name in `names:` seldom is the name of the items that were made from its place.
  void add_items_made_from(const Place& source) {
    add_recorded(source.name, [&](const ItemRecord& record) {
      const std::optional<Item> item = Item::find_usable(context_, record.path);
      return item && item->is_immutable() && item->header().provenance.source == source.path;
    });
  }

  Candidate trace(const Place& place) const {
    Candidate candidate{.place = place, .lineage = {place}, .origin = place.path};
    std::optional<Item> item = Item::find_usable(context_, place.path);
    // A copy may be edited, so it is a source in its own right.
    while (item && candidate.lineage.size() < kMaxLineage) {
      const std::optional<Time> promoted = candidate.fixed ? std::nullopt : time_of_promote(*item);
      if (promoted) candidate.fixed = candidate.lineage.back();
      if (!candidate.header) {
        candidate.header = item->header();
        if (name_without_version(name_of(place.path)) == name_) candidate.promoted = promoted;
      }
      if (!item->is_immutable() || !item->header().provenance.source.starts_with('/')) break;
      candidate.origin = item->header().provenance.source;
      const std::optional<Place> source = trusted_source(*item);
      if (!source) break;
      candidate.lineage.push_back(*source);
      item = Item::find_usable(context_, source->path);
    }
    return candidate;
  }

  // A teammate's manifest must not steer a pull to the caller's private files.
  std::optional<Place> trusted_source(const Item& item) const {
    try {
      Place source = place_at(context_, item.header().provenance.source);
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

  static bool are_related(const Candidate& a, const Candidate& b) {
    const auto descends = [](const Candidate& child, const Candidate& parent) {
      return child.origin == parent.place.path ||
             std::ranges::count(child.lineage, parent.place.path, &Place::path) > 0 ||
             (parent.promoted && child.header &&
              path_without_version(child.header->provenance.source) ==
                  path_without_version(parent.place.path));
    };
    if (a.promoted && b.promoted && a.place.status->owner == b.place.status->owner &&
        (parent_of(a.place.path) == parent_of(b.place.path) ||
         (has_chosen_name(a) && has_chosen_name(b))))
      return true;
    return a.origin == b.origin || descends(a, b) || descends(b, a) ||
           (a.header && b.header && a.header->id == b.header->id);
  }

  void check_related() const {
    std::vector<const Candidate*> family{&candidates_.front()};
    for (std::size_t i = 0; i < family.size(); ++i) {
      for (const Candidate& other : candidates_) {
        if (std::ranges::count(family, &other) == 0 && are_related(*family[i], other)) {
          family.push_back(&other);
        }
      }
    }
    if (family.size() == candidates_.size()) return;
    std::string list;
    for (const Candidate& c : candidates_) {
      list += (list.empty() ? "" : ", ") + c.place.path;
      if (c.origin != c.place.path) list += " (from " + c.origin + ")";
    }
    throw Error(Failure::kUsage, "'" + name_ + "' matches things that are unrelated: " + list,
                "give the path of the one that you mean");
  }

  Error not_found() const {
    std::string places = "in names:, in " + context_.caller.working_folder + ", among items";
    for (const Tier& tier : context_.settings.tiers) {
      places += ", in " + join(tier.path, kPulledFolder) + ", in " + join(tier.path, kModelsFolder);
    }
    return {Failure::kNotFound, "cannot find '" + name_ + "': looked " + places,
            "give its path, as a run needs unless names: has it; to see the items: stage ls"};
  }

  Context& context_;
  const std::string name_;
  std::vector<Candidate> candidates_;
  std::optional<Error> unanswered_;  // A hung tier may hold the name too.
};

}  // namespace

Match look_up(Context& context, const std::string& location, Prefer prefer) {
  if (is_bare_name(location)) return Search(context, location).choose(prefer);
  Place place = locate_source(context, location);
  // What a loader takes may be a prefix of an item's files, and no file itself.
  if (!place.status) {
    if (const std::optional<Item> holder = Item::loaded_at(context, place.path))
      place = place_at(context, holder->path());
  }
  return {place, place.path};
}

Place look_up_existing(Context& context, const std::string& location, Prefer prefer) {
  Place place = look_up(context, location, prefer).place;
  if (!place.status) throw place.absence();
  return place;
}

}  // namespace stage
