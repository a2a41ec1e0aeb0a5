#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "core/layouts/checkpoint.h"
#include "core/layouts/entries.h"
#include "policies/neighbors.h"

namespace stage {

// The files at and under `members` of `folder`, as paths from it, up to `limit` entries. It leaves
// out logs, evaluations and other results, which no trainer resumes from, and the inside of Orbax's
// arrays, whose files have new names each time.
std::vector<std::string> files_under(const Entries& folder, const std::vector<std::string>& members,
                                     std::size_t limit = 100'000);

// `path` starts at the save's folder. The size and the time are not filled in.
SavedFile file_in_save(const std::string& path, const Save& save);

// Those of `paths` that are files, with their sizes and times.
SavedFiles look_at_files(const Entries& folder, const std::vector<std::string>& paths,
                         const Save& save);

// How many of its members are named like its entry, and have a rank or a shard in their name.
std::size_t ranked_members(const Save& save);

// When the save was last written, at the price of a request or two. It goes by the marker or by
// one file of the save, so that files which are added to it later do not count.
Time save_time(const View& view, const Save& save);

// A file of the save `own` by which its siblings can be dated too: one of its optimizer's if there
// is one, since weights are sometimes converted in place. Empty if it has none.
std::string file_that_dates(const Entries& own, const Key& key);

// What the trainer writes last, as paths from `save.folder`. The first that is there counts.
std::vector<std::string> markers_of(const Save& save);

// The files of one save and of its neighbors. Each list is made when it is first needed.
class SaveFiles {
 public:
  SaveFiles(const View& view, const Save& save) : folder_(view, save.folder), save_(save) {}

  const std::vector<std::string>& paths();  // From the save's folder.
  const SavedFiles& own();
  // The few saves before it, the nearest first, and the one after it.
  const std::vector<Neighbor>& neighbors();
  // Whether a neighbor has a file whose like it lacks. It goes by names alone, and so costs less.
  bool may_lack_files(bool looks_inside);

  // These take the absolute path of a file of the save.
  bool do_all_neighbors_lack(const std::string& path);
  bool is_as_long_as_usual(const std::string& path);

 private:
  std::vector<const Save*> neighbor_saves() const;

  const Entries folder_;
  const Save& save_;
  std::optional<std::vector<std::string>> paths_;
  std::optional<SavedFiles> own_;
  std::optional<std::vector<Neighbor>> neighbors_;
};

}  // namespace stage
