#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include <vector>
#include "core/items/contents.h"
#include "core/records/lineage.h"
#include "io/base/path.h"
#include "io/fs/text_file.h"
#include "policies/checkpoints.h"

namespace stage {

// The format is defined in docs/formats.md.
inline constexpr const char* kManifestFile = "manifest.jsonl";

// The command that published an item. Only an item of kind kCopy may be changed afterwards.
enum class ItemKind : std::uint8_t { kPull, kPromote, kCopy, kRescue };

std::string_view to_string(ItemKind kind);
ItemKind read_item_kind(const StoredJson& json);
// Returns kPlain if `key` is absent. Throws Failure::kUsage for a packing from a later release.
Packing read_packing(const StoredJson& json, const char* key);

// Where an item came from, and who made it.
struct Provenance {
  std::string source;  // The resolved path of the source.
  // If the source is one of several members, the folder that the item's paths start from.
  std::string root;
  std::string alias;      // What a source from a download cache is called: "hf:org/name@main".
  std::string selection;  // How the source was filtered; empty if it was taken whole.
  Time time;
  std::string user;
  std::string host;
  std::string job;                   // Empty if the command ran outside a job.
  bool is_from_ending_tier = false;  // A sweep made the item because its source's tier ends.
  std::optional<Time> promoted;      // If that source was a promoted item, when it was promoted.

  // For a copy of a save: the folder in which the save lay.
  std::string source_folder() const { return root.empty() ? parent_of(source) : root; }
};

// What was known of a checkpoint when it was copied. The copy's file times do not show it.
struct CheckpointFacts {
  std::string run;                   // The run's resolved path.
  std::uint64_t run_generation = 0;  // Tells the run from others that have had the same path.
  std::string name;                  // The checkpoint's name in the run.
  std::string path;  // Where the save lies in the item; empty if it is the whole item.
  std::string layout;
  bool is_numbered = false;  // Its name gives its step, so it is one of a series.
  Position position;
  bool loadable = false;
  bool resumable = false;
  bool is_never_resumable = false;
  bool is_final = false;     // It was its run's final model.
  bool is_foreign = false;   // Another user saved it.
  bool lacks_state = false;  // It was finished, and later lost its training state.
  std::string doubt;         // Why nobody could tell whether it was whole, if so.
  // These are copied from the save's Inspection. Only finite metrics are stored.
  std::map<std::string, double> metrics;
  std::string metric;
  std::optional<MetricMode> mode;
  std::string best;
  std::string base_model;
  std::string nan_loss;
};

// The first line of a manifest, which can be read without the list of files.
struct ManifestHeader {
  ItemKind kind = ItemKind::kCopy;
  std::string load_path;  // What a loader takes, within the item; empty for the folder itself.
  Provenance provenance;
  std::optional<CheckpointFacts> checkpoint;
  std::string damage;                 // What was wrong with a source that was taken by force.
  Packing packing = Packing::kPlain;  // Some of its files may be plain all the same.

  std::optional<Lineage> lineage;  // See lineage_or_provenance().

  // write_manifest() computes these from the contents.
  Digest id;
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  std::uint64_t stored_bytes = 0;

  // Whether this is an automatic copy that stands for no promoted item, so that rules may drop it.
  bool is_mere_rescue() const { return kind == ItemKind::kRescue && !provenance.promoted; }
};

// Returns the item's lineage. Where none is stored, the item itself is the first known copy.
Lineage lineage_or_provenance(const ManifestHeader& header);

// Requires: all files in `contents` are hashed. Does not sync.
void write_manifest(const File& file, const ManifestHeader& header, const Contents& contents);

// Reads a manifest. Throws Failure::kDamaged if it is malformed, cut short, or names anything
// outside its item, and Failure::kUsage if only a later release can read it.
class ManifestReader {
 public:
  explicit ManifestReader(const File& file);  // Reads only the header. `file` must outlive this.

  const ManifestHeader& header() const { return header_; }
  Contents read_contents();
  // Reads one more entry, and its digests into `pieces`. Returns nothing at the end. Unlike
  // read_contents(), it does not check the entry against the others or against the header.
  std::optional<Entry> next(std::vector<Digest>& pieces);

 private:
  const File& file_;
  LineReader lines_;
  ManifestHeader header_;
};

}  // namespace stage
