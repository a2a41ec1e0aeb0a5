#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/records/record_store.h"
#include "core/tiers/context.h"
#include "core/tiers/file_id.h"

namespace stage {

// The path under which the user's pins, rules and run records know something. It is stored under a
// key that a rename does not change: a FileId, or the sample of a checkpoint.
struct Anchor {
  std::string path;
  FileId id;
  std::uint64_t generation = 0;    // With a sample: that of the run at `path`.
  std::optional<Time> lost_since;  // It has gone from `path`, and a search did not find it.

  bool operator==(const Anchor&) const = default;

  static constexpr const char* kFormat = "anchor";
  static Anchor decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
};

// Anchors only help to find things again, so one that cannot be read counts as absent.
class Anchors {
 public:
  explicit Anchors(Context& context) : context_(context), store_(context, "anchors") {}

  // Makes what is now at the resolved `path` known under that path.
  void add(const std::string& path) const;
  // The same for the folders above it in its tier, since it may have gone by the time they are
  // renamed.
  void add_parents_of(const std::string& path) const;
  void put(const Anchor& anchor) const;
  void remove(const FileId& id) const;
  std::optional<Anchor> find(const FileId& id) const;
  // Those that are stored under a FileId.
  std::vector<Anchor> all() const;

  void put_sample(std::uint64_t sample, const Anchor& anchor) const;
  void remove_sample(std::uint64_t sample) const;
  bool has_samples() const { return !store_.names("save-").empty(); }
  std::optional<Anchor> find_sample(std::uint64_t sample) const;

 private:
  std::optional<Anchor> find_named(const std::string& name) const;

  Context& context_;
  RecordStore<Anchor> store_;
};

// Where each of `lost` is now, or the empty text. It looks at a bounded number of entries of their
// tiers, those in `near` and around the old places first.
std::vector<std::string> search_for(Context& context, const std::vector<Anchor>& lost,
                                    const std::vector<std::string>& near);

}  // namespace stage
