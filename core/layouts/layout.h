#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/layouts/checkpoint.h"
#include "core/layouts/entries.h"
#include "core/layouts/inspector.h"

namespace stage {

// How one trainer lays out its saves.
//
// A layout whose saves are folders says what one looks like inside. That finds a lone save, and a
// series such as step-100, step-200, of which only a few are looked into. Any other saves it finds
// by their names. When in doubt it finds none, since what is called broken is refused.
class Layout {
 public:
  virtual ~Layout() = default;

  virtual std::string name() const = 0;

  // Whether the folder is unmistakably a save of this layout, whole or not.
  virtual bool holds_save(const Entries& /*folder*/) const { return false; }
  // Whether the folder has the layout's usual name, and holds what a save does at its very start.
  virtual bool may_have_begun(const Entries& /*folder*/) const { return false; }
  // Whether a save loads only with a pointer beside it.
  virtual bool has_side_files() const { return false; }

  // Whether a series may be named by bare numbers, which also name years and versions.
  virtual bool takes_bare_numbers() const { return false; }
  // Whether a folder without a step in its name is saved over again and again.
  virtual bool saves_in_place() const { return false; }
  // Whether such a folder may also be a run: trainers leave their result beside their checkpoints.
  virtual bool may_hold_run() const { return false; }

  // Adds the saves and the pointers in `folder` that `run` lacks, with a bounded number of
  // requests. Any saves in `run` are this layout's.
  virtual void find(const Entries& /*folder*/, Run& /*run*/) const {}
  // The entries of `folder` below which the trainer puts its run.
  virtual std::vector<std::string> run_folders(const Entries& /*folder*/) const { return {}; }

  // What the trainer writes last, as paths from `save.folder`. The first that is there counts.
  virtual std::vector<std::string> markers(const Save& /*save*/) const { return {}; }

  // `folder` is the save's own path, which may also be a file or a prefix.
  virtual void inspect(const Entries& folder, Inspector& inspector) const = 0;

  // The save that is the one entry `name` of `folder`.
  Save save_at(const std::string& folder, const std::string& name,
               std::optional<std::int64_t> step) const {
    return {.layout = this, .folder = folder, .name = name, .members = {name}, .step = step};
  }
};

// Where two would claim a folder, the earlier wins.
std::vector<std::unique_ptr<Layout>> built_in_layouts();

}  // namespace stage
