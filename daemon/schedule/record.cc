#include "daemon/schedule/record.h"

#include "core/base/escape.h"
#include "core/records/record_store.h"

namespace stage {
namespace {

constexpr const char* kScheduleFile = "schedule.json";
constexpr const char* kLastSweepFile = "last-night.json";

struct ScheduleRecord : Schedule {
  static constexpr const char* kFormat = "schedule";

  static ScheduleRecord decode(const StoredRecord& stored) {
    const StoredJson& json = stored.json;
    return {Schedule{.way = json.text("way"),
                     .node = json.text("node"),
                     .via = json.text("via"),
                     .at = TimeOfDay::parse(json.text("at")),
                     .mail = json.text("mail"),
                     .command = json.text("command"),
                     .since = time_from_ns(json.signed_number("since_ns"))}};
  }

  void encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
    json["way"] = way;
    json["node"] = escape_name(node);
    json["via"] = escape_name(via);
    json["at"] = at.text();
    json["mail"] = escape_name(mail);
    json["command"] = escape_name(command);
    json["since_ns"] = since.time_since_epoch().count();
  }
};

struct ScheduledSweepRecord : SweepOutcome {
  static constexpr const char* kFormat = "night";

  static ScheduledSweepRecord decode(const StoredRecord& stored) {
    const StoredJson& json = stored.json;
    return {SweepOutcome{time_from_ns(json.signed_number("start_ns")),
                         static_cast<int>(json.number("exit_code")),
                         static_cast<unsigned>(json.number("rounds")), json.text("messages")}};
  }

  void encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
    json["start_ns"] = start.time_since_epoch().count();
    json["exit_code"] = exit_code;
    json["rounds"] = rounds;
    json["messages"] = escape_name(messages);
  }
};

RecordStore<ScheduleRecord> schedules(Context& context) { return {context, kScheduleSection}; }

std::string retired_file(const std::string& place) {
  return "retired-" + short_hash(place) + ".json";
}

}  // namespace

std::optional<Schedule> read_schedule(Context& context) {
  return schedules(context).find(kScheduleFile);
}

void write_schedule(Context& context, const Schedule& schedule) {
  schedules(context).put(kScheduleFile, {schedule});
}

void forget_schedule(Context& context) { schedules(context).remove(kScheduleFile); }

std::optional<Schedule> read_retired(Context& context, const std::string& place) {
  return schedules(context).find(retired_file(place));
}

void retire(Context& context, const Schedule& schedule) {
  schedules(context).put(retired_file(schedule.place()), {schedule});
}

void forget_retired(Context& context, const std::string& place) {
  schedules(context).remove(retired_file(place));
}

std::optional<SweepOutcome> read_sweep_outcome(Context& context) {
  return RecordStore<ScheduledSweepRecord>(context, kScheduleSection).find(kLastSweepFile);
}

void write_sweep_outcome(Context& context, const SweepOutcome& sweep) {
  RecordStore<ScheduledSweepRecord>(context, kScheduleSection).put(kLastSweepFile, {sweep});
}

}  // namespace stage
