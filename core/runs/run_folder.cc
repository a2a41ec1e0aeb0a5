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
      [&](const Save& save) { return !is_item(save.path()) && !is_item(save.folder); });
}

// Whoever reserved the folder may have been killed before that was durable.
void sync_run_records(Context& context, const std::string& checkpoints) {
  context.keep_books("sync the records of " + checkpoints, [&] {
    if (const auto records = State(context, checkpoints).find(Section::kRuns)) records->sync();
  });
}

std::string folder_for_name(Context& context, const std::string& checkpoints, const RunName& run,
                            Reserve reserve) {
  const std::string identity =
      fmt::format("{}:{}:{}", context.caller.user.id, run.generation, run.path);
  // The run of an item is what its manifest says, which may be any text.
  std::string name = run.path == "/" ? "root" : name_of(run.path);
  if (name.empty() || !is_tidy_relative(name) || is_own_name(name)) name = "run";
  std::string plain = join(checkpoints, name);
  std::string own = join(checkpoints, version_name(name, hash(identity)));
  const Records records(context, checkpoints);
  if (const std::optional<std::string> holder = records.run_in(plain)) {
    if (*holder == identity && reserve != Reserve::kNo) sync_run_records(context, checkpoints);
    return *holder == identity ? plain : own;
  }

  const std::optional<FileStatus> status = context.disk.status_of(plain);
  // A run that is trained right there must not have copies put among its saves.
  const bool is_usable =
      !status || (status->type == FileType::kFolder && context.is_mine(*status) &&
                  plain != run.path && !holds_a_trainers_saves(context, plain));
  if (!is_usable || context.disk.status_of(own)) return own;
  return reserve == Reserve::kNo || context.dry_run || records.reserve_run(plain, identity) ? plain
                                                                                            : own;
}

}  // namespace

std::string run_holding(Context& context, const std::string& folder) {
  const std::string above = parent_of(folder);
  const Tier* tier = context.tier_of(above);
  const bool is_trainers = name_of(folder) == "checkpoints" || name_of(folder) == "checkpoint";
  return is_trainers && above != "/" && (tier == nullptr || context.root_of(*tier) != above)
             ? above
             : folder;
}

Place run_inside(Context& context, Place place) {
  if (!place.status || !place.is_folder()) return place;
  const StorageView view(context);
  const Entries folder(view, place.path);
  std::vector<std::string> names = folder.expand("*Trainer_*_00000_0_*");
  if (names.size() != 1) names = {"weights", "save"};
  std::erase_if(names, [&](const std::string& name) { return !folder.has(name); });
  const Layouts layouts(view, context.settings);
  if (names.empty() || !layouts.find_run(place.path).saves.empty()) return place;
  for (const std::string& name : names) {
    Place inner = place_at(context, folder.path_of(name));
    const auto is_trainers = [&](const Save& save) {
      return save.siblings &&
             (folder.has("args.yaml") || is_one_of(save.layout->name, {"ray", "speechbrain"}));
    };
    // The record outlasts a purge that has taken all else.
    const std::vector<Save> saves = layouts.find_run_alone(inner.path).saves;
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

std::string folder_for_run(Context& context, const std::string& checkpoints, const RunId& run,
                           Reserve reserve) {
  for (const RunName& name : run.former) {
    const std::string folder = folder_for_name(context, checkpoints, name, Reserve::kNo);
    const bool is_its_own = name_of(folder) != name_without_version(name_of(folder)) ||
                            Records(context, checkpoints).run_in(folder).has_value();
    if (is_its_own && context.disk.status_of(folder))
      return folder_for_name(context, checkpoints, name, reserve);
  }
  return folder_for_name(context, checkpoints, {run.path, run.generation}, reserve);
}

}  // namespace stage
