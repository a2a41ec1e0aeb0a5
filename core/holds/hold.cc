#include "core/holds/hold.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/items/item.h"
#include "core/places/record_file.h"
#include "core/places/state.h"
#include "core/text.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr std::chrono::seconds kLongestTerm = std::chrono::years(100);

// One of the two places in which holds are kept.
class Shelf {
 public:
  static Shelf of_user(Context& context) { return {context, std::nullopt}; }
  static Shelf of_tier(Context& context, const std::string& path) {
    return {context, State(context, path)};
  }

  bool has(const Hold& hold) const {
    const std::optional<Folder> folder = find();
    return folder && folder->status_of(hold.file_name(root()));
  }

  void put(const Hold& hold) const {
    nlohmann::ordered_json json = new_stored_json("hold");
    json["path"] = escape_name(relative_to(hold.path, root()));
    json["owner"] = hold.owner;
    if (hold.term) json["term_seconds"] = hold.term->count();
    if (!hold.job.empty()) json["job"] = escape_name(hold.job);
    if (!hold.needed_by.empty()) json["needed_by"] = escape_name(hold.needed_by);
    if (hold.stamp.inode != 0) {
      json["inode"] = hold.stamp.inode;
      json["mtime_ns"] = hold.stamp.mtime_ns;
    }
    const Folder folder = tier_ ? tier_->make(Section::kHolds) : own_.make();
    replace_file(folder, hold.file_name(root()),
                 tier_ ? tier_->file_permissions() : own_.file_permissions(folder),
                 record_writer(json));
  }

  // Needs no room, and so works on a full quota.
  bool renew(const Hold& hold) const {
    const std::optional<Folder> folder = find();
    const auto status = folder ? folder->status_of(hold.file_name(root())) : std::nullopt;
    if (!status || status->type != FileType::kFile || status->owner != hold.owner) return false;
    const std::optional<File> file = folder->find_file(hold.file_name(root()));
    if (!file) return false;
    file->set_times_to_now();
    return has(hold);  // A sweep may just have cleared it away.
  }

  bool remove(const Hold& hold) const { return remove_record(find(), hold.file_name(root())); }

  // Whoever put a hold here may have been killed before it was durable.
  void make_durable() const {
    const std::optional<Folder> folder = find();
    if (!folder) return;
    folder->sync();
    sync_name_of(*folder);
  }

 private:
  Shelf(Context& context, std::optional<State> tier)
      : own_(context, kOwnHolds), tier_(std::move(tier)) {}

  std::string root() const { return tier_ ? tier_->root() : "/"; }
  std::optional<Folder> find() const { return tier_ ? tier_->find(Section::kHolds) : own_.find(); }

  UserState own_;
  std::optional<State> tier_;
};

std::vector<Shelf> shelves_for(Context& context, const Hold& pin) {
  const Tier* tier = context.tier_of(pin.path);
  const bool outlasts_tier = tier == nullptr || (tier->purge_after && pin.needed_by.empty());
  std::vector<Shelf> shelves;
  if (outlasts_tier) shelves.push_back(Shelf::of_user(context));
  if (tier != nullptr && (!outlasts_tier || tier->shared))
    shelves.push_back(Shelf::of_tier(context, pin.path));
  return shelves;
}

}  // namespace

std::string hold_prefix(const std::string& path, const std::string& root) {
  return short_hash(relative_to(path, root)) + "-";
}

std::string Hold::file_name(const std::string& root) const {
  const std::string kind =
      term ? fmt::format("lease {} {}", term->count(), job) : "pin " + needed_by;
  return fmt::format("{}{}-{}.json", hold_prefix(path, root), owner, short_hash(kind));
}

std::optional<Hold> read_hold(const std::optional<Folder>& folder, const std::string& name,
                              const std::string& root) {
  const std::optional<SharedRecord> record = read_shared_record(folder, name, "hold");
  if (!record) return std::nullopt;
  const StoredJson& json = record->json;
  if (!is_tidy_relative(json.text("path"))) throw json.damaged("its path leads out of the tier");
  Hold hold{.path = join(root, json.text("path")),
            .owner = record->owner,
            .job = json.text_or_empty("job"),
            .needed_by = json.text_or_empty("needed_by")};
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
  const Hold hold{.path = path,
                  .owner = context.caller.user.id,
                  .term = tier->lease,
                  .job = context.caller.job().value_or("")};
  context.keep_books("lease " + path, [&] {
    const Shelf shelf = Shelf::of_tier(context, path);
    if (!shelf.renew(hold)) shelf.put(hold);
  });
  // Name by name: NFS doubts a name that it has cached only once it has looked at the folder.
  return resolve_path(context.disk, path).status.has_value();
}

bool pin(Context& context, const std::string& path, const std::string& needed_by) {
  Hold hold{.path = path, .owner = context.caller.user.id, .needed_by = needed_by};
  if (needed_by.empty()) hold.stamp = context.disk.status_of(path).value_or(FileStatus{}).stamp;
  bool is_new = false;
  for (const Shelf& shelf : shelves_for(context, hold)) {
    const bool is_there = shelf.has(hold);
    is_new = is_new || !is_there;
    if (context.dry_run) continue;
    if (!is_there) shelf.put(hold);
    shelf.make_durable();
  }
  return is_new;
}

// The tier's settings may have changed since it was pinned, so both places are looked at.
bool unpin(Context& context, const std::string& path, const std::string& needed_by) {
  const Hold hold{.path = path, .owner = context.caller.user.id, .needed_by = needed_by};
  std::vector<Shelf> shelves{Shelf::of_user(context)};
  if (context.tier_of(path) != nullptr) shelves.push_back(Shelf::of_tier(context, path));
  bool was_there = false;
  for (const Shelf& shelf : shelves) {
    if (context.dry_run ? shelf.has(hold) : shelf.remove(hold)) was_there = true;
  }
  return was_there;
}

void pin_base_model_of(Context& context, const std::string& item) {
  context.keep_books("pin the base model of " + item, [&] {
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
  try {
    std::string named = base_model;
    for (std::string above = adapter; !named.starts_with('/'); above = parent_of(above)) {
      if (!above.starts_with('/') || above == "/") return std::nullopt;
      if (context.disk.status_of(join(parent_of(above), base_model)))
        named = join(parent_of(above), base_model);
    }
    std::string path = resolve_path(context.disk, named).path;
    const Tier* tier = context.tier_of(path);
    if (tier != nullptr && tier->name != "local" && path != context.root_of(*tier) &&
        !is_within(adapter, path))
      return path;
  } catch (const Error& error) {
    if (error.failure() == Failure::kStopped) throw;
    context.reporter.detail(error.what());
  }
  return std::nullopt;
}

}  // namespace stage
