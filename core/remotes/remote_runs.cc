#include "core/remotes/remote_runs.h"

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/base/escape.h"
#include "core/remotes/remote_folder.h"
#include "core/runs/run_folder.h"
#include "io/base/path.h"

namespace stage {
namespace {

// A remote has no records, so the first copy in a folder says whose the folder is.
class RemoteRunFolders final : public RunFolders {
 public:
  RemoteRunFolders(Context& context, const RemotePlace& checkpoints)
      : context_(context),
        checkpoints_(checkpoints),
        runs_(checkpoints.transport->list(checkpoints.path, {.depth = 1}).value_or(Contents())) {}

 private:
  std::string user() const override { return user_name(context_.caller.user.id); }
  bool has(const std::string& name) override { return runs_.find(name) != nullptr; }

  RunFolderFacts look(const RunId& run, const Names& names) override {
    if (has(names.versioned) || !has(names.plain)) return {.has_versioned = has(names.versioned)};
    if (runs_.find(names.plain)->is_file()) return {FolderUse::kOther};
    const RemotePlace plain = checkpoints_.below(names.plain);
    const std::vector<RemotePlace> items =
        find_remote_items(plain, 1).value_or(std::vector<RemotePlace>());
    if (items.empty()) return {holds_other_data(plain) ? FolderUse::kOther : FolderUse::kNobody};
    std::optional<RemoteFolder> first = RemoteFolder::find_usable_item(context_, items.front());
    if (!first) return {};
    const std::optional<CheckpointFacts>& facts = first->header().checkpoint;
    const bool is_ours =
        first->header().provenance.user == user() && (!facts || run.has_copy(*facts));
    return {is_ours ? FolderUse::kThisRun : FolderUse::kOther};
  }

  // Whether it holds anything but drafts and unfinished uploads. A run may be training there.
  static bool holds_other_data(const RemotePlace& folder) {
    const Contents found = folder.transport->list(folder.path, {.depth = 2}).value_or(Contents());
    return std::ranges::any_of(found.entries(), [&](const Entry& entry) {
      const std::string top = split_path(entry.path).front();
      return entry.is_file() && !is_own_name(top) && found.find(join(top, kStateFolder)) == nullptr;
    });
  }

  Context& context_;
  const RemotePlace& checkpoints_;
  const Contents runs_;
};

}  // namespace

RemotePlace folder_for_run(Context& context, const RemotePlace& checkpoints, const RunId& run) {
  const std::string name = RemoteRunFolders(context, checkpoints).name_for(run, Reserve::kYes);
  const std::string why = checkpoints.transport->objection_to(name, true);
  if (why.empty()) return checkpoints.below(name);
  throw Error(Failure::kUsage,
              "cannot use " + printable(join(checkpoints.location(), name)) + ": " + why,
              "name another folder for the run's copies: --to " +
                  shell_quote(join(checkpoints.location(), "NAME")));
}

}  // namespace stage
