#include "core/runs/run_folder.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/items/contents.h"
#include "core/items/item_records.h"
#include "core/items/storage_view.h"
#include "core/items/version_name.h"
#include "core/layouts/layouts.h"
#include "core/runs/run_record.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "policies/name_words.h"

namespace stage {
namespace {

bool holds_a_trainers_saves(Context& context, const std::string& folder) {
  const StorageView view(context);
  const auto is_item = [&](const std::string& path) {
    return view.facts(join(path, kStateFolder)).has_value();
  };
  return std::ranges::any_of(
      Layouts(view, context.settings).find_run_alone(folder).saves,
      [&](const FoundCheckpoint& save) { return !is_item(save.path()) && !is_item(save.folder); });
}

// The tier's records say which run has each plain name.
class LocalRunFolders final : public RunFolders {
 public:
  LocalRunFolders(Context& context, const std::string& checkpoints)
      : context_(context), checkpoints_(checkpoints), records_(context, checkpoints) {}

 private:
  std::string user() const override { return std::to_string(context_.caller.user.id); }

  bool has(const std::string& name) override {
    return context_.disk.status_of(join(checkpoints_, name)).has_value();
  }

  RunFolderFacts look(const RunId&, const Names& names) override {
    const std::string plain = join(checkpoints_, names.plain);
    if (const std::optional<std::string> holder = records_.run_in(plain))
      return {*holder == names.identity ? FolderUse::kThisRun : FolderUse::kOther};
    const std::optional<FileStatus> status = context_.disk.status_of(plain);
    // A run that is trained right there must not have copies put among its checkpoints.
    const bool is_usable =
        !status || (status->type == FileType::kFolder && context_.is_mine(*status) &&
                    plain != names.run.path && !holds_a_trainers_saves(context_, plain));
    if (!is_usable) return {FolderUse::kOther};
    return {FolderUse::kNobody, has(names.versioned)};
  }

  bool reserve_plain(const Names& names, FolderUse use) override {
    if (use == FolderUse::kNobody) {
      return context_.dry_run ||
             records_.reserve_run(join(checkpoints_, names.plain), names.identity);
    }
    // The command that reserved the folder may have been killed before its record was durable.
    context_.update_records("sync the records of " + checkpoints_, [&] {
      if (const auto records = TierState(context_, checkpoints_).find(StateSection::kRuns))
        records->sync();
    });
    return true;
  }

  Context& context_;
  const std::string& checkpoints_;
  const Records records_;
};

}  // namespace

std::string run_holding(Context& context, const std::string& folder) {
  const std::string above = parent_of(folder);
  const Tier* tier = context.tier_of(above);
  const bool is_trainers = name_of(folder) == "checkpoints" || name_of(folder) == "checkpoint";
  return is_trainers && above != "/" && (tier == nullptr || context.root_of(*tier) != above)
             ? above
             : folder;
}

ResolvedLocation run_inside(Context& context, ResolvedLocation place) {
  if (!place.status || !place.is_folder()) return place;
  const StorageView view(context);
  const Entries folder(view, place.path);
  std::vector<std::string> names = folder.expand("*Trainer_*_00000_0_*");
  if (names.size() != 1) names = {"weights", "save"};
  std::erase_if(names, [&](const std::string& name) { return !folder.has(name); });
  const Layouts layouts(view, context.settings);
  if (names.empty() || !layouts.find_run(place.path).saves.empty()) return place;
  for (const std::string& name : names) {
    ResolvedLocation inner = place_at(context, folder.path_of(name));
    const auto is_trainers = [&](const FoundCheckpoint& save) {
      return save.siblings &&
             (folder.has("args.yaml") || is_one_of(save.layout->name, {"ray", "speechbrain"}));
    };
    // The run's record outlasts a purge that has taken everything else.
    const std::vector<FoundCheckpoint> saves = layouts.find_run_alone(inner.path).saves;
    if (saves.empty() ? !read_run_record(context, inner.path).finished_save.empty()
                      : std::ranges::any_of(saves, is_trainers))
      return inner;
  }
  return place;
}

RunId run_id_holding(Context& context, const std::string& folder) {
  return read_run_record(context, run_holding(context, folder)).run;
}

void remember_finished_save(Context& context, const std::string& folder, const std::string& name) {
  std::vector<std::string> runs{run_holding(context, folder)};
  if (const std::string logs = parent_of(runs.front()); name_of(logs) == "lightning_logs")
    runs.insert(runs.end(), {logs, parent_of(logs)});
  for (const std::string& run : runs) {
    change_run_record(context, run, [&](RunRecord& record) {
      if (record.finished_save.empty()) record.finished_save = name;
    });
  }
}

RunFolders::Names RunFolders::names_of(const RunName& run) const {
  const std::string identity = fmt::format("{}:{}:{}", user(), run.generation, run.path);
  // The run of an item is what its manifest says, which may be any text.
  std::string name = run.path == "/" ? "root" : name_of(run.path);
  if (name.empty() || !is_tidy_relative(name) || is_own_name(name)) name = "run";
  return {run, identity, name, version_name(name, hash(identity))};
}

std::string RunFolders::name_for(const RunId& run, Reserve reserve) {
  const auto settle = [&](const Names& names, const RunFolderFacts& facts) {
    const bool is_plain =
        takes_plain_folder(facts) && (reserve == Reserve::kNo || reserve_plain(names, facts.plain));
    return is_plain ? names.plain : names.versioned;
  };
  for (const RunName& former : run.former) {
    const Names names = names_of(former);
    const RunFolderFacts facts = look(run, names);
    if (has(facts.plain == FolderUse::kThisRun ? names.plain : names.versioned))
      return settle(names, facts);
  }
  const Names names = names_of({run.path, run.generation});
  return settle(names, look(run, names));
}

std::string folder_for_run(Context& context, const std::string& checkpoints, const RunId& run,
                           Reserve reserve) {
  return join(checkpoints, LocalRunFolders(context, checkpoints).name_for(run, reserve));
}

}  // namespace stage
