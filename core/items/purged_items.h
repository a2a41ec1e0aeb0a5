#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/items/manifest.h"
#include "core/records/record_store.h"

namespace stage {

// A record that the user pulled or promoted an item to a purged tier. The purge also takes the
// item's manifest and the tier's record of it, so this one is kept in the user's own state.
struct Publication {
  static constexpr const char* kFormat = "published";

  std::string path;
  Digest id;
  ItemForm form;
  ItemKind kind = ItemKind::kPull;
  std::string source;

  bool operator==(const Publication&) const = default;

  static Publication decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
};

// Reads and writes the user's Publication records. A record counts as absent if it is damaged or
// closed to the user, or if its file system hangs.
class Publications {
 public:
  explicit Publications(Context& context) : context_(context), store_(context, "published") {}

  std::optional<Publication> at(const std::string& path) const;
  // The records of `name` and its versions.
  std::vector<Publication> named(const std::string& name) const;

  // Does nothing for a path that no purge reaches. A failure is a warning.
  void remember(const Publication& publication) const;
  // Frees the path for other content.
  void forget(const std::string& path) const;

 private:
  Context& context_;
  RecordStore<Publication> store_;
};

// Whether the folder `path` is what is left of an item that has lost its manifest.
bool has_lost_manifest(Context& context, const std::string& path);

}  // namespace stage
