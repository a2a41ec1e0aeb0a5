#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include <vector>
#include "core/items/bundle_layout.h"
#include "core/items/contents.h"
#include "core/records/lineage.h"
#include "io/base/path.h"
#include "io/fs/text_file.h"
#include "policies/checkpoints.h"

namespace stage {

// The format is defined in docs/internals/formats.md.
inline constexpr const char* kManifestFile = "manifest.jsonl";

// The command that published an item. Only an item of kind kCopy may be changed afterwards.
enum class ItemKind : std::uint8_t { kPull, kPromote, kCopy, kRescue };

std::string_view to_string(ItemKind kind);
ItemKind read_item_kind(const StoredJson& json);
// Returns kPlain if `key` is absent. Throws Failure::kUsage for a packing from a later release.
Packing read_packing(const StoredJson& json, const char* key);
ItemForm read_item_form(const StoredJson& json);  // Likewise, from the key "packing".

// How the selection of an export begins. An export holds a checkpoint's model in another form.
inline constexpr const char* kExportSelection = "--safetensors";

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

  bool is_export() const { return selection.starts_with(kExportSelection); }
  bool is_weights_only() const { return selection.ends_with("--weights-only"); }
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
  std::string damage;  // What was wrong with a source that was taken by force.
  ItemForm form;
  BundleRules bundle;  // Only for a bundled item.

  std::optional<Lineage> lineage;  // See lineage_or_provenance().

  // write_manifest() computes these. The first three are the same for every form of a content.
  Digest id;
  std::uint64_t files = 0;
  std::uint64_t bytes = 0;
  std::uint64_t stored_bytes = 0;
  std::uint64_t stored_files = 0;

  // Whether this is an automatic copy that stands for no promoted item, so that rules may drop it.
  bool is_mere_rescue() const { return kind == ItemKind::kRescue && !provenance.promoted; }
};

// Whether no new file that is added to the item can change what is loaded from it. That is so if it
// is bundled, or if a trainer is given one file of it.
bool takes_any_addition(const ManifestHeader& header, const Contents& stored);

// Returns the item's lineage. Where none is stored, the item itself is the first known copy.
Lineage lineage_or_provenance(const ManifestHeader& header);

// `stored` lists what is on storage. `unbundled` lists the content, and is used only if the item is
// bundled. Requires: all their files are hashed. Does not sync.
void write_manifest(const File& file, const ManifestHeader& header, const Contents& stored,
                    const Contents& unbundled);

// Reads a manifest. Throws Failure::kDamaged if it is malformed, cut short, or names anything
// outside its item, and Failure::kUsage if only a later release can read it.
class ManifestReader {
 public:
  explicit ManifestReader(const File& file);  // Reads only the header. `file` must outlive this.

  const ManifestHeader& header() const { return header_; }
  Contents read_contents();  // What is on storage.
  // For a bundled item, reads the list of its content, which follows `stored`.
  Contents read_unbundled(const Contents& stored);
  // Reads one more entry of the content, and its digests into `pieces`. Returns nothing at the end.
  // It does not check the entry against the others or against the header.
  std::optional<Entry> next(std::vector<Digest>& pieces);

 private:
  std::optional<Entry> next_line(std::vector<Digest>& pieces);
  Contents read_list(std::uint64_t most_entries);

  const File& file_;
  LineReader lines_;
  ManifestHeader header_;
  // These are for a bundled item.
  std::uint64_t stored_lines_left_ = 0;
  Digest stored_id_;
};

}  // namespace stage
