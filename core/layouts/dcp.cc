// PyTorch's distributed checkpoint: shards, and then a .metadata that gives their lengths.
// torchtitan writes a series of them, and llama-cookbook one that it saves over.

#include "core/formats/dcp.h"

#include <algorithm>
#include <set>

#include "core/layouts/built_in.h"
#include "core/layouts/names.h"
#include "core/settings/text.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr const char* kDcpMetadata = ".metadata";
constexpr const char* kExportIndex = "model.safetensors.index.json";
constexpr int kCookbookDepthMax = 16;

bool is_optimizer_key(const std::string& key) {
  return has_word(key, {"optim", "optimizer", "optimizers"}) ||
         key.find("param_groups") != key.npos || key.ends_with("exp_avg");
}

// Ranks that save without talking to each other write one each.
std::vector<std::string> metadata_files(const Entries& folder) {
  if (folder.has(kDcpMetadata) || !folder.has_matching("__", kDcpMetadata)) return {kDcpMetadata};
  std::set<std::string> names{"__0.metadata"};
  for (const std::string& name : folder.matching("__")) {
    const std::size_t end = name.find_first_of("_.", 2);
    if (end != name.npos && whole_number(name.substr(2, end - 2)))
      names.insert(name.substr(0, end) + kDcpMetadata);
  }
  return {names.begin(), names.end()};
}

class DcpLayout final : public Layout {
 public:
  std::string name() const override { return "dcp"; }

  // Other programs have a .metadata too.
  bool holds_save(const Entries& folder) const override {
    if (folder.has_matching("__", ".distcp")) return true;
    const std::unique_ptr<Bytes> bytes =
        folder.has(kDcpMetadata) ? folder.view().open(folder.path_of(kDcpMetadata)) : nullptr;
    return bytes && read_dcp_metadata(*bytes).check.soundness == Soundness::kSound;
  }

  bool may_have_begun(const Entries& folder) const override {
    return number_between(name_of(folder.path()), "step-") && folder.names().empty();
  }

  bool takes_bare_numbers() const override { return true; }
  bool saves_in_place() const override { return true; }

  std::vector<std::string> run_folders(const Entries& /*folder*/) const override {
    return {"checkpoint", "model_checkpoints"};
  }

  // llama-cookbook saves to FOLDER-MODEL, where MODEL is a whole path or has an organisation in it.
  void find(const Entries& folder, Run& run) const override {
    const bool is_root =
        name_of(folder.path()) == "model_checkpoints" || folder.has_matching("fine-tuned-");
    if (!run.saves.empty() || !is_root || folder.names().size() != 1) return;
    Entries here = folder;
    for (int depth = 0; depth < kCookbookDepthMax && here.names().size() == 1; ++depth) {
      here = here.inner(here.names().front());
      if (holds_save(here)) {
        run.saves.push_back(save_at(parent_of(here.path()), name_of(here.path()), std::nullopt));
        run.saves.back().is_overwritten_in_place = true;
        return;
      }
    }
  }

  std::vector<std::string> markers(const Save& save) const override {
    return {join(save.name, kDcpMetadata)};
  }

  void inspect(const Entries& folder, Inspector& inspector) const override {
    Inspection& result = inspector.result();
    result.loadable = true;
    // torchtitan may export its last step for Transformers instead.
    if (!has_dcp_files(folder) && folder.has(kExportIndex))
      return inspect_model_weights(folder, inspector);
    result.resumable = inspect_dcp(folder, inspector);
    // In a series it is the last save that holds only the model.
    result.is_never_resumable = !result.resumable && inspector.save().is_overwritten_in_place;
    if (result.resumable)
      result.why_inseparable = "its shards hold the model and the optimizer together";
  }
};

}  // namespace

bool has_dcp_files(const Entries& folder) {
  return folder.has(kDcpMetadata) || folder.has_matching("__", ".distcp");
}

bool inspect_dcp(const Entries& folder, Inspector& inspector) {
  inspector.add_layer("dcp");
  const std::vector<std::string> markers = metadata_files(folder);
  std::map<std::string, std::uint64_t> shards;
  bool has_optimizer = false;
  for (const std::string& marker : markers) {
    const std::unique_ptr<Bytes> bytes = inspector.open(folder, marker);
    if (!bytes) return false;
    const DcpMetadata metadata = read_dcp_metadata(*bytes);
    if (!inspector.accept(folder, marker, metadata.check)) return false;
    for (const auto& [name, length] : metadata.shards)
      shards[name] = std::max(shards[name], length);
    has_optimizer = has_optimizer || std::ranges::any_of(metadata.keys, is_optimizer_key);
  }
  inspector.mark_finished();
  if (shards.empty()) inspector.fault(folder, markers.front(), "lists no tensors");
  inspector.check_lengths(folder, shards);
  if (markers.size() > 1) inspector.compare_with_neighbor(folder, {"__"});
  inspector.check_marker_is_last(folder, markers.front(), folder.matching("__", ".distcp"));
  return has_optimizer;
}

std::unique_ptr<Layout> dcp_layout() { return std::make_unique<DcpLayout>(); }

}  // namespace stage
