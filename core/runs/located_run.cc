#include "core/runs/located_run.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/locations/lookup.h"
#include "core/records/record_file.h"
#include "core/space/copies.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {

LocatedRun::LocatedRun(Context& context, std::string path, const LocateOptions& options)
    : LocatedRun(context, std::move(path), TakenFor::kAnything) {
  identify_with_copies(options);
}

LocatedRun::LocatedRun(Context& context, std::string path, TakenFor taken_for)
    : StoredLayouts(context), RunIndex(context, stored_layouts), path_(std::move(path)) {
  folder_ = find_saves(taken_for == TakenFor::kRun);
}

void LocatedRun::identify_with_copies(const LocateOptions& options) {
  std::vector<Item> copies;
  try {
    copies = identify(folder_, {options.remember},
                      [&](const RunRecord& record) { return find_copies(record); });
  } catch (const Error& error) {
    if (error.failure() == Failure::kStopped) throw;
    context_.reporter.warn(error.what());
    unread_places_.emplace_back(error.what());
  }
  for (Item& copy : copies) {
    if (only_name_.empty() || copy.header().checkpoint->name == only_name_)
      add(std::move(copy), true);
  }
  if (!options.order) return;
  record_.order = options.order;
  context_.update_records("remember the order of " + folder_, [&] {
    change_run_record(context_, folder_, [&](RunRecord& record) { record.order = options.order; });
  });
}

std::unique_ptr<LocatedRun> LocatedRun::open(Context& context, const std::string& path,
                                             const LocateOptions& options,
                                             const std::function<bool(LocatedRun&)>& has_past) {
  std::unique_ptr<LocatedRun> one(new LocatedRun(context, path, TakenFor::kAnything));
  if (one->may_be_final_model()) {
    // The folder must not go on record both as a run and as a save of the folder above it.
    std::unique_ptr<LocatedRun> run(new LocatedRun(context, path, TakenFor::kRun));
    run->identify_with_copies({options.order, Remember::kIfKnown});
    if (has_past(*run)) return run;
  }
  one->identify_with_copies(options);
  return one;
}

bool LocatedRun::may_be_final_model() const {
  if (found_.saves.size() != 1) return false;
  const FoundCheckpoint& only = found_.saves.front();
  return only.path() == path_ && !only.siblings && !only.is_final && only.layout->code.is_model;
}

std::string LocatedRun::find_saves(bool is_known_run) {
  if (stored_layouts.is_part_of_run_above(path_)) path_ = parent_of(path_);
  std::string run = run_holding(context_, path_);
  if (std::optional<Item> item = Item::find_usable(context_, path_)) {
    if (item->header().checkpoint) {
      is_one_save_ = true;
      only_name_ = add(std::move(*item), false).name;
      return run;
    }
  }
  const std::optional<FileFacts> facts = stored_view.facts(path_);
  const Entries folder(stored_view, path_);
  if (facts && facts->is_folder) {
    found_ = is_known_run ? stored_layouts.find_in_run(folder) : stored_layouts.find_run(folder);
  } else if (std::optional<FoundCheckpoint> save = stored_layouts.find_save(path_)) {
    found_.saves.push_back(std::move(*save));
  }
  for (const std::string& warning : found_.warnings) context_.reporter.warn(warning);
  const auto finals =
      static_cast<std::size_t>(std::ranges::count(found_.saves, true, &FoundCheckpoint::is_final));
  if (found_.saves.size() == 1 || found_.saves.size() == finals + 1) {
    const FoundCheckpoint& only =
        *std::ranges::min_element(found_.saves, {}, &FoundCheckpoint::is_final);
    is_saved_over_ = only.is_overwritten_in_place;
    is_one_save_ = !is_within(only.folder, path_);
    // A folder that is saved over is a run of its own. A file belongs to the run that holds it.
    const bool is_run = is_saved_over_ && facts && facts->is_folder;
    if (is_one_save_) run = is_run ? path_ : run_holding(context_, only.folder);
    if (is_one_save_ && !is_run) only_name_ = found_.saves.front().name;
  }

  std::set<std::string> items;
  for (Item& item : is_one_save_ ? std::vector<Item>() : items_in_run(folder.names()))
    items.insert(add(std::move(item), false).item->path());
  // An export looks like a saved model, but is no checkpoint of the run.
  const auto is_export = [&](const FoundCheckpoint& save) {
    if (items.empty() && name_of(parent_of(path_)) != kPromotedFolder) return false;
    const std::optional<Item> item =
        items.contains(save.path()) ? std::nullopt : Item::find_usable(context_, save.path());
    return item && item->header().provenance.is_export();
  };
  Checkpoints without_step;
  for (const FoundCheckpoint& save : found_.saves) {
    if (!is_one_save_ && is_export(save)) continue;
    if (!items.empty() && (items.contains(save.path()) || items.contains(save.folder))) continue;
    Checkpoint& checkpoint = add(save);
    if (!save.key.step) without_step.push_back(&checkpoint);
  }
  stored_view.for_each(without_step.size(), [&](std::size_t i) {
    Checkpoint& one = *without_step[i];
    one.position = one.inspection.emplace(stored_layouts.inspect(*one.save)).position;
  });
  return run;
}

// A trainer's own folder seldom holds items, so only its first and last entries are tried at first.
std::vector<Item> LocatedRun::items_in_run(const std::vector<std::string>& names) {
  const auto is_item = [&](const std::string& name) {
    return Item::find_usable(context_, join(path_, name)).has_value();
  };
  const bool may_hold_items = !names.empty() && (name_of(parent_of(path_)) == kPromotedFolder ||
                                                 is_item(names.front()) || is_item(names.back()));
  return may_hold_items ? checkpoint_items_in(path_) : std::vector<Item>();
}

std::vector<Item> LocatedRun::checkpoint_items_in(const std::string& folder) {
  const std::vector<std::string> names = stored_view.names(folder);
  std::vector<Item> items;
  stored_view.for_each(names.size(), [&](std::size_t i) {
    const std::string path = join(folder, names[i]);
    go_on_after(
        [&] {
          std::optional<Item> item = Item::find(context_, path);
          if (item && item->header().checkpoint) items.push_back(std::move(*item));
          if (!item && context_.disk.status_of(join(path, kStateFolder))) {
            unread_places_.push_back(path + " has lost stage's list of its files");
          }
        },
        [&](const Error& error) {
          context_.reporter.warn(error.what());
          unread_places_.emplace_back(error.what());
        });
  });
  std::ranges::sort(items, {}, &Item::path);
  return items;
}

void LocatedRun::add_owners_copies() {
  const std::optional<FileStatus> status = context_.disk.status_of(path_);
  if (status && !context_.is_mine(*status) && !is_one_save_) add_teammates_copies();
}

void LocatedRun::add_teammates_copies() {
  if (std::exchange(has_teammates_copies_, true)) return;
  std::optional<LogEnds> log;
  for (const Checkpoint* witness : own_and_copies()) {
    if (!log) log = log_ends(stored_view, witness->path);
  }
  if (!log) return;
  const auto is_wanted = [key = path_key(folder_)](const ItemLabel& label) {
    return label.source_key.starts_with(key) || label.source_key.empty();
  };
  for (const ItemRecord& record :
       recorded_items(context_, [&](const Records& all) { return all.items_where(is_wanted); })) {
    context_.best_effort([&] {
      std::optional<Item> item = record.owner != context_.caller.user.id
                                     ? Item::find_usable(context_, record.path)
                                     : std::nullopt;
      if (!item || item->is_mine() || !item->header().checkpoint ||
          item->header().checkpoint->run != folder_)
        return;
      const std::optional<LogEnds> its_log =
          log_ends(stored_view, join(record.path, item->header().checkpoint->path));
      if (its_log && its_log->first == log->first) add(std::move(*item), true);
    });
  }
}

std::vector<Item> LocatedRun::find_copies(const RunRecord& record) {
  const auto unless_unreadable = [&](const std::function<void()>& look) {
    go_on_after(look, [&](const Error& error) {
      context_.reporter.warn(std::string("cannot look for promoted copies: ") + error.what());
      unread_places_.emplace_back(error.what());
    });
  };
  std::set<std::string> folders(record.copy_folders.begin(), record.copy_folders.end());
  for (const Tier& tier : context_.settings.tiers) {
    if (tier.is_per_node()) continue;  // Other nodes cannot see it.
    unless_unreadable([&] {
      const std::string checkpoints =
          resolve_path(context_.disk, context_.root_of(tier), kPromotedFolder).path;
      folders.insert(folder_for_run(context_, checkpoints, record.run, Reserve::kNo));
    });
  }
  // The user may have renamed a folder of copies, which only a look at all items finds again.
  unless_unreadable([&] {
    const auto is_there = [&](const std::string& folder) {
      return stored_view.facts(folder).has_value();
    };
    if (std::ranges::all_of(record.copy_folders, is_there)) return;
    CopyIndex all(context_);
    for (const RunName& name : record.run.names()) {
      for (const CopyIndex::Made& made : all.made_from(name.path))
        folders.insert(parent_of(made.item.path()));
    }
  });
  folders.erase(path_);
  std::vector<Item> items;
  for (const std::string& folder : folders)
    unless_unreadable(
        [&] { std::ranges::move(checkpoint_items_in(folder), std::back_inserter(items)); });
  return items;
}

}  // namespace stage
