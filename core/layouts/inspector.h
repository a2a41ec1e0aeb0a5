#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/formats/container.h"
#include "core/formats/pickle.h"
#include "core/layouts/checkpoint.h"
#include "core/layouts/entries.h"

namespace stage {

inline constexpr std::string_view kHoldsNoTensors = "holds no tensors";

// Gathers the verdict on one save, across the layouts that nest in it.
//
// A layout checks its marker, calls mark_finished(), and checks the rest. A fault before that call
// means that the save is being written, and one after it that it is damaged. The first fault is the
// one reported, and it outweighs any doubt.
class Inspector {
 public:
  Inspector(const View& view, const Save& save);

  const Save& save() const { return save_; }
  const Entries& beside() const { return beside_; }  // The save's folder. Listing it is costly.
  Inspection& result() { return result_; }
  Inspection conclude();

  void add_layer(std::string_view layout);
  void mark_finished();  // Unless there was a fault.
  bool is_broken() const { return is_broken_; }

  // `what` follows the file's name: "is missing".
  void fault(const Entries& folder, std::string_view name, std::string_view what);
  void doubt(const Entries& folder, std::string_view name, std::string_view what);
  void warn(const Entries& folder, std::string_view name, std::string_view what);
  // Notes a fault or a doubt unless it is sound.
  bool accept(const Entries& folder, std::string_view name, const ContainerCheck& check);
  // From here on a missing file is only a doubt.
  void excuse_missing_files() { excuses_missing_files_ = true; }
  void missing(const Entries& folder, std::string_view name);

  // Each of these requires the file, and gives nothing if it is missing or unsound.
  std::unique_ptr<Bytes> open(const Entries& folder, std::string_view name);
  std::optional<nlohmann::json> read_json(const Entries& folder, std::string_view name);
  PickleValue read_torch(const Entries& folder, const std::string& name);

  // Requires each to be there, not empty, and sound if it is a container or JSON.
  void check_files(const Entries& folder, const std::vector<std::string>& names);
  // The same for a file that must also hold a tensor.
  void check_weights(const Entries& folder, const std::string& name);
  // The same for one that holds JSON under any name.
  void check_json(const Entries& folder, const std::string& name);
  // Requires each file to have at least its length.
  void check_lengths(const Entries& folder, const std::map<std::string, std::uint64_t>& lengths);
  // Requires PREFIX0SUFFIX and on without a gap, up to the highest there is and at least `count`.
  void require_ranks(const Entries& folder, const std::string& prefix, const std::string& suffix,
                     std::int64_t count);
  // Doubts the save if its neighbor has an entry that starts with one of `prefixes` and it has not.
  void compare_with_neighbor(const Entries& folder, const std::vector<std::string_view>& prefixes);
  // Doubts the save where `marker` is left from an earlier one.
  void check_marker_is_last(const Entries& folder, const std::string& marker,
                            const std::vector<std::string>& payload);

  // Notes entries that hold training state and no weights that are needed.
  void add_beyond_weights(const Entries& folder, const std::vector<std::string>& names);

 private:
  const Save& save_;
  const Entries beside_;
  Inspection result_;
  bool is_broken_ = false;
  bool excuses_missing_files_ = false;
};

}  // namespace stage
