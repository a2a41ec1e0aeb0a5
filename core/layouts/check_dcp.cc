// PyTorch's distributed checkpoint (DCP): shards, and then a .metadata that gives their lengths.
// torchtitan writes a series of these, and llama-cookbook writes one that it saves over.

#include "core/formats/dcp.h"

#include <algorithm>
#include <set>

#include "core/layouts/checks.h"
#include "core/layouts/contents.h"
#include "core/layouts/names.h"
#include "policies/name_words.h"

namespace stage {
namespace {

constexpr const char* kDcpMetadata = ".metadata";
constexpr int kCookbookDepthMax = 16;

bool is_optimizer_key(const std::string& key) {
  return has_word(key, {"optim", "optimizer", "optimizers"}) ||
         key.find("param_groups") != key.npos || key.ends_with("exp_avg");
}

// The metadata files that must be there. Ranks that save without coordination write one each.
std::vector<std::string> metadata_files(const Entries& folder) {
  if (folder.has(kDcpMetadata) || !folder.has_matching("__", kDcpMetadata)) return {kDcpMetadata};
  std::set<std::string> names{"__0.metadata"};
  for (const std::string& name : folder.matching("__")) {
    const std::size_t end = name.find_first_of("_.", 2);
    if (end != name.npos && parse_digits(name.substr(2, end - 2)))
      names.insert(name.substr(0, end) + kDcpMetadata);
  }
  return {names.begin(), names.end()};
}

void inspect_dcp_checkpoint(const Entries& own, Inspector& inspector) {
  // torchtitan may export its last step for Transformers instead.
  if (!has_dcp_files(own) && !has_model_weights(own)) inspector.absent(own, kDcpMetadata);
  inspect_formats(own, inspector);
  inspect_contents(own, inspector);
}

}  // namespace

bool has_dcp_metadata(const Entries& folder) {
  const auto bytes = folder.has(kDcpMetadata) ? folder.open(kDcpMetadata) : nullptr;
  return bytes && read_dcp_metadata(*bytes).check.soundness == Soundness::kSound;
}

// llama-cookbook saves to FOLDER-MODEL, where MODEL is a whole path or has an organisation in it.
std::optional<FoundCheckpoint> find_cookbook_checkpoint(const Entries& folder) {
  if (name_of(folder.path()) != "model_checkpoints" && !folder.has_matching("fine-tuned-"))
    return std::nullopt;
  Entries here = folder;
  for (int depth = 0; depth < kCookbookDepthMax && here.names().size() == 1; ++depth) {
    here = here.inner(here.names().front());
    if (!here.has_matching("__", ".distcp") && !has_dcp_metadata(here)) continue;
    FoundCheckpoint checkpoint =
        built_in_layout("dcp").checkpoint_at(parent_of(here.path()), name_of(here.path()));
    checkpoint.is_overwritten_in_place = true;
    return checkpoint;
  }
  return std::nullopt;
}

bool has_dcp_files(const Entries& folder) {
  return folder.has(kDcpMetadata) || folder.has_matching("__", ".distcp");
}

bool inspect_dcp(const Entries& folder, Inspector& inspector) {
  inspector.add_layout_name("dcp");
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
    has_optimizer |= std::ranges::any_of(metadata.keys, is_optimizer_key);
  }
  inspector.mark_finished();
  if (shards.empty())
    inspector.fault(FaultKind::kInconsistent, folder, markers.front(), "lists no tensors");
  inspector.check_lengths(folder, shards);
  inspector.result().has_optimizer |= has_optimizer;
  if (markers.size() > 1) inspector.expect_like_neighbors(folder, {"__*"});
  inspector.check_marker_is_last(folder, markers.front(), folder.matching("__", ".distcp"));
  return has_optimizer;
}

LayoutCheck dcp_check() {
  return {.inspect = inspect_dcp_checkpoint,
          .recognises = has_dcp_metadata,
          .checks_marker = true,
          .saves_in_place = true};
}

}  // namespace stage
