#include "core/items/remote_rescues.h"

#include <algorithm>
#include <functional>

#include "core/base/escape.h"
#include "core/items/version_name.h"
#include "io/base/path.h"

namespace stage {
namespace {

RecordStore<RemoteRescue> rescue_records(Context& context) { return {context, "remote-rescues"}; }

std::string prefix_of_rescues(const std::string& name) {
  return short_hash(name_without_version(name)) + "-";
}

std::string name_of_rescue(const std::string& source) {
  return prefix_of_rescues(name_of(source)) + record_name_for(source);
}

}  // namespace

RemoteRescue RemoteRescue::decode(const StoredRecord& stored) {
  const StoredJson& json = stored.json;
  return {json.resolved_path("source"), json.text("location"), json.number("files_state"),
          time_from_ns(json.signed_number("time_ns"))};
}

void RemoteRescue::encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
  json["source"] = escape_name(source);
  json["location"] = escape_name(location);
  json["files_state"] = files_state;
  json["time_ns"] = time.time_since_epoch().count();
}

void remember_remote_rescue(Context& context, const RemoteRescue& rescue) {
  context.update_records("remember the rescue of " + rescue.source, [&] {
    rescue_records(context).put(name_of_rescue(rescue.source), rescue);
  });
}

std::optional<RemoteRescue> remote_rescue_of(Context& context, const std::string& source) {
  std::optional<RemoteRescue> rescue;
  context.best_effort([&] { rescue = rescue_records(context).find(name_of_rescue(source)); });
  return rescue;
}

std::vector<std::string> remote_rescues_named(Context& context, const std::string& name) {
  std::vector<RemoteRescue> all;
  context.best_effort(
      [&] { all = rescue_records(context).all(context.log_errors(), prefix_of_rescues(name)); });
  std::ranges::sort(all, std::greater(), &RemoteRescue::time);
  std::vector<std::string> locations;
  for (const RemoteRescue& one : all) {
    if (name == name_without_version(name) || name == name_of(one.source))
      locations.push_back(one.location);
  }
  return locations;
}

}  // namespace stage
