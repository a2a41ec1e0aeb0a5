#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "core/items/contents.h"
#include "io/fs/text_file.h"
#include "policies/checkpoints.h"

namespace stage {

// The format is defined in docs/formats.md.
inline constexpr const char* kManifestFile = "manifest.jsonl";

// What published an item. Only a copy may change.
enum class ItemKind : std::uint8_t { kPull, kPromote, kCopy, kRescue };

class StoredJson;

std::string_view to_string(ItemKind kind);
ItemKind read_item_kind(const StoredJson& json);
// kPlain if there is no such key. Throws Failure::kUsage for one that a later release wrote.
Packing read_packing(const StoredJson& json, const char* key);

struct Provenance {
  std::string source;  // Its resolved path.
  // If the source is one of several members, the folder that the item's paths start from.
  std::string root;
  std::string alias;      // What a source from a download cache is called: "hf:org/name@main".
  std::string selection;  // How the source was filtered; empty if it was taken whole.
  Time time;
  std::string user;
  std::string host;
  std::string job;  // Empty outside one.
};

// What was known of a checkpoint when it was copied. The copy's own times say nothing.
struct CheckpointFacts {
  std::string run;                   // The run's resolved path.
  std::uint64_t run_generation = 0;  // Tells it from other runs at that path.
  std::string name;                  // In the run.
  std::string path;                  // Of the save within the item; empty for the item itself.
  std::string layout;
  bool is_numbered = false;  // Its name gives its step, so it is one of a series.
  Position position;
  bool loadable = false;
  bool resumable = false;
  bool is_never_resumable = false;
  bool is_final = false;     // It was its run's final model.
  bool is_foreign = false;   // Another user saved it.
  bool lacks_state = false;  // It was finished, and then files of its training state went.
  std::string doubt;         // Why nobody could tell whether it was whole, if so.
  // As in Inspection, but only finite values are kept.
  std::map<std::string, double> metrics;
  std::string metric;
  std::optional<MetricMode> mode;
  std::string best;
  std::string base_model;
};

struct ManifestHeader {
  ItemKind kind = ItemKind::kCopy;
  std::string load_path;  // What a loader takes, within the item; empty for the folder itself.
  Provenance provenance;
  std::optional<CheckpointFacts> checkpoint;
  std::string damage;                 // What was wrong with a source that was taken by force.
  Packing packing = Packing::kPlain;  // Some of its files may be plain all the same.

  // These follow from the contents.
  Digest id;
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  std::uint64_t stored_bytes = 0;
};

// Requires: all files in `contents` are hashed. Does not sync.
void write_manifest(const File& file, const ManifestHeader& header, const Contents& contents);

// Throws Failure::kDamaged for a manifest that is malformed, cut short, or names anything outside
// its item, and Failure::kUsage for one that only a later release can read.
class ManifestReader {
 public:
  explicit ManifestReader(const File& file);  // Reads only the header. `file` must outlive this.

  const ManifestHeader& header() const { return header_; }
  Contents read_contents();

 private:
  const File& file_;
  LineReader lines_;
  ManifestHeader header_;
};

}  // namespace stage
