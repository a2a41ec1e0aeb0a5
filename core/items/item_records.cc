#include "core/items/item_records.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include "core/base/escape.h"
#include "core/base/stored_json.h"
#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "core/items/purged_items.h"
#include "core/items/version_name.h"
#include "core/records/record_store.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::size_t kIdDigitsInLabel = 8;

std::string released_name(const std::string& file) {
  return file.substr(0, file.rfind('.')) + ".old";
}

std::string key_in_tier(const std::string& path, const std::string& root) {
  return short_hash(relative_to(path, root)) + ".json";
}

// The name comes first, so that a name's records are found without reading any other.
std::string item_file(const std::string& path, const std::string& root) {
  return short_hash(name_without_version(name_of(path))) + "-" + key_in_tier(path, root);
}

struct StoredItem {
  static constexpr const char* kFormat = "item";
  ItemRecord item;

  static StoredItem decode(const StoredRecord& stored) {
    const StoredJson& json = stored.json;
    const std::string path = json.text("path");
    if (!is_tidy_relative(path)) throw json.damaged("its path leads out of the tier");
    // Without this check, a teammate's record could make an item's name lead to any path.
    const std::string file = item_file(join(stored.root, path), stored.root);
    if (stored.name != file && stored.name != released_name(file))
      throw json.damaged("it describes another path");
    return {
        ItemRecord{.path = join(stored.root, path),
                   .id = json.digest("id"),
                   .kind = read_item_kind(json),
                   .size = {json.number_or_zero("bytes"), json.number_or_zero("files")},
                   .draft = json.text_or_empty("draft"),
                   .form = read_item_form(json),
                   .source_key = json.text_or_empty("source_key"),
                   .owner = stored.owner,
                   .time = time_from_ns(json.has("time_ns") ? json.signed_number("time_ns") : 0)}};
  }

  void encode(nlohmann::ordered_json& json, const std::string& root) const {
    json["path"] = escape_name(relative_to(item.path, root));
    json["id"] = item.id.hex();
    json["kind"] = to_string(item.kind);
    json["bytes"] = item.size.bytes;
    json["files"] = item.size.files;
    json["draft"] = item.draft;
    if (!item.form.is_plain()) json["packing"] = to_string(item.form);
    if (!item.source_key.empty()) json["source_key"] = item.source_key;
    json["owner"] = item.owner;
    json["time_ns"] = item.time.time_since_epoch().count();
  }

  std::string label(const std::string& root) const {
    return ItemLabel{item.kind == ItemKind::kRescue, item.size,
                     item.id.hex().substr(0, kIdDigitsInLabel),
                     path_key(relative_to(item.path, root)), item.source_key}
        .text();
  }
};

struct StoredRunFolder {
  static constexpr const char* kFormat = "run";
  std::string folder;  // This is stored for people to read, and never decoded.
  std::string run;

  static StoredRunFolder decode(const StoredRecord& stored) {
    return {.run = stored.json.text("run")};
  }

  void encode(nlohmann::ordered_json& json, const std::string& root) const {
    json["path"] = escape_name(relative_to(folder, root));
    json["run"] = escape_name(run);
  }
};

RecordStore<StoredItem> item_store(Context& context, const TierState& state) {
  return {context, state, StateSection::kItems};
}

RecordStore<StoredRunFolder> run_folder_store(Context& context, const TierState& state) {
  return {context, state, StateSection::kRuns};
}

// Calls `read` with a handler that passes over damaged records, and sorts the result.
template <typename Read>
std::vector<ItemRecord> sorted_items(Context& context, const Read& read) {
  std::vector<ItemRecord> records;
  const Problem pass_over = [&](const Error& error) {
    if (!is_bad_record(error)) throw Error(error);
    context.reporter.warn(error.what());
  };
  for (StoredItem& stored : read(pass_over)) records.push_back(std::move(stored.item));
  std::ranges::sort(records, {}, &ItemRecord::path);
  return records;
}

}  // namespace

// The keys may be empty, so each has a letter before it.
std::string ItemLabel::text() const {
  return fmt::format("{}.{:x}.{:x}.{}.p{}.s{}", is_rescue ? 'r' : 'i', size.bytes, size.files,
                     id_prefix, path_key, source_key);
}

std::optional<ItemLabel> ItemLabel::parse(std::string_view text) {
  const std::vector<std::string> fields = split(text, ".");
  if (fields.size() != 6) return std::nullopt;
  const auto bytes = whole_number<std::uint64_t>(fields[1], 16);
  const auto files = whole_number<std::uint64_t>(fields[2], 16);
  if (!bytes || !files) return std::nullopt;
  return ItemLabel{fields[0] == "r", Amount{*bytes, *files}, fields[3], fields[4].substr(1),
                   fields[5].substr(1)};
}

bool Records::unless_denied(const std::string& path, const std::function<bool()>& reserve) const {
  try {
    return reserve();
  } catch (const Error& error) {
    if (error.failure() != Failure::kDenied) throw;
    context_.reporter.warn("could not add " + path +
                           " to its tier's list of copies: " + error.what());
    return true;
  }
}

std::optional<ItemRecord> Records::item_at(const std::string& path) const {
  try {
    const auto stored = item_store(context_, state_).find(item_file(path, state_.root()));
    return stored ? std::optional(stored->item) : std::nullopt;
  } catch (const Error& error) {
    if (error.failure() == Failure::kDenied) return std::nullopt;  // reserve() will say so.
    if (!is_bad_record(error)) throw;
    return ItemRecord{path, kUnhashed, ItemKind::kPull};
  }
}

std::vector<ItemRecord> Records::items(const std::optional<std::string>& name) const {
  return sorted_items(context_, [&](const Problem& unreadable) {
    return item_store(context_, state_).all(unreadable, name ? short_hash(*name) : "");
  });
}

std::vector<ItemRecord> Records::items_where(const WantsItem& wants) const {
  const auto wants_text = [&](std::string_view text) {
    const std::optional<ItemLabel> label = ItemLabel::parse(text);
    return !label || wants(*label);
  };
  return sorted_items(context_, [&](const Problem& unreadable) {
    return item_store(context_, state_).labelled(wants_text, unreadable);
  });
}

std::vector<ItemRecord> Records::items_below(const std::string& path) const {
  if (is_within(state_.root(), path)) return items();
  if (!is_within(path, state_.root())) return {};
  const std::string key = path_key(relative_to(path, state_.root()));
  return items_where([&](const ItemLabel& label) { return label.path_key.starts_with(key); });
}

Amount Records::total_size() const {
  Amount total;
  const auto count_without_reading = [&](const ItemLabel& label) {
    total += label.size;
    return false;
  };
  for (const ItemRecord& unlabelled : items_where(count_without_reading)) total += unlabelled.size;
  return total;
}

void Records::mend_labels() const { item_store(context_, state_).mend_labels(); }

bool Records::reserve(const ItemRecord& record) const {
  StoredItem stored{record};
  stored.item.owner = context_.caller.user.id;
  stored.item.time = context_.caller.now();
  const RecordStore<StoredItem> store = item_store(context_, state_);
  const std::string file = item_file(record.path, state_.root());
  return unless_denied(record.path, [&] {
    if (store.add(file, stored)) return true;
    const std::optional<ItemRecord> present = item_at(record.path);
    if (present && present->kind != ItemKind::kCopy &&
        (present->id != record.id || present->form != record.form))
      return false;
    store.put(file, stored);
    return true;
  });
}

void Records::release(const std::string& path, bool is_in_trash) const {
  Publications(context_).forget(path);
  const std::optional<Folder> section = state_.find(StateSection::kItems);
  const std::string file = item_file(path, state_.root());
  if (!section || !section->status_of(file)) return;
  if (is_in_trash) {
    section->rename(file, *section, released_name(file));
  } else {
    section->remove_file(file);
  }
  section->sync();
}

bool Records::revive(const std::string& path, const Digest& id) const {
  const std::optional<Folder> section = state_.find(StateSection::kItems);
  const std::string file = item_file(path, state_.root());
  const std::optional<StoredItem> released = item_store(context_, state_).find(released_name(file));
  if (!section || !released || released->item.id != id || section->status_of(file)) return false;
  // This is a plain rename, since rename_if_free() needs free room on Lustre.
  section->rename(released_name(file), *section, file);
  section->sync();
  return true;
}

void Records::forget_released(const std::string& path) const {
  if (const std::optional<Folder> section = state_.find(StateSection::kItems))
    section->remove_file(released_name(item_file(path, state_.root())));
}

std::optional<std::string> Records::run_in(const std::string& folder) const {
  try {
    const auto stored = run_folder_store(context_, state_).find(key_in_tier(folder, state_.root()));
    return stored ? std::optional(stored->run) : std::nullopt;
  } catch (const Error& error) {
    if (error.failure() == Failure::kDenied) return std::nullopt;  // reserve_run() will say so.
    if (!is_bad_record(error)) throw;
    return "";
  }
}

bool Records::reserve_run(const std::string& folder, const std::string& run) const {
  return unless_denied(folder, [&] {
    return run_folder_store(context_, state_)
               .add(key_in_tier(folder, state_.root()), {folder, run}) ||
           run_in(folder) == run;
  });
}

std::vector<ItemRecord> recorded_items(Context& context, const std::optional<std::string>& name) {
  return recorded_items(context, [&](const Records& records) { return records.items(name); });
}

std::vector<ItemRecord> recorded_items(
    Context& context, const std::function<std::vector<ItemRecord>(const Records&)>& read) {
  std::vector<ItemRecord> all;
  std::set<std::string> roots;
  for (const Tier& tier : context.settings.tiers) {
    if (!roots.insert(context.root_of(tier)).second) continue;
    go_on_after(
        [&] {
          const std::vector<ItemRecord> records = read(Records(context, context.root_of(tier)));
          all.insert(all.end(), records.begin(), records.end());
        },
        [&](const Error& error) {
          context.reporter.warn("skipping the tier " + tier.name + ": " + error.what());
        });
  }
  return all;
}

}  // namespace stage
