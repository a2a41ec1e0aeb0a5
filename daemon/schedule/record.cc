#include "daemon/schedule/record.h"

#include "core/places/record_file.h"
#include "core/text.h"

namespace stage {
namespace {

constexpr const char* kScheduleFormat = "schedule";
constexpr const char* kScheduleFile = "schedule.json";
constexpr const char* kNightFormat = "night";
constexpr const char* kNightFile = "last-night.json";

std::string retired_file(const std::string& place) {
  return "retired-" + short_hash(place) + ".json";
}

std::optional<Schedule> read_from(Context& context, const std::string& name) {
  const auto json = read_record(UserState(context, kScheduleSection).find(), name, kScheduleFormat);
  if (!json) return std::nullopt;
  return Schedule{.way = json->text("way"),
                  .node = json->text("node"),
                  .via = json->text("via"),
                  .at = TimeOfDay::parse(json->text("at")),
                  .mail = json->text("mail"),
                  .command = json->text("command"),
                  .since = time_from_ns(json->signed_number("since_ns"))};
}

void write_to(Context& context, const std::string& name, const Schedule& schedule) {
  nlohmann::ordered_json json = new_stored_json(kScheduleFormat);
  json["way"] = schedule.way;
  json["node"] = escape_name(schedule.node);
  json["via"] = escape_name(schedule.via);
  json["at"] = schedule.at.text();
  json["mail"] = escape_name(schedule.mail);
  json["command"] = escape_name(schedule.command);
  json["since_ns"] = schedule.since.time_since_epoch().count();
  UserState(context, kScheduleSection).write(name, json);
}

void remove(Context& context, const std::string& name) {
  remove_record(UserState(context, kScheduleSection).find(), name);
}

}  // namespace

std::optional<Schedule> read_schedule(Context& context) {
  return read_from(context, kScheduleFile);
}

void write_schedule(Context& context, const Schedule& schedule) {
  write_to(context, kScheduleFile, schedule);
}

void forget_schedule(Context& context) { remove(context, kScheduleFile); }

std::optional<Schedule> read_retired(Context& context, const std::string& place) {
  return read_from(context, retired_file(place));
}

void retire(Context& context, const Schedule& schedule) {
  write_to(context, retired_file(schedule.place()), schedule);
}

void forget_retired(Context& context, const std::string& place) {
  remove(context, retired_file(place));
}

std::optional<Night> read_last_night(Context& context) {
  const auto json =
      read_record(UserState(context, kScheduleSection).find(), kNightFile, kNightFormat);
  if (!json) return std::nullopt;
  return Night{time_from_ns(json->signed_number("start_ns")),
               static_cast<int>(json->number("exit_code")),
               static_cast<unsigned>(json->number("rounds")), json->text("messages")};
}

void write_last_night(Context& context, const Night& night) {
  nlohmann::ordered_json json = new_stored_json(kNightFormat);
  json["start_ns"] = night.start.time_since_epoch().count();
  json["exit_code"] = night.exit_code;
  json["rounds"] = night.rounds;
  json["messages"] = escape_name(night.messages);
  UserState(context, kScheduleSection).write(kNightFile, json);
}

}  // namespace stage
