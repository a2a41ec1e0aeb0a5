#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/layouts/checkpoint.h"
#include "core/layouts/entries.h"
#include "core/settings/settings.h"

namespace stage {

class Inspector;

// The code for what a description cannot say. A layout names it with its key `check`.
struct Check {
  std::string_view name;
  // `own` is the save's own path, which may also be a file or a prefix.
  void (*inspect)(const Entries& own, Inspector& inspector) = nullptr;
  // Optional. Adds the saves in `folder`, where their members cannot be told by their keys.
  void (*find)(const Entries& folder, const Layout& layout, Run& run) = nullptr;
  // Optional. Whether the folder is a save, where no signature can tell.
  bool (*recognises)(const Entries& folder) = nullptr;
  bool checks_marker = false;   // If not, a save is unfinished without the layout's marker.
  bool reads_step = false;      // From the files, which makes saves of any name compare.
  bool saves_in_place = false;  // A folder with no key in its name is saved over again and again.
  // Such a folder may also be a run: trainers leave their result beside their checkpoints.
  bool is_model = false;
};

// What a name has in the places of a pattern's {epoch} and {step}.
struct PatternMatch {
  std::string_view epoch;
  std::string_view step;

  Key key() const;
};

// How one trainer lays out its saves. When in doubt a layout recognises none, and leaves them to
// the general rule, since what is called broken is refused.
struct Layout : LayoutDescription {
  Check code;
  bool is_users = false;  // The user has described it, and so vouches for what it requires.

  // The result refers to `entry`. Of several ways to match, the last number counts.
  std::optional<PatternMatch> match(std::string_view entry) const;
  bool needs_signs() const { return !signs.empty() || !first_files.empty(); }

  // Whether `own`, which lies in `beside`, is unmistakably a save of this layout, whole or not.
  bool has_signature(const Entries& own, const Entries& beside) const;
  // The same for one whose name fits the pattern, which takes less.
  bool has_signs(const Entries& own, const Entries& beside) const;
  // Whether it holds nothing but what a save of this layout does at its start.
  bool may_have_begun(const Entries& own) const;

  // One of the description's texts, with {name}, {epoch} and {step} filled in.
  std::string filled(std::string_view text, const Save& save) const;
  // The same for a path, which then starts at the save's folder.
  std::string path_for(std::string_view path, const Save& save) const;

  // The save that is the one entry `entry` of `folder`.
  Save save_at(const std::string& folder, const std::string& entry, Key key = {}) const;
};

Layout layout_from(const LayoutDescription& description, bool is_users);
// Where two would claim a save, the earlier wins.
const std::vector<Layout>& built_in_layouts();
const Layout& built_in_layout(std::string_view name);

}  // namespace stage
