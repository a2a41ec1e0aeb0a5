#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/formats/container.h"
#include "core/formats/pickle.h"
#include "core/formats/python_json.h"
#include "core/layouts/checkpoint.h"
#include "core/layouts/entries.h"
#include "core/layouts/save_files.h"

namespace stage {

// Collects the faults of one checkpoint, from its layout and from the layouts nested in it.
//
// A check looks at its marker, calls mark_finished(), and then looks at the rest. A checkpoint that
// is broken before that call is being written. One that is broken only after it is damaged.
class Inspector {
 public:
  Inspector(const View& view, const FoundCheckpoint& checkpoint);

  const FoundCheckpoint& checkpoint() const { return checkpoint_; }
  const Entries& run_folder() const { return run_folder_; }  // Listing it is costly.
  const Entries& beside() const { return beside_; }          // The folder that holds the entry.
  FileLists& files() { return files_; }
  Inspection& result() { return result_; }
  // Turns the faults into a state, and gives the result away.
  Inspection conclude();

  // Adds a nested layout's name to the result, as in "trainer+peft".
  void add_layout_name(std::string_view layout);
  void mark_finished();  // Has no effect if the checkpoint is broken already.
  bool is_broken() const;

  // Runs the check of a part of the checkpoint. A marker in the part does not finish the whole. If
  // `role` is given, all files of the part have that role whatever their names.
  void in_part(std::optional<FileRole> role, const std::function<void()>& check);

  // `what` follows the file's name: "is cut short".
  void fault(FaultKind kind, const Entries& folder, std::string_view name, std::string_view what);
  void warn(const Entries& folder, std::string_view name, std::string_view what);
  // Notes the file as seen, adds a fault unless `check` is sound, and returns whether it is sound.
  bool accept(const Entries& folder, std::string_view name, const ContainerCheck& check);
  // Reports the lack of a file that an index or a count calls for. That is always breakage.
  void missing(const Entries& folder, std::string_view name);
  // Reports the lack of a file that only the layout expects. That is merely a doubt if the
  // checkpoint is finished and no neighbor has the file either.
  void absent(const Entries& folder, std::string_view name);
  // Calls absent() if the folder has no such entry.
  void expect(const Entries& folder, std::string_view name) {
    if (!folder.has(name)) absent(folder, name);
  }
  // Reports the lack of a file as a doubt.
  void doubt_absence(const Entries& folder, std::string_view name) {
    fault(FaultKind::kUnusual, folder, name, "is missing");
  }
  // Makes every later call of absent() report only a doubt.
  void excuse_absent_files() { excuses_absent_files_ = true; }

  // These read an expected file. If it is absent or unsound, they add a fault and return nothing.
  std::unique_ptr<Bytes> open(const Entries& folder, std::string_view name);
  std::optional<nlohmann::json> read_json(const Entries& folder, std::string_view name,
                                          const JsonElementFilter& keep = {});
  PickleValue read_torch(const Entries& folder, const std::string& name);

  // Expects each file to exist, not to be empty, and to be sound if it is a container or JSON. A
  // file in a format without a reader must be as long as the neighbors'. Seen files are skipped.
  void check_files(const Entries& folder, const std::vector<std::string>& names);
  // Expects a container that holds a tensor.
  void check_weights(const Entries& folder, const std::string& name);
  // Requires each file to have at least its length.
  void check_lengths(const Entries& folder, const std::map<std::string, std::uint64_t>& lengths);
  // Requires the files PREFIX0SUFFIX, PREFIX1SUFFIX and so on without a gap. There must be at least
  // `count`, and they must reach the highest number that is present.
  void require_ranks(const Entries& folder, const std::string& prefix, const std::string& suffix,
                     std::int64_t count);
  // Raises a doubt if `payload` is much newer than `marker`, which may be from an earlier save.
  void check_marker_is_last(const Entries& folder, const std::string& marker,
                            const std::vector<std::string>& payload);
  // Expects the files that fit `globs` if the neighbors have them, as the key `optional` does.
  void expect_like_neighbors(const Entries& folder, const std::vector<std::string>& globs);
  const std::vector<std::string>& expected_globs() const { return expected_globs_; }

  // Notes that a check has dealt with a file.
  void note_seen(const Entries& folder, std::string_view name, bool is_there = true);
  bool has_seen(const std::string& path) const { return seen_.contains(path); }
  // The files that were seen and exist, with their sizes and times.
  CheckpointFiles seen_files() const;

  // Notes the counts inside the files. The step also orders a checkpoint whose name has none.
  void note_recorded(const Key& counts);
  // Notes entries of training state, which --weights-only leaves out.
  void add_beyond_weights(const Entries& folder, const std::vector<std::string>& names);

  std::optional<std::int64_t> world_size;  // The number of ranks, if a file states it.

 private:
  FileRole role_for(const std::string& path) const;
  bool may_trust(const std::string& path, const ContainerCheck& check);
  bool is_at_rest() const;

  const FoundCheckpoint& checkpoint_;
  const Entries run_folder_;
  const Entries beside_;
  FileLists files_;
  Inspection result_;
  std::map<std::string, FileRole> seen_;  // The keys are absolute paths.
  std::vector<std::string> expected_globs_;
  std::optional<FileRole> part_role_;
  bool is_in_part_ = false;
  bool excuses_absent_files_ = false;
};

}  // namespace stage
