#include "core/runs/run_record.h"

#include <algorithm>

#include "core/places/record_file.h"
#include "core/text.h"

namespace stage {
namespace {

constexpr std::size_t kMaxListed = 256;
constexpr const char* kSection = "runs";

nlohmann::ordered_json escaped(const std::vector<std::string>& paths) {
  auto list = nlohmann::ordered_json::array();
  for (const std::string& path : paths) list.push_back(escape_name(path));
  return list;
}

}  // namespace

RunRecord read_run_record(Context& context, const std::string& run) {
  const auto stored =
      read_record(UserState(context, kSection).find(), record_name_for(run), "run-state");
  if (!stored) return {};
  const StoredJson& json = *stored;
  RunRecord record{.generation = json.number("generation"),
                   .finished_save = json.text("finished_save"),
                   .copy_folders = json.texts("copy_folders"),
                   .moved_to = json.texts("moved_to")};
  if (json.has("order")) record.order = json.text("order") == "time" ? Order::kTime : Order::kStep;
  if (json.has("far_move")) {
    const StoredJson move = json.object("far_move");
    record.newest_far_move = {move.text("name"), move.text("location"),
                              time_from_ns(move.signed_number("saved_ns")), move.flag("resumable")};
  }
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
  nlohmann::ordered_json json = new_stored_json("run-state");
  json["run"] = escape_name(run);
  json["generation"] = record.generation;
  if (record.order) json["order"] = to_string(*record.order);
  json["finished_save"] = escape_name(record.finished_save);
  json["copy_folders"] = escaped(record.copy_folders);
  json["moved_to"] = escaped(record.moved_to);
  if (const std::optional<FarMove>& move = record.newest_far_move) {
    json["far_move"] = {{"name", escape_name(move->name)},
                        {"location", escape_name(move->location)},
                        {"saved_ns", move->saved.time_since_epoch().count()},
                        {"resumable", move->is_resumable}};
  }

  UserState(context, kSection).write(record_name_for(run), json);
}

void add_recent(std::vector<std::string>& list, const std::string& path) {
  if (std::ranges::count(list, path) > 0) return;
  if (list.size() >= kMaxListed) list.erase(list.begin());
  list.push_back(path);
}

}  // namespace stage
