#include "core/layouts/inspect.h"

#include <algorithm>
#include <set>

#include "core/layouts/checks.h"
#include "core/layouts/comparison.h"
#include "core/layouts/contents.h"
#include "core/layouts/described.h"
#include "core/layouts/names.h"
#include "policies/name_numbers.h"
#include "policies/name_words.h"
#include "policies/numbered_parts.h"

namespace stage {
namespace {

// A member with a temporary name means that the save has not ended, unless the finished name exists
// too. A check that finds its own checkpoints has its own rule for that.
void check_members_are_finished(Inspector& inspector) {
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  if (checkpoint.layout->code.find != nullptr) return;
  for (const std::string& member : checkpoint.members) {
    const ParsedName name = parse_name(name_of(member));
    if (name.is_temporary && (!checkpoint.layout->is_user_defined || member != checkpoint.entry) &&
        std::ranges::count(checkpoint.members, join(parent_of(member), name.finished)) == 0) {
      inspector.fault(FaultKind::kUnfinished, inspector.run_folder(), member,
                      "still has a temporary name");
    }
  }
}

// Checks the members that the layout knows nothing about, by the general rule.
void check_other_members(Inspector& inspector) {
  const FoundCheckpoint& checkpoint = inspector.checkpoint();
  if (checkpoint.members.size() == 1 || checkpoint.entry.empty()) return;
  std::vector<std::string> others = checkpoint.members;
  std::erase_if(others, [&](const std::string& member) {
    return member == checkpoint.entry || inspector.has_seen(inspector.run_folder().path_of(member));
  });
  std::vector<std::string> paths = files_under(inspector.run_folder(), others);
  inspect_files(paths, inspector);
  for (const std::string& path : paths) {
    if (role_of(path) != FileRole::kWeights && !path.ends_with(".json"))
      inspector.result().beyond_weights.push_back(path);
  }
  paths.insert(paths.end(), checkpoint.members.begin(), checkpoint.members.end());
  check_numbering(inspector.run_folder(), paths, inspector);
}

// Whether the file `path` shows that its folder is in a format that inspect_formats() knows.
bool marks_a_format(const std::string& path) {
  const std::string name = name_of(path);
  return !name.starts_with("._") &&
         (is_shard_index(name) || name == "model_index.json" || name.find(".data-") != name.npos ||
          name == "variables.index" || name == "_sharding" ||
          (name == "manifest.ocdbt" && !name_of(parent_of(path)).starts_with("ocdbt.")));
}

}  // namespace

Inspection inspect_checkpoint(const View& view, const FoundCheckpoint& checkpoint,
                              LateWeights late) {
  const Layout& layout = *checkpoint.layout;
  const Entries own(view, checkpoint.path());
  Inspector inspector(view, checkpoint);
  inspector.add_layout_name(layout.name);
  inspector.result().position.saved = save_time(view, checkpoint);

  check_members_are_finished(inspector);
  check_end_of_save(own, inspector);
  if (layout.code.inspect != nullptr) layout.code.inspect(own, inspector);
  check_described_files(own, inspector);
  check_other_members(inspector);
  take_shared_state(inspector);
  compare_with_neighbors(own, inspector);
  inspector.result().has_known_weights = late == LateWeights::kTrust;
  if (late == LateWeights::kDoubt) check_weights_are_not_late(inspector);
  return inspector.conclude();
}

Inspection skim_checkpoint(const View& view, const FoundCheckpoint& checkpoint) {
  const Layout& layout = *checkpoint.layout;
  if (layout.code.inspect != nullptr && checkpoint.members.size() == 1) {
    Inspector inspector(view, checkpoint);
    inspector.result().is_skimmed = true;
    layout.code.inspect(Entries(view, checkpoint.path()), inspector);
    Inspection skimmed = inspector.conclude();
    if (skimmed.is_complete() && !skimmed.metrics.empty()) return skimmed;
  }
  return inspect_checkpoint(view, checkpoint);
}

bool counts_in_a_tree(const std::string& path) {
  return path.find(".orbax-checkpoint-tmp") == path.npos &&
         (marks_a_format(path) || may_be_numbered_part(path));
}

Inspection inspect_tree(const View& view, const std::string& root,
                        const std::vector<std::string>& paths) {
  const FoundCheckpoint tree{.layout = &built_in_layout("general"), .folder = root};
  Inspector inspector(view, tree);
  std::set<std::string> folders;
  for (const std::string& path : paths) {
    if (marks_a_format(path)) folders.insert(parent_of(path));
  }
  for (const std::string& folder : folders)
    inspect_formats(inspector.run_folder().inner(folder), inspector);
  check_numbering(inspector.run_folder(), paths, inspector);
  return inspector.conclude();
}

}  // namespace stage
