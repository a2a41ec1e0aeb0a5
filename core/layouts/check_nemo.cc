// NeMo: Lightning's names, and an empty NAME-unfinished beside a save while it is written or
// deleted.

#include <algorithm>
#include <map>

#include "core/base/text.h"
#include "core/layouts/built_in.h"
#include "core/layouts/names.h"

namespace stage {
namespace {

constexpr std::string_view kUnfinished = "-unfinished";
constexpr const char* kWeights = "weights";
constexpr const char* kContext = "context";

// What a save, its EMA twin and its marker have in common.
std::string stem_of(std::string_view name) {
  for (const std::string_view suffix :
       {kUnfinished, std::string_view(".ckpt"), std::string_view("-EMA")}) {
    if (name.ends_with(suffix)) name.remove_suffix(suffix.size());
  }
  return std::string(name);
}

bool may_be_part_of_save(const Entries& folder, const std::string& name) {
  const std::string stem = stem_of(name);
  const bool has_other_suffix = stem.ends_with(".nemo") || stem.ends_with(".yaml") ||
                                stem.ends_with(".json") || stem.ends_with(".log") ||
                                stem.ends_with(".txt");
  if (has_other_suffix || name.starts_with('.')) return false;
  const std::map<std::string, double> fields = fields_in(stem);
  return fields.contains("step") || fields.contains("epoch") || folder.has(stem + ".ckpt");
}

bool is_distributed(const Entries& save) {
  return (save.has(kWeights) && (save.has(kContext) || has_dcp_files(save.inner(kWeights)))) ||
         (has_dcp_files(save) && (save.has("metadata.json") || save.has("common.pt")));
}

// Otherwise its .ckpt files are Lightning's.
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
  // The name alone tells, if the save has lost the marker that sets it apart from plain DCP.
  const auto is_save = [&](const std::string& name) {
    const Entries save = folder.inner(name);
    return is_distributed(save) ||
           (name.find("consumed_samples=") != name.npos && has_dcp_files(save));
  };
  return !folders.empty() && (is_save(folders.front()) || is_save(folders.back()));
}

}  // namespace

void find_nemo(const Entries& folder, const Layout& layout, Run& run) {
  std::vector<std::string> names = folder.names();
  std::erase_if(names, [&](const std::string& name) { return !may_be_part_of_save(folder, name); });
  if (!is_nemo(folder, names)) return;
  std::map<std::string, std::vector<std::string>> members;
  for (const std::string& name : names) members[stem_of(name)].push_back(name);
  std::vector<std::string> lasts;
  for (auto& [stem, entries] : members) {
    Save save = layout.save_at(folder.path(), folder.has(stem + ".ckpt") ? stem + ".ckpt" : stem,
                               {.step = step_field_in(stem)});
    save.members = std::move(entries);
    if (stem.ends_with("-last") && !folder.has(stem + std::string(kUnfinished)))
      lasts.push_back(save.name);
    run.saves.push_back(std::move(save));
  }
  run.pointed_at.insert(run.pointed_at.end(), lasts.begin(), lasts.end());
  if (lasts.size() > 1) {
    run.warnings.push_back(folder.path() + " holds " + join_list(lasts, " and ") +
                           "; NeMo does not resume by itself with more than one -last");
  }
}

void inspect_nemo(const Entries& own, Inspector& inspector) {
  const Save& save = inspector.save();
  // Where each rank has a folder, the marker lies above those.
  const std::string marker = stem_of(save.name) + std::string(kUnfinished);
  for (const Entries* folder : {&inspector.beside(), &inspector.top()}) {
    if (folder->view().facts(folder->path_of(marker)))
      return inspector.fault(FaultKind::kUnfinished, *folder, marker, "is still there");
  }
  inspector.mark_finished();
  if (save.name.ends_with(".ckpt") && !is_distributed(own))
    return inspect_lightning(own, inspector);
  Inspection& result = inspector.result();
  const Entries shards = own.has(kWeights) || own.has(kContext) ? own.inner(kWeights) : own;
  inspector.check_files(shards, {"metadata.json"});
  result.resumable = inspect_megatron_shards(shards, inspector);
  if (own.has(kContext)) inspector.check_files(own.inner(kContext), {"io.json"});
  result.metrics = metrics_in(save.name);
  result.loadable = true;
  if (result.resumable)
    result.why_inseparable = "its shards hold the model and the optimizer together";
}

}  // namespace stage
