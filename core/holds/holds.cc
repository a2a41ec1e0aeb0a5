#include "core/holds/holds.h"

#include <algorithm>

#include "core/base/units.h"
#include "core/locations/tagged.h"
#include "core/records/plan.h"
#include "core/records/record_file.h"
#include "core/tiers/storage_clock.h"
#include "io/base/path.h"
#include "io/process/accounts.h"

namespace stage {
namespace {

std::string describe(const HoldRecord& hold) {
  if (!hold.needed_by.empty()) return "it is the base model of " + hold.needed_by;
  const std::string job =
      hold.job.empty() ? "" : " for job " + hold.job.substr(hold.job.rfind(':') + 1);
  return (hold.term ? "in use by " : "pinned by ") + user_name(hold.owner) + job +
         (hold.is_for_hook ? " for --on-promote" : "") +
         (hold.term && job.empty() && !hold.is_for_hook
              ? ", who pulled or resumed it within the last " + format_duration(*hold.term)
              : "");
}

bool has_left_its_path(const Context& context, const HoldRecord& pin) {
  std::uint64_t inode = pin.stamp.inode;
  context.best_effort(
      [&] { inode = context.disk.status_of(pin.path).value_or(FileStatus{}).stamp.inode; });
  return inode != pin.stamp.inode;
}

}  // namespace

HoldIndex::HoldFolder& HoldIndex::folder_at(const std::string& root) {
  HoldFolder& held = folders_[root];
  if (held.is_current) return held;
  held.store.emplace(root.empty() ? holds_of_user(context_) : holds_of_tier(context_, root));
  held.root = held.store->root();
  held.folder = held.store->folder();
  held.leases_by_key.clear();
  held.renamed_keys.reset();
  held.starts.clear();
  std::vector<std::string> names;
  for (ListedRecord& listed : held.store->list_in(held.folder)) {
    const bool is_lease = listed.label && listed.label->starts_with(kLeaseLabel);
    const std::string key = is_lease ? listed.label->substr(kLeaseLabel.size()) : "";
    if (is_lease && !may_have_been_renamed(held, key)) {
      held.leases_by_key.emplace(key, std::move(listed.name));
    } else {
      names.push_back(std::move(listed.name));
    }
  }
  std::erase_if(held.by_name,
                [&](const auto& known) { return !std::ranges::binary_search(names, known.first); });
  for_each_index(context_.scheduler, names.size(), context_.depth(),
                 [&](std::size_t i) { read_hold(held, names[i]); });
  held.names_by_path.clear();
  held.moved_pins.clear();
  for (const auto& [name, hold] : held.by_name) {
    if (!hold) continue;
    held.names_by_path.emplace(hold->path, name);
    const bool has_left = hold->stamp.inode != 0 && has_left_its_path(context_, *hold);
    if (has_left) held.moved_pins.push_back(name);
    // After a rename the hold covers the new path too, because leases and teammates' pins are not
    // rewritten. A pin that still names the file at its path has been rewritten already.
    if ((has_left || hold->stamp.inode == 0) && held.folder &&
        renames().present_path(hold->path, Time::min()) != hold->path) {
      const std::string now =
          renames().present_path(hold->path, start_of(held, name).value_or(Time::min()));
      if (now != hold->path) held.names_by_path.emplace(now, name);
    }
  }
  held.is_current = true;
  return held;
}

void HoldIndex::read_hold(HoldFolder& held, const std::string& name) {
  if (held.by_name.contains(name)) return;
  try {
    if (std::optional<HoldRecord> hold = held.store->find_in(held.folder, name))
      held.by_name[name] = std::move(hold);
  } catch (const Error& error) {
    if (!is_bad_or_closed_record(error)) throw;
    context_.reporter.warn(error.what());
    held.by_name[name] = std::nullopt;
  }
}

bool HoldIndex::may_have_been_renamed(HoldFolder& held, std::string_view key) {
  if (!held.renamed_keys) {
    std::set<std::string> keys;
    for (const RenameLog::Entry& entry : renames().entries) {
      const std::string& from = entry.rename.from;
      if (is_within(held.root, from)) keys.emplace();
      if (is_within(from, held.root)) keys.insert(path_key(relative_to(from, held.root)));
    }
    held.renamed_keys = std::move(keys);
  }
  return std::ranges::any_of(*held.renamed_keys,
                             [&](const std::string& from) { return key.starts_with(from); });
}

std::vector<HoldIndex::HoldFolder*> HoldIndex::folders_for(const std::string& path) {
  std::vector<HoldFolder*> folders{&folder_at("")};
  if (const Tier* tier = context_.tier_of(path))
    folders.push_back(&folder_at(context_.root_of(*tier)));
  return folders;
}

// Returns the folders that may hold pins on a copy's source. The source's tier may be gone for
// good, and then only the user's own records count.
std::vector<HoldIndex::HoldFolder*> HoldIndex::folders_for_source(const std::string& source) {
  if (!source.starts_with('/')) return {};
  const Tier* tier = context_.tier_of(source);
  if (tier != nullptr && context_.disk.status_of(context_.root_of(*tier)))
    return folders_for(source);
  return {&folder_at("")};
}

const RenameLog& HoldIndex::renames() {
  return renames_ ? *renames_ : renames_.emplace(RenameLog::read(context_));
}

void HoldIndex::look_again() {
  for (auto& held : folders_) held.second.is_current = false;
  renames_.reset();
  for (auto& tier : tags_) tier.second.is_current = false;
}

// Returns all tags in the tier of `path`.
const std::vector<TagMove>& HoldIndex::tags_near(const std::string& path) {
  const std::string root = context_.tier_of(path) != nullptr ? context_.root_above(path) : "";
  TagList& list = tags_[root];
  if (!list.is_current && !root.empty()) list.tags = tags_in_tier(context_, root, list.tags);
  list.is_current = true;
  return list.tags;
}

// The place is remembered, since a removal asks again after it has moved the item to the trash.
const std::string& HoldIndex::place_of(const TagMove& tag) {
  if (const auto known = tagged_places_.find(tag.item); known != tagged_places_.end())
    return known->second;
  std::string place = tag.item;
  context_.best_effort([&] {
    if (!context_.disk.status_of(join(tag.item, kStateFolder)))
      place = place_of_tagged(context_, tag.item, tag.id).value_or(place);
  });
  return tagged_places_.emplace(tag.item, place).first->second;
}

std::vector<TagMove> HoldIndex::tags_on(const std::string& path) {
  const auto overlaps = [&](const std::string& other) {
    return is_within(other, path) || is_within(path, other);
  };
  std::vector<TagMove> tags;
  for (const TagMove& tag : std::vector(tags_near(path))) {
    if (overlaps(tag.item) || overlaps(place_of(tag)) ||
        overlaps(renames().present_path(tag.item, tag.time)))
      tags.push_back(tag);
  }
  return tags;
}

std::vector<std::string> HoldIndex::all_on(const std::string& path) {
  std::set<std::string> all;
  for (HoldFolder* held : folders_for(path)) {
    for (const std::string& name : holds_near(*held, path, false))
      all.insert(describe_if_in_force(*held, name, path, false, Remover::kPolicy));
    all.insert(renamed_pin(*held, path));
  }
  all.erase("");
  return {all.begin(), all.end()};
}

std::string HoldIndex::on(const std::string& path, const std::string& copy_of, Remover remover) {
  if (const std::vector<TagMove> tags = tags_on(path); !tags.empty())
    return "tagged " + tags.front().tag;
  for (const auto& [pinned, pin] : assumed_) {
    if (is_within(path, pinned) || is_within(pinned, path)) return describe(pin);
  }
  for (HoldFolder* held : folders_for(path)) {
    if (std::string why = first_hold(*held, path, false, remover); !why.empty()) return why;
  }
  for (HoldFolder* held : folders_for(path)) {
    if (std::string why = renamed_pin(*held, path); !why.empty()) return why;
  }
  for (HoldFolder* held : folders_for_source(copy_of)) {
    if (std::string why = first_hold(*held, copy_of, true, remover); !why.empty())
      return "its source is " + why;
  }
  return {};
}

std::string HoldIndex::on_item(const std::string& path, const Item& item, Remover remover) {
  // An item may have been renamed to where no search finds it, and is then known by its content.
  for (const TagMove& tag : std::vector(tags_near(path))) {
    if (tag.id == item.header().id && item.header().kind != ItemKind::kPull &&
        !context_.disk.status_of(place_of(tag)))
      return "tagged " + tag.tag;
  }
  Provenance from = item.header().provenance;
  if (std::string why = on_item(path, item, from, remover); !why.empty()) return why;
  from.source = renames().present_path(from.source, from.time);
  from.root = renames().present_path(from.root, from.time);
  return from.source != item.header().provenance.source ? on_item(path, item, from, remover) : "";
}

std::string HoldIndex::on_item(const std::string& path, const Item& item, const Provenance& from,
                               Remover remover) {
  if (std::string why = on(path, from.source, remover); !why.empty()) return why;
  std::optional<Item> listed;  // The manifest is read only if there is a pin to look for.
  for (const HoldFolder* held : folders_for_source(from.root)) {
    for (auto at = held->names_by_path.lower_bound(from.root + "/");
         at != held->names_by_path.end() && is_within(at->first, from.root); ++at) {
      const HoldRecord& hold = *held->by_name.at(at->second);
      if (hold.term || !hold.needed_by.empty()) continue;
      if (!listed) listed = item;
      if (!listed->is_readable() ||
          listed->unbundled().find(relative_to(at->first, from.root)) != nullptr)
        return "its source is " + describe(hold);
    }
  }
  return {};
}

bool HoldIndex::is_pinned(const std::string& path) {
  const auto has_pin = [&](HoldFolder* held) {
    return !first_hold(*held, path, true, Remover::kPolicy).empty() ||
           !renamed_pin(*held, path).empty();
  };
  const auto covers = [&](const HoldRecord& pin) {
    return is_within(path, pin.path) || is_within(pin.path, path);
  };
  return std::ranges::any_of(folders_for(path), has_pin) ||
         std::ranges::any_of(own_implied_pins(path), covers);
}

// Returns the names of the holds on `path`, above it and below it, and perhaps of a few others.
std::vector<std::string> HoldIndex::holds_near(const HoldFolder& held, const std::string& path,
                                               bool only_pins) const {
  // A sweep asks about every checkpoint, and hashing the paths above each one is costly.
  if (held.by_name.empty() && held.leases_by_key.empty()) return {};
  std::vector<std::string> names;
  for (std::string above = path;; above = parent_of(above)) {
    const std::string prefix = hold_prefix(above, held.root);
    for (auto at = held.by_name.lower_bound(prefix);
         at != held.by_name.end() && at->first.starts_with(prefix); ++at) {
      names.push_back(at->first);
    }
    for (auto [at, end] = held.names_by_path.equal_range(above); at != end; ++at)
      names.push_back(at->second);
    if (above == held.root || above == "/") break;
  }
  for (auto at = held.names_by_path.lower_bound(path + "/");
       at != held.names_by_path.end() && is_within(at->first, path); ++at) {
    names.push_back(at->second);
  }
  if (only_pins || held.leases_by_key.empty()) return names;
  const std::string key = path_key(relative_to(path, held.root));
  for (std::size_t size = 0; size < key.size(); ++size) {
    for (auto [at, end] = held.leases_by_key.equal_range(key.substr(0, size)); at != end; ++at)
      names.push_back(at->second);
  }
  for (auto at = held.leases_by_key.lower_bound(key);
       at != held.leases_by_key.end() && at->first.starts_with(key); ++at) {
    names.push_back(at->second);
  }
  return names;
}

// Describes the first hold that is in force on `path`, above it or below it.
std::string HoldIndex::first_hold(HoldFolder& held, const std::string& path, bool only_pins,
                                  Remover remover) {
  for (const std::string& name : holds_near(held, path, only_pins)) {
    std::string hold = describe_if_in_force(held, name, path, only_pins, remover);
    if (!hold.empty()) return hold;
  }
  return {};
}

std::string HoldIndex::describe_if_in_force(HoldFolder& held, const std::string& name,
                                            const std::string& path, bool only_pins,
                                            Remover remover) {
  read_hold(held, name);
  if (!held.by_name.contains(name)) return {};  // A sweep has just cleared it.
  const std::optional<HoldRecord>& hold = held.by_name.at(name);
  if (!hold)
    return "possibly pinned or in use, since " + held.folder->path_of(name) + " cannot be read";
  // Two paths may have the same key. A lease on another path counts only if that was renamed.
  if (hold->term && !is_within(hold->path, path) && !is_within(path, hold->path) &&
      renames().present_path(hold->path, Time::min()) == hold->path)
    return {};
  if (hold->owner == context_.caller.user.id &&
      disregarded_.contains({hold->path, hold->needed_by}))
    return {};
  const bool counts =
      only_pins ? !hold->term && hold->needed_by.empty() : lasts(held, name, remover);
  return counts ? describe(*hold) : "";
}

// Describes a pin that covered `path` under an earlier name, and that its owner's commands have not
// yet moved. Inode numbers are reused, so the file must also be older than the pin, or have the
// same mtime or name.
std::string HoldIndex::renamed_pin(HoldFolder& held, const std::string& path) const {
  for (std::string at = path; !held.moved_pins.empty() && at != held.root && at != "/";
       at = parent_of(at)) {
    const FileStatus status = context_.disk.status_of(at).value_or(FileStatus{});
    for (const std::string& name : held.moved_pins) {
      const HoldRecord& pin = *held.by_name.at(name);
      if (pin.stamp.inode != status.stamp.inode) continue;
      const bool is_older = status.birth_ns != 0 && held.folder &&
                            start_of(held, name) >= time_from_ns(status.birth_ns);
      if (is_older || pin.stamp.mtime_ns == status.stamp.mtime_ns ||
          (status.birth_ns == 0 && name_of(pin.path) == name_of(at)))
        return describe(pin) + " as " + pin.path;
    }
  }
  return {};
}

std::optional<Time> HoldIndex::start_of(HoldFolder& held, const std::string& name) {
  if (const auto known = held.starts.find(name); known != held.starts.end()) return known->second;
  const std::optional<FileStatus> status = held.folder->status_of(name);
  if (!status) return held.starts[name] = std::nullopt;
  return held.starts[name] = time_from_ns(status->stamp.mtime_ns);
}

// Goes by the tier's present term and this node's clock, so the answer may only save work.
bool HoldIndex::is_in_usual_term(const HoldFolder& held, std::optional<Time> start) {
  const Tier* tier = context_.tier_of(held.root);
  return tier != nullptr && start > context_.caller.now() - tier->lease;
}

bool HoldIndex::lasts(HoldFolder& held, const std::string& name, Remover remover) {
  const HoldRecord& hold = *held.by_name.at(name);
  if (!hold.term) return true;
  const std::optional<Time> start = start_of(held, name);
  if (!start) return false;
  const auto job = [&] {
    return hold.job.empty() ? JobState::kOver : jobs_.state_of(hold.job, hold.owner);
  };
  if (remover == Remover::kPerson && hold.owner == context_.caller.user.id) {
    return hold.job != context_.caller.job() && job() == JobState::kAlive;
  }
  if (hold.term->count() == 0 && hold.job == context_.caller.job()) return true;
  const Time now = storage_time(held);
  return lease_lasts(*start + *hold.term, JobState::kOver, now) ||
         lease_lasts(*start + *hold.term, job(), now);
}

Time HoldIndex::storage_time(const HoldFolder& held) {
  const auto [offset, is_new] = clock_offsets_.try_emplace(held.root);
  if (is_new) offset->second = stage::storage_time(context_, *held.folder) - context_.caller.now();
  return context_.caller.now() + offset->second;
}

std::optional<Time> HoldIndex::last_use(const std::string& path) {
  HoldFolder& held = *folders_for(path).back();
  std::optional<Time> last;
  for (auto [at, end] = held.names_by_path.equal_range(path); at != end; ++at) {
    if (held.by_name.at(at->second)->term) last = std::max(last, start_of(held, at->second));
  }
  const std::string prefix = hold_prefix(path, held.root);
  for (auto [at, end] = held.leases_by_key.equal_range(path_key(relative_to(path, held.root)));
       at != end && !is_in_usual_term(held, last); ++at) {
    if (at->second.starts_with(prefix)) last = std::max(last, start_of(held, at->second));
  }
  return last;
}

std::vector<HoldRecord> HoldIndex::own_implied_pins(const std::string& path) {
  std::vector<HoldRecord> pins;
  for (const auto& [name, hold] : folders_for(path).back()->by_name) {
    if (hold && hold->owner == context_.caller.user.id && !hold->needed_by.empty())
      pins.push_back(*hold);
  }
  return pins;
}

void HoldIndex::clear_ended_leases(const std::string& path) {
  HoldFolder& held = *folders_for(path).back();
  const std::string own = "-" + std::to_string(context_.caller.user.id) + "-";
  std::map<std::string, std::vector<std::string>> by_path;
  for (ListedRecord& listed : held.store->list_in(held.folder)) {
    const std::size_t end_of_prefix = listed.name.find(own);
    if (end_of_prefix == std::string::npos) continue;
    const std::string prefix = listed.name.substr(0, end_of_prefix);
    by_path[prefix].push_back(std::move(listed.name));
  }
  for (const auto& same_path : by_path) clear_ended_among(held, same_path.second);
  look_again();
}

// Requires: the `leases` are all on one path. Pins among them are passed over.
void HoldIndex::clear_ended_among(HoldFolder& held, const std::vector<std::string>& leases) {
  std::optional<std::optional<Time>> last;  // The inner one is unset if the path is gone.
  tidy_by_sampling(leases.size(), [&](std::size_t i) {
    const std::string& name = leases[i];
    const std::optional<Time> start = start_of(held, name);
    if (is_in_usual_term(held, start)) return true;
    read_hold(held, name);
    const auto found = held.by_name.find(name);
    if (found == held.by_name.end() || !found->second) return false;
    const HoldRecord& hold = *found->second;
    if (!hold.term || hold.owner != context_.caller.user.id) return false;
    if (!last)
      last.emplace(context_.disk.status_of(hold.path) ? last_use(hold.path) : std::nullopt);
    if (start == *last || lasts(held, name, Remover::kPolicy)) return false;
    held.starts.erase(name);  // It may just have been renewed.
    if (start == start_of(held, name)) held.folder->remove_file(name);
    return false;
  });
}

}  // namespace stage
