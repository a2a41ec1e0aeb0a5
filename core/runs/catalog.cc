#include "core/runs/catalog.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/layouts/layout.h"
#include "core/layouts/names.h"
#include "core/places/lookup.h"
#include "core/places/state.h"
#include "core/text.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr std::size_t kMaxStraySaves = 8;

}  // namespace

Catalog::Catalog(Context& context, const std::string& path, std::optional<Order> order,
                 bool leaves_out_final_model)
    : context_(context), path_(path), view_(context), layouts_(view_, context.settings) {
  find_saves(leaves_out_final_model);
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
  return join(only.folder, only.name) == path_ && !only.step && only.layout->may_hold_run();
}

bool Catalog::has_numbered_copy(const std::function<bool(const Checkpoint&)>& counts) {
  return std::ranges::any_of(copies(), [&](const Checkpoint* copy) {
    return copy->item->header().checkpoint->is_numbered && (!counts || counts(*copy));
  });
}

void Catalog::find_saves(bool leaves_out_final_model) {
  run_.path = run_holding(context_, path_);
  if (std::optional<Item> item = Item::find_usable(context_, path_)) {
    if (item->header().checkpoint) {
      is_one_save_ = true;
      return add(std::move(*item), false);
    }
  }
  const std::optional<FileFacts> facts = view_.facts(path_);
  if (facts && facts->is_folder) {
    found_ = layouts_.find_run(path_);
  } else if (std::optional<Save> save = layouts_.find_save(path_)) {
    found_.saves.push_back(std::move(*save));
  }
  if (leaves_out_final_model && may_be_final_model()) found_.saves.clear();
  for (const std::string& warning : found_.warnings) context_.reporter.warn(warning);
  if (found_.saves.size() == 1) {
    const Save& only = found_.saves.front();
    is_overwritten_in_place_ = only.is_overwritten_in_place;
    is_one_save_ = !is_within(only.folder, path_);
    // A folder that is saved over is a run of its own. A file belongs to the run that holds it.
    const bool is_run = is_overwritten_in_place_ && facts && facts->is_folder;
    if (is_one_save_) run_.path = is_run ? path_ : run_holding(context_, only.folder);
  }
  if (!is_one_save_) find_items_in_run();

  std::set<std::string> items;
  for (const Checkpoint& checkpoint : checkpoints_) items.insert(checkpoint.item->path());
  Checkpoints saves;
  for (const Save& save : found_.saves) {
    std::string path = join(save.folder, save.name);
    if (items.contains(path) || items.contains(save.folder)) continue;
    saves.push_back(&checkpoints_.emplace_back(
        Checkpoint{.name = save.name, .path = std::move(path), .save = save}));
  }
  view_.for_each(saves.size(), [&](std::size_t i) {
    const Save& save = *saves[i]->save;
    saves[i]->position = {save.step, layouts_.save_time(save)};
    if (!save.step) saves[i]->position.step = inspect(*saves[i]).step;
  });
}

// A trainer's own folder seldom holds items, so its entries are not each asked.
void Catalog::find_items_in_run() {
  const std::vector<std::string> names = view_.names(path_);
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
  return items;
}

void Catalog::add(Item item, bool is_copy) {
  checkpoints_.push_back(checkpoint_of(std::move(item), is_copy));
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
  // A save that was restored by cp has lost its own time, but not its step.
  const auto rank = [this](const Checkpoint* c) {
    const auto& [step, saved] = c->position;
    const bool by_step = order() == Order::kStep && step;
    return std::tuple(is_overwritten_in_place_ && !c->is_copy, by_step, by_step ? *step : 0,
                      by_step && !c->is_copy, saved, !c->is_copy, step,
                      !(c->item && c->item->is_packed()), std::string_view(c->path));
  };
  std::ranges::sort(all, std::greater(), rank);
  return all;
}

const Inspection& Catalog::inspect(Checkpoint& checkpoint, Reading reading) {
  if (!checkpoint.inspection) {
    checkpoint.inspection = checkpoint.item ? inspect_item(*checkpoint.item, reading)
                                            : layouts_.inspect(*checkpoint.save);
  }
  return *checkpoint.inspection;
}

void Catalog::inspect_all(const Checkpoints& checkpoints, Reading reading) {
  Checkpoints saves;
  for (Checkpoint* checkpoint : checkpoints) {
    if (checkpoint->item) {
      inspect(*checkpoint, reading);  // One at a time: each may use the whole pipeline.
    } else {
      saves.push_back(checkpoint);
    }
  }
  view_.for_each(saves.size(), [&](std::size_t i) { inspect(*saves[i]); });
}

Checkpoint* Catalog::newest(const Checkpoints& candidates,
                            const std::function<std::string(const Inspection&)>& flaw) {
  if (found_.ambiguity && !record_.order) {
    throw Error(Failure::kUsage,
                "cannot tell which checkpoint in " + path_ + " is newest: " + *found_.ambiguity,
                "say which counts with --order step or --order time, or name the checkpoint");
  }
  for (Checkpoint* candidate : candidates) {
    const Inspection& inspection = inspect(*candidate);
    const std::string why =
        inspection.state == CheckpointState::kComplete ? flaw(inspection) : fault_of(inspection);
    if (why.empty()) {
      check_order(*candidate, candidates);
      warn_of_stray_saves(*candidate);
      for (const std::string& warning : inspection.warnings) context_.reporter.warn(warning);
      return candidate;
    }
    warn_of_passing_over(context_, *candidate, why);
  }
  return nullptr;
}

// Such as checkpoint-final beside checkpoint-100.
void Catalog::warn_of_stray_saves(const Checkpoint& newest) {
  if (is_one_save_ || !newest.save || !newest.position.step) return;
  const std::string& folder = newest.save->folder;
  std::size_t asked = 0;
  for (const std::string& name : view_.names(folder)) {
    if (name.find_first_of("0123456789") != std::string::npos ||
        !has_word(name, {"last", "latest", "final", "checkpoint", "ckpt"}))
      continue;
    if (++asked > kMaxStraySaves) return;
    const std::string path = join(folder, name);
    if (std::ranges::count(found_.saves, name, &Save::name) > 0 || view_.link_target(path))
      continue;
    for (const Save& save : layouts_.find_run_alone(path).saves) {
      const Inspection inspection = save.name == name ? layouts_.inspect(save) : Inspection();
      if (!inspection.resumable || inspection.step <= newest.position.step) continue;
      context_.reporter.warn("passing over " + path +
                             " (it is of a later step, but is not named like the run's "
                             "checkpoints; to use it, give its path)");
    }
  }
}

void Catalog::check_order(const Checkpoint& newest, const Checkpoints& candidates) {
  if (record_.order || is_overwritten_in_place_) return;
  for (Checkpoint* other : candidates) {
    if (!contradicts(other->position, newest.position) ||
        inspect(*other).state != CheckpointState::kComplete)
      continue;
    std::string remedy = "say which counts with --order step or --order time; the run remembers it";
    if (newest.is_copy) remedy += ". If this is a new run: stage forget " + shell_quote(run_.path);
    throw Error(Failure::kUsage,
                newest.path + " has the highest step, but " + other->path + " was written later",
                remedy);
  }
}

bool Catalog::was_moved(const Checkpoint& copy) const {
  const std::optional<FarMove>& far = record_.newest_far_move;
  return copy.item && (std::ranges::count(record_.moved_to, copy.item->path()) > 0 ||
                       (far && far->name == copy.name && far->saved == copy.position.saved));
}

}  // namespace stage
