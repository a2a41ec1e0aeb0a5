#include "core/runs/run_record.h"

#include <algorithm>

#include "core/items/stored_json.h"
#include "core/places/create.h"
#include "core/places/state.h"
#include "core/text.h"
#include "io/path.h"
#include "io/text_file.h"

namespace stage {
namespace {

constexpr std::size_t kMaxListed = 256;
constexpr std::size_t kMaxRecordBytes = std::size_t{8} << 20;

// Empty for a user with no home.
std::string records_folder(const Caller& caller) {
  const std::string state = caller.variable("XDG_STATE_HOME");
  if (state.starts_with('/')) return join(state, "stage/runs");
  const std::string home = caller.variable("HOME");
  return home.starts_with('/') ? join(home, ".local/state/stage/runs") : "";
}

std::string file_name(const std::string& run) { return hash(run).hex() + ".json"; }

nlohmann::ordered_json escaped(const std::vector<std::string>& paths) {
  auto list = nlohmann::ordered_json::array();
  for (const std::string& path : paths) list.push_back(escape_name(path));
  return list;
}

}  // namespace

RunRecord read_run_record(Context& context, const std::string& run) {
  const std::string folder = records_folder(context.caller);
  const std::optional<File> file =
      folder.empty() ? std::nullopt : context.disk.find_file(join(folder, file_name(run)));
  if (!file) return {};
  const StoredJson json(read_whole(*file, kMaxRecordBytes), file->path());
  json.expect_format("run-state");
  RunRecord record{.generation = json.number("generation"),
                   .finished_save = json.text("finished_save"),
                   .copy_folders = json.texts("copy_folders"),
                   .moved_to = json.texts("moved_to")};
  if (json.has("order")) record.order = json.text("order") == "time" ? Order::kTime : Order::kStep;
  return record;
}

void change_run_record(Context& context, const std::string& run,
                       const std::function<void(RunRecord&)>& change) {
  const RunRecord before = read_run_record(context, run);
  RunRecord record = before;
  change(record);
  if (record != before) write_run_record(context, run, record);
}

void write_run_record(Context& context, const std::string& run, const RunRecord& record) {
  if (records_folder(context.caller).empty()) {
    throw Error(Failure::kUsage, "there is no place to remember runs",
                "set $HOME or $XDG_STATE_HOME");
  }
  nlohmann::ordered_json json = new_stored_json("run-state");
  json["run"] = escape_name(run);
  json["generation"] = record.generation;
  if (record.order) json["order"] = to_string(*record.order);
  json["finished_save"] = escape_name(record.finished_save);
  json["copy_folders"] = escaped(record.copy_folders);
  json["moved_to"] = escaped(record.moved_to);

  const std::string path = resolve_path(context.disk, records_folder(context.caller)).path;
  const std::string start = nearest_folder(context.disk, path);
  Folder folder = context.disk.open_folder(start);
  const std::uint32_t group = access_rule_in(context, start).group;
  for (const std::string& name : split_path(relative_to(path, start))) {
    folder = make_lasting_folder(context, folder, name, {0700, group});
  }
  replace_file(folder, file_name(run), {0600, group},
               [&](const File& file) { file.write(0, json.dump() + "\n"); });
}

void add_recent(std::vector<std::string>& list, const std::string& path) {
  if (std::ranges::count(list, path) > 0) return;
  if (list.size() >= kMaxListed) list.erase(list.begin());
  list.push_back(path);
}

}  // namespace stage
