#include "core/places/records.h"

#include <algorithm>
#include <set>

#include "core/items/stored_json.h"
#include "core/items/version_name.h"
#include "core/places/record_file.h"
#include "core/text.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr std::size_t kRecordsAtOnce = 16;
constexpr const char* kMisplaced = "it is the record of another path";
// Clusters reuse job numbers, though not within the life of a job.
constexpr std::chrono::days kJobRecordLife{30};

bool write_record(const State& state, Section section, const std::string& name,
                  const nlohmann::ordered_json& record, bool replace) {
  const WriteFile write = record_writer(record);
  if (!replace) return add_file(state.make(section), name, state.file_permissions(), write);
  replace_file(state.make(section), name, state.file_permissions(), write);
  return true;
}

std::string released_name(const std::string& file) {
  return file.substr(0, file.rfind('.')) + ".old";
}

ItemRecord decode_item(const SharedRecord& record, const std::string& root) {
  const StoredJson& json = record.json;
  const std::string path = json.text("path");
  if (!is_tidy_relative(path)) throw json.damaged("its path leads out of the tier");
  return {.path = join(root, path),
          .id = json.digest("id"),
          .kind = read_item_kind(json),
          .size = {json.number_or_zero("bytes"), json.number_or_zero("files")},
          .draft = json.text_or_empty("draft"),
          .packing = read_packing(json, "packing"),
          .owner = record.owner,
          .time = time_from_ns(json.has("time_ns") ? json.signed_number("time_ns") : 0)};
}

}  // namespace

bool Records::unless_denied(const std::string& path, const std::function<bool()>& reserve) const {
  try {
    return reserve();
  } catch (const Error& error) {
    if (error.failure() != Failure::kDenied) throw;
    context_.reporter.warn("could not record " + path + ": " + error.what());
    return true;
  }
}

std::string Records::key_of(const std::string& path) const {
  return short_hash(relative_to(path, state_.root())) + ".json";
}

// The name comes first, so that a name's records are found without reading any other.
std::string Records::item_file(const std::string& path) const {
  return short_hash(name_without_version(name_of(path))) + "-" + key_of(path);
}

std::optional<ItemRecord> Records::item_at(const std::string& path) const {
  try {
    const auto stored = read_shared_record(state_.find(Section::kItems), item_file(path), "item");
    if (!stored) return std::nullopt;
    ItemRecord record = decode_item(*stored, state_.root());
    if (item_file(record.path) != item_file(path)) throw stored->json.damaged(kMisplaced);
    return record;
  } catch (const Error& error) {
    if (error.failure() == Failure::kDenied) return std::nullopt;  // reserve() will say so.
    if (!is_bad_record(error)) throw;
    return ItemRecord{path, kUnhashed, ItemKind::kPull};
  }
}

std::vector<ItemRecord> Records::items(const std::optional<std::string>& name) const {
  std::vector<ItemRecord> records;
  const std::optional<Folder> section = state_.find(Section::kItems);
  if (!section) return records;
  const std::string prefix = name ? short_hash(*name) : "";
  std::vector<std::string> files = section->names();
  std::erase_if(files, [&](const std::string& file) {
    return !file.starts_with(prefix) || !file.ends_with(".json");
  });
  for_each_index(context_.scheduler, files.size(), kRecordsAtOnce, [&](std::size_t i) {
    try {
      const std::optional<SharedRecord> stored = read_shared_record(section, files[i], "item");
      if (!stored) return;
      ItemRecord record = decode_item(*stored, state_.root());
      // Otherwise a name could be made to stand for any path.
      if (item_file(record.path) != files[i]) throw stored->json.damaged(kMisplaced);
      records.push_back(std::move(record));
    } catch (const Error& error) {
      if (!is_bad_record(error)) throw;
      context_.reporter.warn(error.what());
    }
  });
  std::ranges::sort(records, {}, &ItemRecord::path);
  return records;
}

bool Records::reserve(const ItemRecord& record) const {
  nlohmann::ordered_json json = new_stored_json("item");
  json["path"] = escape_name(relative_to(record.path, state_.root()));
  json["id"] = record.id.hex();
  json["kind"] = to_string(record.kind);
  json["bytes"] = record.size.bytes;
  json["files"] = record.size.files;
  json["draft"] = record.draft;
  if (record.packing != Packing::kPlain) json["packing"] = to_string(record.packing);
  json["owner"] = context_.caller.user.id;
  json["time_ns"] = context_.caller.now().time_since_epoch().count();
  const std::string file = item_file(record.path);
  return unless_denied(record.path, [&] {
    sync_name_of(state_.make(Section::kItems));
    if (write_record(state_, Section::kItems, file, json, false)) return true;
    const std::optional<ItemRecord> present = item_at(record.path);
    if (present && present->kind != ItemKind::kCopy &&
        (present->id != record.id || present->packing != record.packing))
      return false;
    return write_record(state_, Section::kItems, file, json, true);
  });
}

void Records::release(const std::string& path, bool is_in_trash) const {
  const std::optional<Folder> section = state_.find(Section::kItems);
  const std::string file = item_file(path);
  if (!section || !section->status_of(file)) return;
  if (is_in_trash) {
    section->rename(file, *section, released_name(file));
  } else {
    section->remove_file(file);
  }
  section->sync();
}

bool Records::revive(const std::string& path, const Digest& id) const {
  const std::optional<Folder> section = state_.find(Section::kItems);
  const std::string file = item_file(path);
  const auto json = read_record(section, released_name(file), "item");
  if (!section || !json || json->digest("id") != id || section->status_of(file)) return false;
  section->rename(released_name(file), *section, file);  // Lustre's stand-in for a flag takes room.
  section->sync();
  return true;
}

void Records::forget_released(const std::string& path) const {
  if (const std::optional<Folder> section = state_.find(Section::kItems))
    section->remove_file(released_name(item_file(path)));
}

std::optional<std::string> Records::run_in(const std::string& folder) const {
  try {
    const auto json = read_record(state_.find(Section::kRuns), key_of(folder), "run");
    if (!json) return std::nullopt;
    return json->text("run");
  } catch (const Error& error) {
    if (error.failure() == Failure::kDenied) return std::nullopt;  // reserve_run() will say so.
    if (!is_bad_record(error)) throw;
    return "";
  }
}

bool Records::reserve_run(const std::string& folder, const std::string& run) const {
  nlohmann::ordered_json json = new_stored_json("run");
  json["path"] = escape_name(relative_to(folder, state_.root()));
  json["run"] = escape_name(run);
  return unless_denied(folder, [&] {
    return write_record(state_, Section::kRuns, key_of(folder), json, false) ||
           run_in(folder) == run;
  });
}

std::optional<std::string> Records::job_version(const std::string& request) const {
  try {
    const auto json =
        read_record(state_.find(Section::kJobs), short_hash(request) + ".json", "job");
    if (!json ||
        time_from_ns(json->signed_number("time_ns")) < context_.caller.now() - kJobRecordLife) {
      return std::nullopt;
    }
    return json->text("item");
  } catch (const Error& error) {
    context_.reporter.detail(error.what());
    return std::nullopt;
  }
}

bool Records::add_job_version(const std::string& request, const std::string& path,
                              bool replace) const {
  nlohmann::ordered_json json = new_stored_json("job");
  json["job"] = escape_name(context_.caller.job().value_or(""));
  json["item"] = escape_name(path);
  json["time_ns"] = context_.caller.now().time_since_epoch().count();
  return write_record(state_, Section::kJobs, short_hash(request) + ".json", json, replace);
}

void Records::forget_old_jobs() const {
  const std::optional<Folder> section = state_.find(Section::kJobs);
  if (!section) return;
  for (const std::string& name : section->names()) {
    const std::optional<FileStatus> status = section->status_of(name);
    if (status && time_from_ns(status->stamp.mtime_ns) < context_.caller.now() - kJobRecordLife)
      section->remove_file(name);
  }
}

std::vector<ItemRecord> recorded_items(Context& context, const std::optional<std::string>& name) {
  std::vector<ItemRecord> all;
  std::set<std::string> roots;
  for (const Tier& tier : context.settings.tiers) {
    if (!roots.insert(context.root_of(tier)).second) continue;
    go_on_after(
        [&] {
          const std::vector<ItemRecord> records =
              Records(context, context.root_of(tier)).items(name);
          all.insert(all.end(), records.begin(), records.end());
        },
        [&](const Error& error) {
          context.reporter.warn("passing over the tier " + tier.name + ": " + error.what());
        });
  }
  return all;
}

}  // namespace stage
