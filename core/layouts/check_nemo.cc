// NeMo: Lightning's names, and an empty NAME-unfinished beside a checkpoint while it is being
// written or deleted.

#include <map>

#include "core/base/text.h"
#include "core/layouts/checks.h"
#include "core/layouts/names.h"
#include "policies/name_words.h"

namespace stage {
namespace {

constexpr std::string_view kUnfinished = "-unfinished";
constexpr const char* kWeights = "weights";
constexpr const char* kContext = "context";

// The part of the name that a checkpoint, its EMA weights and its -unfinished file have in common.
std::string stem_of(std::string_view name) {
  for (const std::string_view suffix :
       {kUnfinished, std::string_view(".ckpt"), std::string_view("-EMA")}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  return std::string(name);
}

bool may_be_part_of_checkpoint(const Entries& folder, const std::string& name) {
  const std::string stem = stem_of(name);
  if (name.starts_with('.') ||
      is_one_of(extension_of(stem), {".nemo", ".yaml", ".json", ".weights.json", ".log", ".txt"}))
    return false;
  const std::map<std::string, double> fields = fields_in(stem);
  return fields.contains("step") || fields.contains("epoch") || folder.has(stem + ".ckpt");
}

bool is_distributed(const Entries& checkpoint) {
  return (checkpoint.has(kWeights) &&
          (checkpoint.has(kContext) || has_dcp_files(checkpoint.inner(kWeights)))) ||
         (has_dcp_files(checkpoint) &&
          (checkpoint.has("metadata.json") || checkpoint.has("common.pt")));
}

// Whether `names` were written by NeMo. If not, the .ckpt files among them are Lightning's.
bool is_nemo(const Entries& folder, const std::vector<std::string>& names) {
  std::vector<std::string> folders;
  for (const std::string& name : names) {
    if (name.ends_with(kUnfinished)) return true;
    if (!name.ends_with(".ckpt")) {
      folders.push_back(name);
    } else if (name.ends_with("-last.ckpt") || name.find("consumed_samples=") != name.npos) {
      return true;
    }
  }
  // The name still shows NeMo if the folder has lost the marker that sets it apart from plain DCP.
  const auto is_checkpoint = [&](const std::string& name) {
    const Entries checkpoint = folder.inner(name);
    return is_distributed(checkpoint) ||
           (name.find("consumed_samples=") != name.npos && has_dcp_files(checkpoint));
  };
  return !folders.empty() && (is_checkpoint(folders.front()) || is_checkpoint(folders.back()));
}

void find_nemo(const Entries& folder, const Layout& layout, FolderScan& scan) {
  std::vector<std::string> names = folder.names();
  std::erase_if(names,
                [&](const std::string& name) { return !may_be_part_of_checkpoint(folder, name); });
  if (!is_nemo(folder, names)) return;
  std::map<std::string, std::vector<std::string>> members;
  for (const std::string& name : names) members[stem_of(name)].push_back(name);
  std::vector<std::string> lasts;
  for (auto& [stem, entries] : members) {
    FoundCheckpoint checkpoint =
        layout.checkpoint_at(folder.path(), folder.has(stem + ".ckpt") ? stem + ".ckpt" : stem,
                             {.step = step_field_in(stem)});
    checkpoint.members = std::move(entries);
    if (stem.ends_with("-last") && !folder.has(stem + std::string(kUnfinished)))
      lasts.push_back(checkpoint.name);
    scan.saves.push_back(std::move(checkpoint));
  }
  scan.pointed_at.insert(scan.pointed_at.end(), lasts.begin(), lasts.end());
  if (lasts.size() > 1) {
    scan.warnings.push_back(folder.path() + " holds " + join_list(lasts, " and ") +
                            "; NeMo resumes by itself only if just one name ends in -last");
  }
}

void inspect_nemo(const Entries& own, Inspector& inspector) {
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  // If each rank has a folder, the -unfinished file lies above those folders.
  const std::string marker = stem_of(checkpoint.name) + std::string(kUnfinished);
  for (const Entries* folder : {&inspector.beside(), &inspector.run_folder()}) {
    if (folder->facts(marker))
      return inspector.fault(FaultKind::kUnfinished, *folder, marker,
                             "marks the checkpoint as unfinished");
  }
  inspector.mark_finished();
  if (checkpoint.name.ends_with(".ckpt") && !is_distributed(own))
    return inspect_lightning(own, inspector);
  Inspection& result = inspector.result();
  const Entries shards = own.has(kWeights) || own.has(kContext) ? own.inner(kWeights) : own;
  inspector.check_files(shards, {"metadata.json"});
  result.resumable = inspect_megatron_shards(shards, inspector);
  if (own.has(kContext)) inspector.check_files(own.inner(kContext), {"io.json"});
  result.metrics = metrics_in(checkpoint.name);
  result.loadable = true;
  if (result.resumable) result.why_inseparable = kShardsHoldBoth;
}

}  // namespace

LayoutCheck nemo_check() {
  return {.inspect = inspect_nemo, .find = find_nemo, .checks_marker = true, .reads_step = true};
}

}  // namespace stage
