#include "core/holds/hold.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/escape.h"
#include "core/items/item.h"
#include "core/records/record_file.h"
#include "core/records/rename_log.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

constexpr std::chrono::seconds kLongestTerm = std::chrono::years(100);

// Renews an existing lease by touching its file, which works on a full quota. Returns false if
// there is no such lease.
bool renew(const RecordStore<HoldRecord>& store, const HoldRecord& lease) {
  const std::optional<Folder> folder = store.folder();
  const std::string name = lease.file_name(store.root());
  const auto status = folder ? folder->status_of(name) : std::nullopt;
  if (!status || status->type != FileType::kFile || status->owner != lease.owner) return false;
  const std::optional<File> file = folder->find_file(name);
  if (!file) return false;
  file->set_times_to_now();
  return folder->status_of(name).has_value();  // A sweep may just have deleted the file.
}

void take_lease(Context& context, const HoldRecord& lease) {
  context.update_records("mark " + lease.path + " as in use", [&] {
    const RecordStore<HoldRecord> store = holds_of_tier(context, lease.path);
    if (!renew(store, lease)) store.put(lease.file_name(store.root()), lease);
  });
}

HoldRecord hook_lease(Context& context, const std::string& path) {
  return {.path = path,
          .owner = context.caller.user.id,
          .term = context.tier_of(path)->lease,
          .is_for_hook = true};
}

// Returns the stores that a new pin is written to.
std::vector<RecordStore<HoldRecord>> stores_for(Context& context, const HoldRecord& pin) {
  const Tier* tier = context.tier_of(pin.path);
  const bool outlasts_tier = tier == nullptr || (tier->purge_after && pin.needed_by.empty());
  std::vector<RecordStore<HoldRecord>> stores;
  if (outlasts_tier) stores.push_back(holds_of_user(context));
  if (tier != nullptr && (!outlasts_tier || tier->shared))
    stores.push_back(holds_of_tier(context, pin.path));
  return stores;
}

// Returns the stores that may hold a pin on `path`. The tier's settings may have changed since the
// pin was made, so both count.
std::vector<RecordStore<HoldRecord>> possible_stores(Context& context, const std::string& path) {
  std::vector stores{holds_of_user(context)};
  if (context.tier_of(path) != nullptr) stores.push_back(holds_of_tier(context, path));
  return stores;
}

}  // namespace

std::string hold_prefix(const std::string& path, const std::string& root) {
  return short_hash(relative_to(path, root)) + "-";
}

std::string HoldRecord::file_name(const std::string& root) const {
  const std::string kind =
      term ? fmt::format("lease {} {}", term->count(), is_for_hook ? "hook" : job)
           : "pin " + needed_by;
  return fmt::format("{}{}-{}.json", hold_prefix(path, root), owner, short_hash(kind));
}

std::string HoldRecord::label(const std::string& root) const {
  return term ? std::string(kLeaseLabel) + path_key(relative_to(path, root)) : "pin";
}

RecordStore<HoldRecord> holds_of_user(Context& context) { return {context, "holds"}; }

RecordStore<HoldRecord> holds_of_tier(Context& context, const std::string& path) {
  return {context, TierState(context, path), StateSection::kHolds};
}

void HoldRecord::encode(nlohmann::ordered_json& json, const std::string& root) const {
  json["path"] = escape_name(relative_to(path, root));
  json["owner"] = owner;
  if (term) json["term_seconds"] = term->count();
  if (!job.empty()) json["job"] = escape_name(job);
  if (is_for_hook) json["hook"] = true;
  if (!needed_by.empty()) json["needed_by"] = escape_name(needed_by);
  if (stamp.inode != 0) {
    json["inode"] = stamp.inode;
    json["mtime_ns"] = stamp.mtime_ns;
  }
}

HoldRecord HoldRecord::decode(const StoredRecord& stored) {
  const StoredJson& json = stored.json;
  if (!is_tidy_relative(json.text("path"))) throw json.damaged("its path leads out of the tier");
  HoldRecord hold{.path = join(stored.root, json.text("path")),
                  .owner = stored.owner,
                  .job = json.text_or_empty("job"),
                  .needed_by = json.text_or_empty("needed_by")};
  hold.is_for_hook = json.flag("hook");
  if (json.has("inode"))
    hold.stamp = {.inode = json.number("inode"), .mtime_ns = json.signed_number("mtime_ns")};
  if (json.has("term_seconds")) {
    hold.term = std::chrono::seconds(
        std::min<std::uint64_t>(json.number("term_seconds"), kLongestTerm.count()));
  }
  return hold;
}

bool lease(Context& context, const std::string& path) {
  if (context.dry_run) return true;
  const Tier* tier = context.tier_of(path);
  // Nothing is ever removed unasked outside the tiers.
  if (tier == nullptr || path == context.root_of(*tier)) return true;
  // Memory is too scarce to be held for a job that is over.
  const bool ends_with_job = tier->is_ram() && context.caller.job();
  const HoldRecord hold{.path = path,
                        .owner = context.caller.user.id,
                        .term = ends_with_job ? std::chrono::seconds(0) : tier->lease,
                        .job = context.caller.job().value_or("")};
  take_lease(context, hold);
  // The path is checked name by name, because NFS revalidates a cached name only after a look at
  // its folder.
  return resolve_path(context.disk, path).status.has_value();
}

void lease_for_hook(Context& context, const std::string& path) {
  take_lease(context, hook_lease(context, path));
}

bool is_leased_for_hook(Context& context, const std::string& path) {
  if (context.tier_of(path) == nullptr) return false;
  const RecordStore<HoldRecord> store = holds_of_tier(context, path);
  return store.find(hook_lease(context, path).file_name(store.root())).has_value();
}

void end_lease_for_hook(Context& context, const std::string& path) {
  context.update_records("mark " + path + " as no longer in use", [&] {
    const RecordStore<HoldRecord> store = holds_of_tier(context, path);
    store.remove(hook_lease(context, path).file_name(store.root()));
  });
}

bool pin(Context& context, const std::string& path, const std::string& needed_by) {
  HoldRecord hold{.path = path, .owner = context.caller.user.id, .needed_by = needed_by};
  if (needed_by.empty()) hold.stamp = context.disk.status_of(path).value_or(FileStatus{}).stamp;
  bool is_new = false;
  for (const RecordStore<HoldRecord>& store : stores_for(context, hold)) {
    const std::string name = hold.file_name(store.root());
    const std::optional<Folder> folder = store.folder();
    if (!folder || !folder->status_of(name)) {
      store.put(name, hold);
      is_new = true;
    } else {
      store.sync();
    }
  }
  return is_new;
}

bool unpin(Context& context, const std::string& path, const std::string& needed_by) {
  const HoldRecord hold{.path = path, .owner = context.caller.user.id, .needed_by = needed_by};
  bool was_there = false;
  for (const RecordStore<HoldRecord>& store : possible_stores(context, path))
    was_there = store.remove(hold.file_name(store.root())) || was_there;
  return was_there;
}

std::set<std::string> pinned_paths(Context& context, const std::string& path) {
  const std::string own = fmt::format("-{}-{}.json", context.caller.user.id, short_hash("pin "));
  std::set<std::string> paths;
  for (const RecordStore<HoldRecord>& store : possible_stores(context, path)) {
    for (const std::string& name : store.names()) {
      const std::optional<HoldRecord> pin = name.ends_with(own) ? store.find(name) : std::nullopt;
      if (pin && pin->owner == context.caller.user.id) paths.insert(pin->path);
    }
  }
  return paths;
}

void pin_base_model_of(Context& context, const std::string& item) {
  context.update_records("pin the base model of " + item, [&] {
    const std::optional<Item> found = Item::find_usable(context, item);
    if (!found || !found->header().checkpoint) return;
    if (const auto base = base_model_path(context, found->header().checkpoint->base_model,
                                          found->header().provenance.source))
      pin(context, *base, item);
  });
}

std::optional<std::string> base_model_path(Context& context, const std::string& base_model,
                                           const std::string& adapter) {
  if (base_model.empty() || base_model.find('\0') != std::string::npos) return std::nullopt;
  std::optional<std::string> result;
  context.best_effort([&] {
    std::string named = base_model;
    for (std::string above = adapter; !named.starts_with('/'); above = parent_of(above)) {
      if (!above.starts_with('/') || above == "/") return;
      if (context.disk.status_of(join(parent_of(above), base_model)))
        named = join(parent_of(above), base_model);
    }
    // The adapter still names the place that its base model had when it was saved.
    const Stamp saved = context.disk.status_of(adapter).value_or(FileStatus{}).stamp;
    std::string path = RenameLog::read(context).present_path(resolve_path(context.disk, named).path,
                                                             time_from_ns(saved.mtime_ns));
    const Tier* tier = context.tier_of(path);
    if (tier != nullptr && !tier->is_per_node() && path != context.root_of(*tier) &&
        !is_within(adapter, path))
      result = path;
  });
  return result;
}

}  // namespace stage
