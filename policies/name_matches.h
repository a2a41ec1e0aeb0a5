#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "policies/purge.h"

// A bare name may fit a model, the items that were made from it, and their versions. This file
// decides whether all those are the same thing, and which of them the user means.
namespace stage {

// What a command wants of a name that fits several things.
enum class Prefer : std::uint8_t {
  // The name's newest promote. If it was never promoted, the source as it is now, or the newest
  // item if the source is gone.
  kPromoted,
  // As kPromoted, but a source that has the name itself comes first, so it can be promoted again.
  kSource,
  // The newest item, with the promoted content if there is any. If there is no item, the source.
  kItem,
};

// A file, folder or item that fits the name.
struct NameMatch {
  struct ItemFacts {
    std::string content_id;
    Time published;
    std::string unversioned_source;  // The path that the item was made from, without its "@ID".
    bool is_editable = false;        // `stage copy` made the item, so it counts as a source.
    bool is_filtered = false;
    bool is_packed = false;
    bool is_lasting = false;
    bool has_chosen_name = false;  // The user gave the item its name, with --as.
  };

  std::string path;
  std::string folder;            // The folder that holds `path`.
  std::string unversioned_path;  // `path` without its "@ID".
  bool exists = true;
  std::uint32_t owner = 0;
  std::optional<ItemFacts> item;
  std::optional<Time> promoted;      // When the item was last promoted under this very name.
  std::vector<std::string> lineage;  // `path`, its source, the source's source, and so on.
  std::string origin;                // The last source that a manifest names, even if it is gone.
};

// Whether a chain of common origins or equal content joins all `matches`. If not, the name is
// ambiguous. Requires: there is at least one match.
bool are_all_related(std::span<const NameMatch> matches);

struct MatchChoice {
  std::size_t index = 0;
  bool is_promote = false;  // The name stands for this item, whatever its source holds now.
  // The index of a source that has the name too, but lost to the promote.
  std::optional<std::size_t> hidden_source;
};

// Chooses among related `matches` for the user `caller`. A name that `has_version`, as NAME@ID,
// never stands for a later promote. Requires: there is at least one match.
MatchChoice choose_match(std::span<const NameMatch> matches, Prefer prefer, bool has_version,
                         std::uint32_t caller);

}  // namespace stage
