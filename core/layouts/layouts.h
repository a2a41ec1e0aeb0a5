#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/layouts/checkpoint.h"
#include "core/layouts/inspect.h"
#include "core/layouts/layout.h"
#include "core/layouts/view.h"
#include "core/settings/settings.h"

namespace stage {

// Finds and inspects saves by the built-in layouts and the user's own. It must outlive the saves
// that it finds.
class Layouts {
 public:
  Layouts(const View& view, const Settings& settings);
  Layouts(const Layouts&) = delete;
  Layouts& operator=(const Layouts&) = delete;
  ~Layouts() = default;

  const View& view() const { return view_; }

  // The saves of the run at `folder`, mostly by names: it lists a few folders and reads pointer
  // files, and makes no request for each save. If the folder is itself a save, that is the only
  // one.
  Run find_run(const Entries& folder) const;
  Run find_run(const std::string& folder) const { return find_run(Entries(view_, folder)); }

  // The same for a folder that is known not to be one of a series: its siblings are not looked at.
  Run find_run_alone(const std::string& folder) const;

  // The same for a folder that is known to be a run, so that a model in it is its final model.
  Run find_in_run(const Entries& folder) const;

  // The save that `path` is, is a member of, or is the prefix of. Nothing for what no layout knows,
  // nor for a run, unless its folder also holds a model.
  std::optional<Save> find_save(const std::string& path) const {
    return find_save(Entries(view_, path));
  }

  // A save that was found earlier, as it is now.
  std::optional<Save> find_again(const Save& save) const;

  // Whether the folder holds only a part of each save of the run above it, as one rank's does.
  bool is_part_of_run_above(const std::string& folder) const;

  // The outermost of the layouts that an inspection names, or null if there is none of that name.
  const Layout* named(const std::string& layouts) const;

  Time save_time(const Save& save) const;
  Inspection inspect(const Save& save, LateWeights late = LateWeights::kDoubt) const {
    return inspect_save(view_, save, late);
  }

 private:
  // The save in `folder` that has the member `path`; or if `is_above`, a member that lies in it.
  std::optional<Save> find_member(const std::string& folder, const std::string& path,
                                  bool is_above = false) const;
  std::optional<Save> find_save(const Entries& own) const;
  std::optional<Save> find_by_contents(const Entries& folder) const;
  Run find_run(const Entries& folder, std::optional<Save> itself) const;
  Run find_in(const Entries& folder) const;
  Run find_below(const Entries& folder) const;

  const View& view_;
  std::vector<Layout> own_layouts_;
};

}  // namespace stage
