#include "core/holds/holds.h"

#include <algorithm>

#include "core/records/plan.h"
#include "core/records/record_file.h"
#include "core/tiers/state.h"
#include "core/tiers/storage_clock.h"
#include "io/base/path.h"
#include "io/process/accounts.h"

namespace stage {
namespace {

std::string describe(const Hold& hold) {
  if (!hold.needed_by.empty()) return "it is the base model of " + hold.needed_by;
  const std::string job =
      hold.job.empty() ? "" : " for job " + hold.job.substr(hold.job.rfind(':') + 1);
  return (hold.term ? "leased by " : "pinned by ") + user_name(hold.owner) + job;
}

bool has_left_its_path(const Context& context, const Hold& pin) {
  std::uint64_t inode = pin.stamp.inode;
  go_on_after([&] { inode = context.disk.status_of(pin.path).value_or(FileStatus{}).stamp.inode; },
              [&](const Error& error) { context.reporter.detail(error.what()); });
  return inode != pin.stamp.inode;
}

}  // namespace

Holds::Shelf& Holds::shelf_at(const std::string& root) {
  Shelf& shelf = shelves_[root];
  if (shelf.is_current) return shelf;
  const RecordStore<Hold> store =
      root.empty() ? holds_of_user(context_) : holds_of_tier(context_, root);
  shelf.root = store.root();
  shelf.folder = store.folder();
  std::vector<std::string> names = store.names();
  std::erase_if(shelf.by_name,
                [&](const auto& known) { return !std::ranges::binary_search(names, known.first); });
  std::erase_if(names, [&](const std::string& name) { return shelf.by_name.contains(name); });
  for_each_index(context_.scheduler, names.size(), context_.depth(), [&](std::size_t i) {
    try {
      if (std::optional<Hold> hold = store.find_in(shelf.folder, names[i]))
        shelf.by_name[names[i]] = std::move(hold);
    } catch (const Error& error) {
      if (!is_bad_record(error) && error.failure() != Failure::kDenied) throw;
      context_.reporter.warn(error.what());
      shelf.by_name[names[i]] = std::nullopt;
    }
  });
  shelf.names_by_path.clear();
  shelf.strays.clear();
  for (const auto& [name, hold] : shelf.by_name) {
    if (!hold) continue;
    shelf.names_by_path.emplace(hold->path, name);
    const bool has_left = hold->stamp.inode != 0 && has_left_its_path(context_, *hold);
    if (has_left) shelf.strays.push_back(name);
    // After a rename the hold covers the new path too, because leases and teammates' pins are not
    // rewritten. A pin that still names the file at its path has been rewritten already.
    if ((has_left || hold->stamp.inode == 0) && shelf.folder &&
        renames().present_path(hold->path, Time::min()) != hold->path) {
      const std::string now =
          renames().present_path(hold->path, start_of(shelf, name).value_or(Time::min()));
      if (now != hold->path) shelf.names_by_path.emplace(now, name);
    }
  }
  shelf.is_current = true;
  return shelf;
}

std::vector<Holds::Shelf*> Holds::shelves_for(const std::string& path) {
  std::vector<Shelf*> shelves{&shelf_at("")};
  if (const Tier* tier = context_.tier_of(path))
    shelves.push_back(&shelf_at(context_.root_of(*tier)));
  return shelves;
}

// The source's tier may be gone for good, or not be ours to read.
std::vector<Holds::Shelf*> Holds::shelves_for_source(const std::string& source) {
  if (!source.starts_with('/')) return {};
  const Tier* tier = context_.tier_of(source);
  if (tier != nullptr && context_.disk.status_of(context_.root_of(*tier)))
    return shelves_for(source);
  return {&shelf_at("")};
}

const RenameLog& Holds::renames() {
  return renames_ ? *renames_ : renames_.emplace(RenameLog::read(context_));
}

void Holds::look_again() {
  for (auto& shelf : shelves_) shelf.second.is_current = false;
  renames_.reset();
}

std::string Holds::on(const std::string& path, const std::string& copy_of, Remover remover) {
  for (const auto& [held, pin] : assumed_) {
    if (is_within(path, held) || is_within(held, path)) return describe(pin);
  }
  for (const Shelf* shelf : shelves_for(path)) {
    if (std::string why = first_hold(*shelf, path, false, remover); !why.empty()) return why;
  }
  for (const Shelf* shelf : shelves_for(path)) {
    if (std::string why = renamed_pin(*shelf, path); !why.empty()) return why;
  }
  for (const Shelf* shelf : shelves_for_source(copy_of)) {
    if (std::string why = first_hold(*shelf, copy_of, true, remover); !why.empty())
      return "its source is " + why;
  }
  return {};
}

std::string Holds::on_item(const std::string& path, const Item& item, Remover remover) {
  Provenance from = item.header().provenance;
  if (std::string why = on_item(path, item, from, remover); !why.empty()) return why;
  from.source = renames().present_path(from.source, from.time);
  from.root = renames().present_path(from.root, from.time);
  return from.source != item.header().provenance.source ? on_item(path, item, from, remover) : "";
}

std::string Holds::on_item(const std::string& path, const Item& item, const Provenance& from,
                           Remover remover) {
  if (std::string why = on(path, from.source, remover); !why.empty()) return why;
  std::optional<Item> listed;  // Its manifest is read only if there is a pin to look for.
  for (const Shelf* shelf : shelves_for_source(from.root)) {
    for (auto at = shelf->names_by_path.lower_bound(from.root + "/");
         at != shelf->names_by_path.end() && is_within(at->first, from.root); ++at) {
      const Hold& hold = *shelf->by_name.at(at->second);
      if (hold.term || !hold.needed_by.empty()) continue;
      if (!listed) listed = item;
      if (!listed->is_readable() ||
          listed->contents().find(relative_to(at->first, from.root)) != nullptr)
        return "its source is " + describe(hold);
    }
  }
  return {};
}

bool Holds::is_pinned(const std::string& path) {
  const auto has_pin = [&](const Shelf* shelf) {
    return !first_hold(*shelf, path, true, Remover::kPolicy).empty() ||
           !renamed_pin(*shelf, path).empty();
  };
  const auto covers = [&](const Hold& pin) {
    return is_within(path, pin.path) || is_within(pin.path, path);
  };
  return std::ranges::any_of(shelves_for(path), has_pin) ||
         std::ranges::any_of(own_implied_pins(path), covers);
}

std::string Holds::first_hold(const Shelf& shelf, const std::string& path, bool only_pins,
                              Remover remover) {
  std::vector<std::string> names;
  for (std::string above = path;; above = parent_of(above)) {
    const std::string prefix = hold_prefix(above, shelf.root);
    for (auto at = shelf.by_name.lower_bound(prefix);
         at != shelf.by_name.end() && at->first.starts_with(prefix); ++at) {
      names.push_back(at->first);
    }
    for (auto [at, end] = shelf.names_by_path.equal_range(above); at != end; ++at)
      names.push_back(at->second);
    if (above == shelf.root || above == "/") break;
  }
  for (auto at = shelf.names_by_path.lower_bound(path + "/");
       at != shelf.names_by_path.end() && is_within(at->first, path); ++at) {
    names.push_back(at->second);
  }
  for (const std::string& name : names) {
    const std::optional<Hold>& hold = shelf.by_name.at(name);
    if (!hold) return "held by " + shelf.folder->path_of(name) + ", which cannot be read";
    if (hold->owner == context_.caller.user.id &&
        disregarded_.contains({hold->path, hold->needed_by}))
      continue;
    if (only_pins ? !hold->term && hold->needed_by.empty() : lasts(shelf, name, remover))
      return describe(*hold);
  }
  return {};
}

// For a pin that its owner's commands have not yet carried over. Inode numbers are used again, so
// the file must be older than the pin, or else have the same name or time.
std::string Holds::renamed_pin(const Shelf& shelf, const std::string& path) const {
  for (std::string at = path; !shelf.strays.empty() && at != shelf.root && at != "/";
       at = parent_of(at)) {
    const FileStatus status = context_.disk.status_of(at).value_or(FileStatus{});
    for (const std::string& name : shelf.strays) {
      const Hold& pin = *shelf.by_name.at(name);
      if (pin.stamp.inode != status.stamp.inode) continue;
      const bool is_older = status.birth_ns != 0 && shelf.folder &&
                            start_of(shelf, name) >= time_from_ns(status.birth_ns);
      if (is_older || pin.stamp.mtime_ns == status.stamp.mtime_ns ||
          (status.birth_ns == 0 && name_of(pin.path) == name_of(at)))
        return describe(pin) + " as " + pin.path;
    }
  }
  return {};
}

std::optional<Time> Holds::start_of(const Shelf& shelf, const std::string& name) const {
  const std::optional<FileStatus> status = shelf.folder->status_of(name);
  if (!status) return std::nullopt;
  return time_from_ns(status->stamp.mtime_ns);
}

bool Holds::lasts(const Shelf& shelf, const std::string& name, Remover remover) {
  const Hold& hold = *shelf.by_name.at(name);
  if (!hold.term) return true;
  const std::optional<Time> start = start_of(shelf, name);
  if (!start) return false;
  const auto job = [&] {
    return hold.job.empty() ? JobState::kOver : jobs_.state_of(hold.job, hold.owner);
  };
  if (remover == Remover::kPerson && hold.owner == context_.caller.user.id) {
    return hold.job != context_.caller.job() && job() == JobState::kAlive;
  }
  const Time now = storage_time(shelf);
  return lease_lasts(*start + *hold.term, JobState::kOver, now) ||
         lease_lasts(*start + *hold.term, job(), now);
}

Time Holds::storage_time(const Shelf& shelf) {
  const auto [offset, is_new] = clock_offsets_.try_emplace(shelf.root);
  if (is_new) offset->second = stage::storage_time(context_, *shelf.folder) - context_.caller.now();
  return context_.caller.now() + offset->second;
}

std::optional<Time> Holds::last_use(const std::string& path) {
  const Shelf& shelf = *shelves_for(path).back();
  std::optional<Time> last;
  for (auto [at, end] = shelf.names_by_path.equal_range(path); at != end; ++at) {
    if (shelf.by_name.at(at->second)->term) last = std::max(last, start_of(shelf, at->second));
  }
  return last;
}

std::vector<Hold> Holds::own_implied_pins(const std::string& path) {
  std::vector<Hold> pins;
  for (const auto& [name, hold] : shelves_for(path).back()->by_name) {
    if (hold && hold->owner == context_.caller.user.id && !hold->needed_by.empty())
      pins.push_back(*hold);
  }
  return pins;
}

void Holds::clear_ended_leases(const std::string& path) {
  for (const Shelf* shelf : shelves_for(path)) {
    std::map<std::string, std::optional<Time>> last_uses;
    for (const auto& [name, hold] : shelf->by_name) {
      if (!hold || !hold->term || hold->owner != context_.caller.user.id) continue;
      const auto [last, is_new] = last_uses.try_emplace(hold->path);
      if (is_new && context_.disk.status_of(hold->path)) last->second = last_use(hold->path);
      const std::optional<Time> start = start_of(*shelf, name);
      if (start == last->second || lasts(*shelf, name, Remover::kPolicy)) continue;
      if (start == start_of(*shelf, name)) shelf->folder->remove_file(name);
    }
  }
  look_again();
}

}  // namespace stage
