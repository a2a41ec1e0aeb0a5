#include "core/runs/catalog.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/places/lookup.h"
#include "core/places/state.h"
#include "core/text.h"
#include "io/path.h"
#include "policies/name_words.h"

namespace stage {
namespace {

// So many of the newest saves are asked whether their contents agree with their numbers.
constexpr std::size_t kAskedWithoutLabel = 16;
constexpr std::size_t kAskedWithWeakLabel = 3;

constexpr const char* kSayWhichCounts = "say which counts with --order step or --order time";

bool is_named_best(const Checkpoint& checkpoint) {
  return !checkpoint.position.key().is_set() && has_word(checkpoint.name, {"best"});
}

std::string why_unfit(const Inspection& inspection, Need need) {
  if (!inspection.is_complete()) return fault_of(inspection);
  return need == Need::kLoadable ? "it holds no weights that load by themselves"
                                 : "it is complete, but cannot be resumed";
}

}  // namespace

Catalog::Catalog(Context& context, const std::string& path, std::optional<Order> order,
                 bool is_known_run)
    : context_(context), path_(path), view_(context), layouts_(view_, context.settings) {
  find_saves(is_known_run);
  try {
    record_ = read_run_record(context, run_.path);
  } catch (const Error& error) {
    context.reporter.warn(error.what());
    unread_places_.emplace_back(error.what());
  }
  run_.generation = record_.generation;
  if (!order) return;
  record_.order = order;
  context.keep_books("remember the order of " + run_.path, [&] {
    change_run_record(context, run_.path, [&](RunRecord& record) { record.order = order; });
  });
}

std::unique_ptr<Catalog> Catalog::of_run(Context& context, const std::string& path,
                                         std::optional<Order> order,
                                         const std::function<bool(Catalog&)>& has_past) {
  auto catalog = std::make_unique<Catalog>(context, path, order);
  if (!catalog->may_be_final_model()) return catalog;
  auto run = std::make_unique<Catalog>(context, path, order, true);
  return has_past(*run) ? std::move(run) : std::move(catalog);
}

bool Catalog::may_be_final_model() const {
  if (found_.saves.size() != 1) return false;
  const Save& only = found_.saves.front();
  return only.path() == path_ && !only.siblings && !only.is_final && only.layout->code.is_model;
}

bool Catalog::has_numbered_copy(const std::function<bool(const Checkpoint&)>& counts) {
  return std::ranges::any_of(copies(), [&](const Checkpoint* copy) {
    return copy->item->header().checkpoint->is_numbered && (!counts || counts(*copy));
  });
}

void Catalog::find_saves(bool is_known_run) {
  if (layouts_.is_part_of_run_above(path_)) path_ = parent_of(path_);
  run_.path = run_holding(context_, path_);
  if (std::optional<Item> item = Item::find_usable(context_, path_)) {
    if (item->header().checkpoint) {
      is_one_save_ = true;
      return add(std::move(*item), false);
    }
  }
  const std::optional<FileFacts> facts = view_.facts(path_);
  const Entries folder(view_, path_);
  if (facts && facts->is_folder) {
    found_ = is_known_run ? layouts_.find_in_run(folder) : layouts_.find_run(folder);
  } else if (std::optional<Save> save = layouts_.find_save(path_)) {
    found_.saves.push_back(std::move(*save));
  }
  for (const std::string& warning : found_.warnings) context_.reporter.warn(warning);
  const auto finals =
      static_cast<std::size_t>(std::ranges::count(found_.saves, true, &Save::is_final));
  if (found_.saves.size() == 1 || found_.saves.size() == finals + 1) {
    const Save& only = *std::ranges::min_element(found_.saves, {}, &Save::is_final);
    is_overwritten_in_place_ = only.is_overwritten_in_place;
    is_one_save_ = !is_within(only.folder, path_);
    // A folder that is saved over is a run of its own. A file belongs to the run that holds it.
    const bool is_run = is_overwritten_in_place_ && facts && facts->is_folder;
    if (is_one_save_) run_.path = is_run ? path_ : run_holding(context_, only.folder);
  }
  if (!is_one_save_) find_items_in_run(folder.names());

  std::set<std::string> items;
  for (const Checkpoint* checkpoint : items_) items.insert(checkpoint->item->path());
  Checkpoints saves;
  for (const Save& save : found_.saves) {
    if (items.empty() || (!items.contains(save.path()) && !items.contains(save.folder)))
      saves.push_back(&checkpoints_.emplace_back(checkpoint_of(save)));
  }
  view_.for_each(saves.size(), [&](std::size_t i) {
    Checkpoint& checkpoint = *saves[i];
    if (checkpoint.save->key.step) {
      checkpoint.position.saved = layouts_.save_time(*checkpoint.save);
    } else {
      checkpoint.position =
          checkpoint.inspection.emplace(layouts_.inspect(*checkpoint.save)).position;
    }
  });
}

// A trainer's own folder seldom holds items, so its entries are not each asked.
void Catalog::find_items_in_run(const std::vector<std::string>& names) {
  const auto is_item = [&](const std::string& name) {
    return Item::find_usable(context_, join(path_, name)).has_value();
  };
  const bool may_hold_items = !names.empty() && (name_of(parent_of(path_)) == kPromotedFolder ||
                                                 is_item(names.front()) || is_item(names.back()));
  if (!may_hold_items) return;
  for (Item& item : checkpoint_items_in(path_)) add(std::move(item), false);
}

std::vector<Item> Catalog::checkpoint_items_in(const std::string& folder) {
  const std::vector<std::string> names = view_.names(folder);
  std::vector<Item> items;
  view_.for_each(names.size(), [&](std::size_t i) {
    const std::string path = join(folder, names[i]);
    go_on_after(
        [&] {
          std::optional<Item> item = Item::find(context_, path);
          if (item && item->header().checkpoint) items.push_back(std::move(*item));
          if (!item && context_.disk.status_of(join(path, kStateFolder))) {
            unread_places_.push_back(path + " has lost its manifest");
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

void Catalog::add(Item item, bool is_copy) {
  items_.push_back(&checkpoints_.emplace_back(checkpoint_of(std::move(item), is_copy)));
}

void Catalog::find_copies() {
  if (std::exchange(has_looked_for_copies_, true)) return;
  const auto unless_unreadable = [&](const std::function<void()>& look) {
    go_on_after(look, [&](const Error& error) {
      context_.reporter.warn(std::string("cannot look for promoted copies: ") + error.what());
      unread_places_.emplace_back(error.what());
    });
  };
  std::set<std::string> folders(record_.copy_folders.begin(), record_.copy_folders.end());
  for (const Tier& tier : context_.settings.tiers) {
    if (tier.name == "local") continue;  // Other nodes cannot see it.
    unless_unreadable([&] {
      const std::string checkpoints =
          resolve_path(context_.disk, context_.root_of(tier), kPromotedFolder).path;
      folders.insert(folder_for_run(context_, checkpoints, run_, Reserve::kNo));
    });
  }
  folders.erase(path_);
  const bool is_run = !is_one_save_ || (is_overwritten_in_place_ && run_.path == path_);
  const std::string only_name = is_run ? "" : checkpoints_.front().name;
  for (const std::string& folder : folders) {
    unless_unreadable([&] {
      for (Item& item : checkpoint_items_in(folder)) {
        const CheckpointFacts& facts = *item.header().checkpoint;
        if (item.is_mine() && facts.run == run_.path && facts.run_generation == run_.generation &&
            (only_name.empty() || facts.name == only_name)) {
          add(std::move(item), true);
        }
      }
    });
  }
}

Order Catalog::order() const {
  return is_overwritten_in_place_ ? Order::kTime : record_.order.value_or(Order::kStep);
}

Checkpoints Catalog::own() {
  return own_and_copies([](const Checkpoint&) { return false; });
}

Checkpoints Catalog::copies() {
  Checkpoints all = own_and_copies();
  std::erase_if(all, [](const Checkpoint* checkpoint) { return !checkpoint->is_copy; });
  return all;
}

Checkpoints Catalog::own_and_copies(const std::function<bool(const Checkpoint&)>& copy_counts) {
  find_copies();
  Checkpoints all;
  for (Checkpoint& checkpoint : checkpoints_) {
    if (!checkpoint.is_copy || !copy_counts || copy_counts(checkpoint)) all.push_back(&checkpoint);
  }
  std::vector<Position*> positions;
  Time last_saved = Time::min();
  for (Checkpoint* one : all) {
    positions.push_back(&one->position);
    if (!one->is_final && !is_named_best(*one))
      last_saved = std::max(last_saved, one->position.saved);
  }
  fill_in_epochs(positions);
  std::vector<Candidate> candidates;
  candidates.reserve(all.size());
  for (Checkpoint* one : all) {
    if (one->item && is_later(last_saved, one->position.saved)) one->is_final = false;
    candidates.push_back({one->position, one->is_copy, one->item && one->item->is_packed(),
                          one->is_final, is_named_best(*one)});
  }
  Checkpoints sorted;
  sorted.reserve(all.size());
  for (const std::size_t i : newest_first(candidates, order(), is_overwritten_in_place_))
    sorted.push_back(all[i]);
  return sorted;
}

const Inspection& Catalog::inspect(Checkpoint& checkpoint, Reading reading) {
  if (!checkpoint.inspection) {
    checkpoint.inspection = checkpoint.item ? inspect_item(*checkpoint.item, reading)
                                            : layouts_.inspect(*checkpoint.save);
  }
  const std::vector<Fault>& faults = checkpoint.inspection->faults;
  if (!faults.empty() && faults.front().kind == FaultKind::kNewerThanRest)
    trust_known_weights(context_, layouts_, checkpoint, copies());
  doubt_remains(context_, checkpoint, items_);
  return *checkpoint.inspection;
}

void Catalog::inspect_all(const Checkpoints& checkpoints, Reading reading) {
  view_.for_each(checkpoints.size(), [&](std::size_t i) {
    Checkpoint& checkpoint = *checkpoints[i];
    if (checkpoint.save && !checkpoint.inspection)
      checkpoint.inspection = layouts_.inspect(*checkpoint.save);
  });
  // One at a time, since each may use the whole pipeline.
  for (Checkpoint* checkpoint : checkpoints) inspect(*checkpoint, reading);
}

Checkpoint* Catalog::newest(const Checkpoints& candidates, Need need) {
  if (found_.ambiguity && !record_.order) {
    throw Error(Failure::kUsage,
                "cannot tell which checkpoint in " + path_ + " is newest: " + *found_.ambiguity,
                std::string(kSayWhichCounts) + ", or name the checkpoint");
  }
  for (Checkpoint* candidate : candidates) {
    const Inspection& inspection = inspect(*candidate);
    if (meets(resume_facts_of(*candidate), need)) {
      check_order(*candidate, candidates);
      check_numbers_are_steps(*candidate, candidates);
      Checkpoint& chosen = better_of_other_kind(*candidate, candidates, need);
      for (const std::string& warning : chosen.inspection->warnings)
        context_.reporter.warn(warning);
      return &chosen;
    }
    // Nobody expects to resume from a final model.
    if (!candidate->is_final || !inspection.is_complete())
      warn_of_passing_over(context_, *candidate, why_unfit(inspection, need));
  }
  return nullptr;
}

Checkpoint& Catalog::better_of_other_kind(Checkpoint& newest, const Checkpoints& candidates,
                                          Need need) {
  if (!newest.save || newest.is_final || record_.order) return newest;
  for (Checkpoint* other : candidates) {
    if (!other->save || other->is_final || is_named_best(*other) ||
        other->position.key().is_set() == newest.position.key().is_set() ||
        !inspect(*other).is_complete())
      continue;
    return is_preferable(resume_facts_of(*other), resume_facts_of(newest), need) ? *other : newest;
  }
  return newest;
}

void Catalog::check_order(const Checkpoint& newest, const Checkpoints& candidates) {
  if (record_.order || is_overwritten_in_place_ || newest.is_final) return;
  for (Checkpoint* other : candidates) {
    if (!contradicts(other->position, newest.position) || other->is_final ||
        is_named_best(*other) || (other->save && !other->position.key().is_set()) ||
        !inspect(*other).is_complete())
      continue;
    std::string remedy = std::string(kSayWhichCounts) + "; the run remembers it";
    if (newest.is_copy) remedy += ". If this is a new run: stage forget " + shell_quote(run_.path);
    throw Error(Failure::kUsage,
                newest.path + " has the highest step, but " + other->path + " was written later",
                remedy);
  }
}

void Catalog::check_numbers_are_steps(const Checkpoint& newest, const Checkpoints& candidates) {
  if (record_.order || !newest.save || newest.save->label == Label::kStrong) return;
  const std::size_t limit =
      newest.save->label == Label::kWeak ? kAskedWithWeakLabel : kAskedWithoutLabel;
  Checkpoints asked;
  for (Checkpoint* one : candidates) {
    if (one->save && one->save->is_numbered() && asked.size() < limit) asked.push_back(one);
  }
  if (newest.inspection->recorded == Key() || !newest.save->is_numbered()) return;
  inspect_all(asked);
  const auto is_denied = [](const Checkpoint* higher, const Checkpoint* lower) {
    return contents_deny_order({lower->position, lower->inspection->recorded},
                               {higher->position, higher->inspection->recorded});
  };
  const auto denied = std::ranges::adjacent_find(asked, is_denied);
  if (denied == asked.end()) return;
  throw Error(Failure::kUsage,
              "cannot tell which checkpoint in " + path_ + " is newest: " + denied[0]->name +
                  " has trained no further than " + denied[1]->name +
                  ", so their numbers may be those of folds or seeds",
              std::string(kSayWhichCounts) + ", or name the checkpoint; promote also takes --all");
}

ResumeFacts resume_facts_of(const Checkpoint& checkpoint) {
  const Inspection& inspection = *checkpoint.inspection;
  const bool has_cut_file =
      std::ranges::count(inspection.faults, FaultKind::kCut, &Fault::kind) > 0;
  return {.path = checkpoint.path,
          .key = checkpoint.position.key(),
          .state = inspection.state,
          .was_finished = inspection.was_finished,
          .loadable = inspection.loadable,
          .resumable = inspection.resumable,
          .is_never_resumable = inspection.is_never_resumable,
          .is_final = checkpoint.is_final,
          .has_optimizer = inspection.has_optimizer,
          .recorded = inspection.recorded,
          .saved = checkpoint.position.saved,
          .was_saved_over = has_cut_file && checkpoint.save &&
                            checkpoint.save->is_overwritten_in_place &&
                            may_hold_tensors(checkpoint.name)};
}

bool Catalog::was_moved(const Checkpoint& copy) const {
  const std::optional<FarMove>& far = record_.newest_far_move;
  return copy.item && (std::ranges::count(record_.moved_to, copy.item->path()) > 0 ||
                       (far && far->name == copy.name && far->saved == copy.position.saved));
}

}  // namespace stage
