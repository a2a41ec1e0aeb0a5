#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/formats/container.h"
#include "core/formats/json_file.h"
#include "core/formats/pickle.h"
#include "core/layouts/checkpoint.h"
#include "core/layouts/entries.h"
#include "core/layouts/save_files.h"

namespace stage {

// Gathers the faults of one save, across the layouts that nest in it.
//
// A check looks at its marker, calls mark_finished(), and looks at the rest. If the save is broken
// before that call it is being written, and if it is broken only after it, it is damaged.
class Inspector {
 public:
  Inspector(const View& view, const Save& save);

  const Save& save() const { return save_; }
  const Entries& top() const { return top_; }        // The save's `folder`. Listing it is costly.
  const Entries& beside() const { return beside_; }  // The folder that holds its entry.
  SaveFiles& files() { return files_; }
  Inspection& result() { return result_; }
  Inspection conclude();

  void add_layer(std::string_view layout);
  void mark_finished();  // Unless it is broken already.
  bool is_broken() const;

  // Runs the check of a part of the save. A marker in the part does not finish the whole, and if a
  // `role` is given, all files of the part have it whatever they are called.
  void in_part(std::optional<FileRole> role, const std::function<void()>& check);

  // `what` follows the file's name: "is cut short".
  void fault(FaultKind kind, const Entries& folder, std::string_view name, std::string_view what);
  void warn(const Entries& folder, std::string_view name, std::string_view what);
  // Notes a fault unless it is sound.
  bool accept(const Entries& folder, std::string_view name, const ContainerCheck& check);
  // For a file that an index or a count calls for.
  void missing(const Entries& folder, std::string_view name);
  // For one that only the layout expects. That is no damage if no neighbor has it either.
  void absent(const Entries& folder, std::string_view name);
  // From here on, nothing that the layout expects is sure to have been there.
  void excuse_absent_files() { excuses_absent_files_ = true; }

  // Each of these expects the file, and gives nothing if it is absent or unsound.
  std::unique_ptr<Bytes> open(const Entries& folder, std::string_view name);
  std::optional<nlohmann::json> read_json(const Entries& folder, std::string_view name,
                                          const JsonElementFilter& keep = {});
  PickleValue read_torch(const Entries& folder, const std::string& name);

  // Expects each to be there, not empty, and sound if it is a container or JSON. One in a format
  // that cannot be checked must be as long as the neighbors'. Skips those that have been seen.
  void check_files(const Entries& folder, const std::vector<std::string>& names);
  // Expects a container that holds a tensor.
  void check_weights(const Entries& folder, const std::string& name);
  // Requires each file to have at least its length.
  void check_lengths(const Entries& folder, const std::map<std::string, std::uint64_t>& lengths);
  // Requires PREFIX0SUFFIX and on without a gap, up to the highest there is and at least `count`.
  void require_ranks(const Entries& folder, const std::string& prefix, const std::string& suffix,
                     std::int64_t count);
  // Doubts the save where `marker` is left from an earlier one.
  void check_marker_is_last(const Entries& folder, const std::string& marker,
                            const std::vector<std::string>& payload);
  // As the layout's `optional` does, for globs in `folder`.
  void expect_like_neighbors(const Entries& folder, const std::vector<std::string>& globs);
  const std::vector<std::string>& expected_globs() const { return expected_globs_; }

  // Notes that a check has dealt with a file.
  void note_seen(const Entries& folder, std::string_view name, bool is_there = true);
  bool has_seen(const std::string& path) const { return seen_.contains(path); }
  // Those that are there, with their sizes and times.
  SavedFiles seen_files() const;

  // Notes entries that hold training state and no weights that are needed.
  void add_beyond_weights(const Entries& folder, const std::vector<std::string>& names);

  std::optional<std::int64_t> world_size;  // If a file states it.

 private:
  FileRole role_for(const std::string& path) const;
  bool may_trust(const std::string& path, const ContainerCheck& check);
  bool is_at_rest() const;

  const Save& save_;
  const Entries top_;
  const Entries beside_;
  SaveFiles files_;
  Inspection result_;
  std::map<std::string, FileRole> seen_;  // By their paths.
  std::vector<std::string> expected_globs_;
  std::optional<FileRole> part_role_;
  bool is_in_part_ = false;
  bool excuses_absent_files_ = false;
};

}  // namespace stage
