#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/records/record_store.h"
#include "core/tiers/context.h"
#include "core/tiers/file_id.h"

namespace stage {

// Ties the path that the user's pins, rules and run records use for a file or folder to a key that
// survives a rename. The key is a FileId, or a sample hash of a checkpoint. After a rename, looking
// up the key gives the old path.
struct Anchor {
  std::string path;
  FileId id;
  std::uint64_t generation = 0;    // For a sample key: the generation of the run at `path`.
  std::optional<Time> lost_since;  // When the file was missed at `path`, and a search failed too.

  bool operator==(const Anchor&) const = default;

  static constexpr const char* kFormat = "anchor";
  static Anchor decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
  std::string label(const std::string& /*root*/) const { return path_key(path); }
};

// The user's anchors. They only help to find renamed data, so an anchor that cannot be read counts
// as absent.
class Anchors {
 public:
  explicit Anchors(Context& context) : context_(context), store_(context, "anchors") {}

  // Records an anchor for the file or folder that is now at the resolved `path`.
  void add(const std::string& path) const;
  // Records anchors for the ancestors of `path` inside its tier. They are needed because `path`
  // itself may be gone by the time that an ancestor is renamed.
  void add_parents_of(const std::string& path) const;
  void put(const Anchor& anchor) const { store_.put(name_for(anchor.id), anchor); }
  void remove(const FileId& id) const { store_.remove(name_for(id)); }
  std::optional<Anchor> find(const FileId& id) const {
    return id.is_set() ? find_named(name_for(id)) : std::nullopt;
  }
  // Returns the anchors whose key is a FileId.
  std::vector<Anchor> all() const { return store_.all(context_.log_errors(), "file-"); }
  // Returns those of them that are at, above or below `path`.
  std::vector<Anchor> near(const std::string& path) const;
  void mend_labels() const { store_.mend_labels(); }

  // These work on the anchors whose key is the sample hash of a checkpoint.
  void put_sample(std::uint64_t sample, const Anchor& anchor) const {
    store_.put(name_for(sample), anchor);
  }
  void remove_sample(std::uint64_t sample) const { store_.remove(name_for(sample)); }
  bool has_samples() const { return !store_.names("save-").empty(); }
  std::optional<Anchor> find_sample(std::uint64_t sample) const {
    return find_named(name_for(sample));
  }

 private:
  static std::string name_for(const FileId& id);
  static std::string name_for(std::uint64_t sample);
  std::optional<Anchor> find_named(const std::string& name) const;

  Context& context_;
  RecordStore<Anchor> store_;
};

// Searches the tiers for the files of the `lost` anchors. Returns the new path of each, or an empty
// string if it was not found. The search is bounded, and starts in the folders `near` and around
// the old paths.
std::vector<std::string> search_for(Context& context, const std::vector<Anchor>& lost,
                                    const std::vector<std::string>& near);

}  // namespace stage
