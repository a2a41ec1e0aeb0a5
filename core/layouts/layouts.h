#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/layouts/checkpoint.h"
#include "core/layouts/view.h"
#include "core/settings/settings.h"

namespace stage {

class Entries;

// The built-in layouts and the user's own. It must outlive the saves that it finds.
class Layouts {
 public:
  Layouts(const View& view, const Settings& settings);
  ~Layouts();
  Layouts(const Layouts&) = delete;
  Layouts& operator=(const Layouts&) = delete;

  // The saves of the run at `folder`, by names alone: it lists a few folders and reads pointer
  // files, and makes no request for each save. If the folder is itself a save, that is the only
  // one.
  Run find_run(const std::string& folder) const;

  // The same for a folder that is known not to be one of a series: its siblings are not looked at.
  Run find_run_alone(const std::string& folder) const;

  // The save that `path` is, is a member of, or is the prefix of. Nothing for what no layout knows,
  // nor for a run, unless its folder also holds the final model.
  std::optional<Save> find_save(const std::string& path) const;

  // When the save was last written, at the price of a request or two: by its marker where that is
  // there, so that files added to it later do not count.
  Time save_time(const Save& save) const;

  // Reads no payload. Throws only if storage fails or refuses.
  Inspection inspect(const Save& save) const;

 private:
  std::optional<Save> find_among_siblings(const std::string& path) const;
  std::optional<Save> find_by_contents(const Entries& folder) const;
  Run find_run(const Entries& folder, std::optional<Save> itself) const;
  Run find_in(const Entries& folder) const;
  Run find_below(const Entries& folder) const;

  const View& view_;
  std::vector<std::unique_ptr<Layout>> own_layouts_;
  std::vector<std::unique_ptr<Layout>> layouts_;
};

}  // namespace stage
