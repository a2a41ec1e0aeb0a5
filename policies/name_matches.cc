#include "policies/name_matches.h"

#include <algorithm>
#include <tuple>

namespace stage {
namespace {

bool descends_from(const NameMatch& child, const NameMatch& parent) {
  return child.origin == parent.path || std::ranges::count(child.lineage, parent.path) > 0 ||
         (parent.promoted && child.item &&
          child.item->unversioned_source == parent.unversioned_path);
}

bool are_related(const NameMatch& a, const NameMatch& b) {
  // Many runs have a checkpoint-500, but a name that one user chose with --as is one thing.
  if (a.promoted && b.promoted && a.owner == b.owner &&
      (a.folder == b.folder || (a.item->has_chosen_name && b.item->has_chosen_name)))
    return true;
  return a.origin == b.origin || descends_from(a, b) || descends_from(b, a) ||
         (a.item && b.item && a.item->content_id == b.item->content_id);
}

// The best copy of the content that was promoted last, or null if no promote counts. `source` is
// the source that has the name too, or null.
const NameMatch* newest_promote(std::span<const NameMatch> matches, const NameMatch* source,
                                std::uint32_t caller) {
  std::vector<const NameMatch*> promotes;
  for (const NameMatch& match : matches) {
    // A user who promotes someone else's folder does not take over that folder's name for everyone.
    if (match.promoted &&
        (source == nullptr || match.owner == caller || match.owner == source->owner))
      promotes.push_back(&match);
  }
  if (promotes.empty()) return nullptr;
  const NameMatch* newest = std::ranges::max(promotes, {}, &NameMatch::promoted);
  return std::ranges::max(promotes, {}, [&](const NameMatch* match) {
    return std::tuple(match->item->content_id == newest->item->content_id, match->item->is_lasting,
                      !match->item->is_packed, match->promoted);
  });
}

}  // namespace

bool are_all_related(std::span<const NameMatch> matches) {
  std::vector<const NameMatch*> related{&matches.front()};
  for (std::size_t i = 0; i < related.size(); ++i) {
    for (const NameMatch& other : matches) {
      if (std::ranges::count(related, &other) == 0 && are_related(*related[i], other))
        related.push_back(&other);
    }
  }
  return related.size() == matches.size();
}

MatchChoice choose_match(std::span<const NameMatch> matches, Prefer prefer, bool has_version,
                         std::uint32_t caller) {
  const auto index_of = [&](const NameMatch& match) {
    return static_cast<std::size_t>(&match - matches.data());
  };
  const auto first_source = std::ranges::find_if(matches, [](const NameMatch& match) {
    return match.exists && (!match.item || match.item->is_editable);
  });
  const NameMatch* source = first_source != matches.end() ? &*first_source : nullptr;
  const bool ignores_promotes = has_version || (source != nullptr && prefer == Prefer::kSource);
  const NameMatch* promote = ignores_promotes ? nullptr : newest_promote(matches, source, caller);
  if (promote != nullptr && prefer != Prefer::kItem) {
    return {index_of(*promote), true,
            source != nullptr ? std::optional(index_of(*source)) : std::nullopt};
  }

  // In falling order of weight: the promoted content, what exists, the preferred kind, whole items
  // before filtered ones, and newer items before older ones.
  const auto rank = [&](const NameMatch& match) {
    const auto& item = match.item;
    return std::tuple(promote != nullptr && item && item->content_id == promote->item->content_id,
                      match.exists, item.has_value() == (prefer == Prefer::kItem),
                      item && !item->is_filtered, item ? item->published : Time());
  };
  return {.index = index_of(*std::ranges::max_element(matches, {}, rank))};
}

}  // namespace stage
