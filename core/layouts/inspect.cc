#include "core/layouts/inspect.h"

#include <algorithm>
#include <set>

#include "core/layouts/built_in.h"
#include "core/layouts/comparison.h"
#include "core/layouts/contents.h"
#include "core/layouts/described.h"
#include "core/layouts/names.h"
#include "policies/name_numbers.h"
#include "policies/name_words.h"

namespace stage {
namespace {

// A temporary file whose finished twin is there was merely left behind.
void check_members_are_finished(Inspector& inspector) {
  const Save& save = inspector.save();
  if (save.layout->code.find != nullptr) return;
  for (const std::string& member : save.members) {
    const ParsedName name = parse_name(name_of(member));
    if (name.is_temporary && (!save.layout->is_users || member != save.entry) &&
        std::ranges::count(save.members, join(parent_of(member), name.finished)) == 0) {
      inspector.fault(FaultKind::kUnfinished, inspector.top(), member,
                      "has not been given its final name");
    }
  }
}

// Those that carry the save's key, and that its layout knows nothing of.
void check_other_members(Inspector& inspector) {
  const Save& save = inspector.save();
  if (save.members.size() == 1 || save.entry.empty()) return;
  std::vector<std::string> others = save.members;
  std::erase_if(others, [&](const std::string& member) {
    return member == save.entry || inspector.has_seen(inspector.top().path_of(member));
  });
  std::vector<std::string> paths = files_under(inspector.top(), others);
  inspect_files(paths, inspector);
  for (const std::string& path : paths) {
    if (role_of(path) != FileRole::kWeights && !path.ends_with(".json"))
      inspector.result().beyond_weights.push_back(path);
  }
  paths.insert(paths.end(), save.members.begin(), save.members.end());
  check_numbering(inspector.top(), paths, inspector);
}

}  // namespace

Inspection inspect_save(const View& view, const Save& save, LateWeights late) {
  const Layout& layout = *save.layout;
  const Entries own(view, save.path());
  Inspector inspector(view, save);
  inspector.add_layer(layout.name);
  inspector.result().position.saved = save_time(view, save);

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

Inspection inspect_tree(const View& view, const std::string& root,
                        const std::vector<std::string>& paths) {
  const Save tree{.layout = &built_in_layout("general"), .folder = root};
  Inspector inspector(view, tree);
  std::set<std::string> folders;
  std::vector<std::string> finished;
  for (const std::string& path : paths) {
    if (path.find(".orbax-checkpoint-tmp") != path.npos) continue;
    finished.push_back(path);
    const std::string name = name_of(path);
    if (name.starts_with("._")) continue;
    if (is_shard_index(name) || name == "model_index.json" || name.find(".data-") != name.npos ||
        name == "variables.index" || name == "_sharding" ||
        (name == "manifest.ocdbt" && !name_of(parent_of(path)).starts_with("ocdbt.")))
      folders.insert(parent_of(path));
  }
  for (const std::string& folder : folders)
    inspect_formats(inspector.top().inner(folder), inspector);
  check_numbering(inspector.top(), finished, inspector);
  return inspector.conclude();
}

}  // namespace stage
