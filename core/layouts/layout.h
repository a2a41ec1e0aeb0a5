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

// The code for what a description cannot say. A layout names it with its key `check`; see checks.h.
struct LayoutCheck {
  // Adds the checkpoint's faults and facts. `own` is its entry, a folder, a file or a prefix.
  void (*inspect)(const Entries& own, Inspector& inspector) = nullptr;
  // Optional. Adds the checkpoints in `folder`, for a trainer whose members cannot be told by key.
  void (*find)(const Entries& folder, const Layout& layout, FolderScan& scan) = nullptr;
  // Optional. Tells whether the folder is a checkpoint, where the key `signature` cannot say it.
  bool (*recognises)(const Entries& folder) = nullptr;
  // `inspect` checks the marker itself, so the key `marker` only dates it.
  bool checks_marker = false;
  bool reads_step = false;  // `inspect` reads the step from the files, so any two names compare.
  bool saves_in_place = false;  // The trainer saves over a folder that has no key in its name.
  // The check is for a model. Its folder may also be a run, with checkpoints beside the model.
  bool is_model = false;
};

// The digits that a name has in place of a pattern's {epoch} and {step}.
struct PatternMatch {
  std::string_view epoch;
  std::string_view step;

  Key key() const;
};

// A description of one trainer's checkpoints, with the code that applies it. When in doubt a layout
// recognises nothing and leaves the folder to the general rule, since broken data is refused.
struct Layout : LayoutDescription {
  LayoutCheck code;  // The check that the description names. It has no functions if none is named.
  bool is_user_defined =
      false;  // The user wrote the description, and so vouches for what it requires.

  // Matches a name against the patterns. The result points into `entry`. If a pattern fits in
  // several ways, {step} takes the last number.
  std::optional<PatternMatch> match(std::string_view entry) const;
  bool needs_signs() const { return !signs.empty() || !first_files.empty(); }

  // Whether `own`, which lies in `beside`, is a checkpoint of this layout, whatever its name.
  bool has_signature(const Entries& own, const Entries& beside) const;
  // Whether `own` shows the weaker evidence that is enough if its name fits the pattern.
  bool has_signs(const Entries& own, const Entries& beside) const;
  // Whether `own` holds only the files that the trainer writes first.
  bool may_have_begun(const Entries& own) const;

  // One of the description's texts, with {name}, {epoch} and {step} filled in.
  std::string filled(std::string_view text, const FoundCheckpoint& checkpoint) const;
  // Fills in a path of the description, and makes it start at the run's folder.
  std::string path_for(std::string_view path, const FoundCheckpoint& checkpoint) const;

  // Makes the checkpoint whose only member is the entry `entry` of `folder`.
  FoundCheckpoint checkpoint_at(const std::string& folder, const std::string& entry,
                                Key key = {}) const;
};

Layout layout_from(const LayoutDescription& description, bool is_user_defined);
// The layouts of built_in.yaml. If two would claim a checkpoint, the earlier wins.
const std::vector<Layout>& built_in_layouts();
const Layout& built_in_layout(std::string_view name);

}  // namespace stage
