// What reads a whole folder: the layouts, with their names, pointers and markers, and OCDBT's tree.

#include "core/layouts/layouts.h"

#include <zstd.h>

#include <algorithm>

#include "core/formats/ocdbt.h"
#include "core/layouts/memory_view.h"
#include "core/layouts/samples.h"
#include "fuzz/phantom_site.h"
#include "fuzz/target.h"

namespace stage::fuzz {
namespace {

using namespace sample;  // NOLINT(google-build-using-namespace): for its operators.

constexpr std::string_view kNextFile = "\n>>";
constexpr std::size_t kMaxPathBytes = 255;

// Each file is a mark, its path, a newline and its bytes, so that any change leaves a tree.
std::string archive_of(const Files& files) {
  std::string archive;
  for (const auto& [path, content] : files) archive.append(kNextFile).append(path + "\n" + content);
  return archive;
}

Files files_in(const std::string& archive) {
  Files files;
  for (const std::string& part : parts_of(archive, kNextFile)) {
    const std::string path = part.substr(0, part.find('\n'));
    if (!path.empty() && path.size() <= kMaxPathBytes && is_tidy_relative(path) &&
        stays_inside(path))
      files[path] = part.substr(std::min(path.size() + 1, part.size()));
  }
  return files;
}

// With its length and its checksum set right.
std::string resealed(std::string block) {
  if (block.size() < 16) return block;
  block.replace(4, 8, little_endian_bytes(block.size(), 8));
  block.resize(block.size() - 4);
  boost::crc_optimal<32, 0x1edc6f41, 0xffffffff, 0xffffffff, true, true> crc;
  crc.process_bytes(block.data(), block.size());
  return block + little_endian_bytes(crc.checksum(), 4);
}

Files with_compressed_manifest(Files files) {
  std::string& manifest = files[kOcdbtManifest];
  const std::string body = manifest.substr(14, manifest.size() - 18);
  std::string frame(ZSTD_compressBound(body.size()), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), body.data(), body.size(), 1));
  manifest = manifest.substr(0, 13) + '\1' + frame + "sum.";
  return files;
}

bool ocdbt_tree(const std::string& input) {
  const Files files = files_in(input);
  const OcdbtTree tree = read_ocdbt_tree([&](const std::string& path) -> std::unique_ptr<Bytes> {
    require(stays_inside(path), "a node lies in its folder");
    if (!files.contains(path)) return nullptr;
    return std::make_unique<MemoryBytes>(resealed(files.at(path)));
  });
  for (const auto& file : tree.lengths)
    require(stays_inside(file.first), "a value lies in its folder");
  return tree.check.soundness == Soundness::kSound;
}

// What a save names is what `promote --move` and the rules go on to copy and to delete.
bool is_complete(const Layouts& layouts, const FoundCheckpoint& checkpoint) {
  const Inspection found = layouts.inspect(checkpoint);
  require(stays_inside(checkpoint.folder.substr(1)), "a save's folder is resolved");
  for (const auto* paths : {&checkpoint.members, &found.side_members, &found.beyond_weights})
    require(std::ranges::all_of(*paths, stays_inside), "a save's parts lie in its folder");
  for (const auto& file : found.side_files)
    require(stays_inside(file.first), "a side file lies in its folder");
  const bool complete = found.state == CheckpointState::kComplete;
  require(complete == found.faults.empty(), "only a save that is not complete has a reason");
  require(complete || !found.resumable, "only a complete save is resumed from");
  return complete;
}

bool layouts(const std::string& input) {
  static const Settings settings = settings_with(
      "layouts: {mine: {pattern: 'snap_*', step: 'state.json:step', marker: DONE, required: "
      "['w*.pt']}}");
  MemoryView view;
  view.make_folder("/run");
  for (const auto& [path, content] : files_in(input)) view.write("/run/" + path, content);
  const Layouts all(view, settings);
  bool has_complete = false;
  for (const FoundCheckpoint& checkpoint : all.find_run("/run").saves) {
    has_complete = is_complete(all, checkpoint) || has_complete;
    all.find_save(checkpoint.path());
  }
  return has_complete;
}

std::vector<std::string> runs() {
  const std::string history =
      R"(, "best_metric": 0.5, "best_global_step": 10, "best_model_checkpoint": "/a/checkpoint-10",)"
      R"( "log_history": [{"step": 10, "eval_loss": 0.5}])";
  std::vector<std::string> archives;
  for (const Files& files : std::initializer_list<Files>{
           "checkpoint-10" / (trainer(10) + trainer_state(10, history)),
           "checkpoint-10" / trainer(10, adapter()),
           sharded_model(),
           "checkpoint_1" / accelerate(),
           "step-3" / dcp(),
           tagged("global_step100", deepspeed(2)),
           "iter_0000100" / megatron_shards() + Files{{"latest_checkpointed_iteration.txt", "100"}},
           "iter_0000100" / megatron_ranks() +
               Files{{"latest_checkpointed_iteration.txt", "100\n"}},
           {{"epoch=1-step=20-val_loss=0.25.ckpt", lightning(20)}},
           "gpt--val_loss=1.5-step=5-last" /
               ("weights" / megatron_shards() + Files{{"context/io.json", "{}"}}),
           "7" / orbax(),
           tensorflow("ckpt-1") + Files{{"checkpoint", "model_checkpoint_path: \"ckpt-1\"\n"}},
           {{"model.02-0.25.keras", sample_keras_zip()}, {"weights.03.h5", sample_hdf5()}},
           torch_files({"model_100.pt", "optimizer_100.pt"}),
           "snap_a" / Files{{"state.json", R"({"step": 4})"}, {"DONE", ""}, {"w1.pt", torch()}}}) {
    archives.push_back(archive_of(files));
  }
  return archives;
}

}  // namespace

std::vector<Target> layout_targets() {
  return {
      {"ocdbt", ocdbt_tree, {archive_of(ocdbt()), archive_of(with_compressed_manifest(ocdbt()))}},
      {"layouts", layouts, runs()}};
}

}  // namespace stage::fuzz
