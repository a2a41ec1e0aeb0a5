#include "core/runs/run_record.h"

#include <algorithm>

#include "core/base/escape.h"

namespace stage {
namespace {

using nlohmann::ordered_json;

constexpr std::size_t kMaxListed = 256;
// A generation has 53 bits, so that programs which read JSON numbers as doubles read it exactly.
constexpr std::uint64_t kGenerationMask = (std::uint64_t{1} << 53) - 1;

RecordStore<RunRecord> run_records(Context& context) { return {context, "runs"}; }

ordered_json escaped(const std::vector<std::string>& paths) {
  auto list = ordered_json::array();
  for (const std::string& path : paths) list.push_back(escape_name(path));
  return list;
}

void encode_key(Key key, ordered_json& json) {
  if (key.epoch) json["epoch"] = *key.epoch;
  if (key.step) json["step"] = *key.step;
}

Key decode_key(const StoredJson& json) {
  Key key;
  if (json.has("epoch")) key.epoch = json.signed_number("epoch");
  if (json.has("step")) key.step = json.signed_number("step");
  return key;
}

ordered_json encode_far(const RemoteMove& far) {
  return {{"name", escape_name(far.name)},
          {"location", escape_name(far.location)},
          {"saved_ns", far.saved.time_since_epoch().count()},
          {"resumable", far.is_resumable}};
}

RemoteMove decode_far(const StoredJson& json) {
  return {json.text("name"), json.text("location"), time_from_ns(json.signed_number("saved_ns")),
          json.flag("resumable")};
}

void encode_seen(const SeenRun& seen, ordered_json& json) {
  seen.folder.encode(json, "");
  encode_key(seen.reached, json);
  for (const SeenSave& save : seen.saves) {
    ordered_json one{{"name", escape_name(save.name)},
                     {"saved_ns", save.saved.time_since_epoch().count()},
                     {"sample", save.sample}};
    if (save.modified != save.saved) one["modified_ns"] = save.modified.time_since_epoch().count();
    encode_key(save.key, one);
    json["saves"].push_back(std::move(one));
  }
  if (const std::optional<LogEnds>& log = seen.training_log) {
    for (const LogRow& row : {log->first, log->last})
      json["log_rows"].push_back({{"step", row.step}, {"hash", row.hash}});
  }
  if (seen.earlier_until) json["earlier_until_ns"] = seen.earlier_until->time_since_epoch().count();
  if (seen.is_resumed_from_copy) json["resumed_from_copy"] = true;
  if (!seen.log_name.empty()) json["log"] = escape_name(seen.log_name);
  seen.log.encode(json, "log_");
  if (seen.was_emptied) json["emptied"] = true;
  if (seen.is_watched) json["watched"] = true;
  if (seen.resumed) json["resumed_ns"] = seen.resumed->time_since_epoch().count();
}

SeenRun decode_seen(const StoredJson& json) {
  SeenRun seen{.folder = FileId::decode(json, ""),
               .reached = decode_key(json),
               .earlier_until = json.time_if_any("earlier_until_ns"),
               .log_name = json.text_or_empty("log"),
               .log = FileId::decode(json, "log_"),
               .was_emptied = json.flag("emptied"),
               .resumed = json.time_if_any("resumed_ns"),
               .is_resumed_from_copy = json.flag("resumed_from_copy"),
               .is_watched = json.flag("watched")};
  for (const StoredJson& one : json.objects("saves")) {
    const Time saved = time_from_ns(one.signed_number("saved_ns"));
    seen.saves.push_back({one.text("name"), decode_key(one), saved,
                          one.time_if_any("modified_ns").value_or(saved), one.number("sample")});
  }
  for (const StoredJson& one : json.objects("log_rows")) {
    const LogRow row{one.signed_number("step"), one.number("hash")};
    seen.training_log = {seen.training_log ? seen.training_log->first : row, row};
  }
  return seen;
}

}  // namespace

RunRecord RunRecord::successor(std::uint64_t salt) const {
  const Digest next = Xxh128().add_number(run.generation).add_number(salt).digest();
  return {.run = RunId{run.path, next.low & kGenerationMask}};
}

RunRecord RunRecord::decode(const StoredRecord& stored) {
  const StoredJson& json = stored.json;
  RunRecord record{.run = RunId{json.text("run"), json.number("generation")},
                   .seen = decode_seen(json),
                   .finished_save = json.text("finished_save"),
                   .copy_folders = json.texts("copy_folders"),
                   .moved_to = json.texts("moved_to")};
  for (const StoredJson& name : json.objects("former"))
    record.run.former.push_back({name.resolved_path("run"), name.number("generation")});
  if (json.has("order")) record.order = json.text("order") == "time" ? Order::kTime : Order::kStep;
  if (json.has("far_move")) record.newest_far_move = decode_far(json.object("far_move"));
  if (json.has("far_copy")) record.newest_far_copy = decode_far(json.object("far_copy"));
  if (json.has("settings")) record.project = ShellSettings::decode(json);
  return record;
}

void RunRecord::encode(ordered_json& json, const std::string& /*root*/) const {
  json["run"] = escape_name(run.path);
  json["generation"] = run.generation;
  for (const RunName& name : run.former)
    json["former"].push_back({{"run", escape_name(name.path)}, {"generation", name.generation}});
  if (order) json["order"] = to_string(*order);
  json["finished_save"] = escape_name(finished_save);
  json["copy_folders"] = escaped(copy_folders);
  json["moved_to"] = escaped(moved_to);
  if (newest_far_move) json["far_move"] = encode_far(*newest_far_move);
  if (newest_far_copy) json["far_copy"] = encode_far(*newest_far_copy);
  encode_seen(seen, json);
  if (project) project->encode(json);
}

RunRecord read_run_record(Context& context, const std::string& run) {
  RunRecord record = run_records(context).find(record_name_for(run)).value_or(RunRecord());
  record.run.path = run;
  return record;
}

std::vector<RunRecord> read_run_records(Context& context, const Problem& unreadable,
                                        const std::string& path) {
  return run_records(context).labelled(near(path), unreadable);
}

void mend_labels_of_runs(Context& context) { run_records(context).mend_labels(); }

void change_run_record(Context& context, const std::string& run,
                       const std::function<void(RunRecord&)>& change) {
  run_records(context).update(record_name_for(run), [&](RunRecord& stored) {
    RunRecord before = stored;
    before.run.path = run;
    RunRecord record = before;
    change(record);
    if (record != before) stored = std::move(record);
  });
}

void write_run_record(Context& context, const RunRecord& record) {
  try {
    change_run_record(context, record.run.path, [&](RunRecord& stored) { stored = record; });
  } catch (const Error& error) {
    if (!is_bad_record(error)) throw;
    run_records(context).put(record_name_for(record.run.path), record);
  }
}

void remember_far_copy(Context& context, const std::string& run, const RemoteMove& copy) {
  context.update_records("remember the copies of " + run, [&] {
    change_run_record(context, run, [&](RunRecord& record) {
      std::optional<RemoteMove>& newest = record.newest_far_copy;
      if (!newest || std::pair(newest->is_resumable, newest->saved) <=
                         std::pair(copy.is_resumable, copy.saved))
        newest = copy;
    });
  });
}

void add_recent(std::vector<std::string>& list, const std::string& path) {
  if (std::ranges::count(list, path) > 0) return;
  if (list.size() >= kMaxListed) list.erase(list.begin());
  list.push_back(path);
}

}  // namespace stage
