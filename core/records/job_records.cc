#include "core/records/job_records.h"

#include "core/base/escape.h"

namespace stage {
namespace {

// Clusters reuse job numbers, so a record counts only for as long as a job can run.
constexpr std::chrono::days kLongestJob{30};

}  // namespace

JobRecord JobRecord::decode(const StoredRecord& stored) {
  const StoredJson& json = stored.json;
  return {json.text_or_empty("job"), json.text("item"), time_from_ns(json.signed_number("time_ns")),
          json.has("restarts") ? std::optional(json.number("restarts")) : std::nullopt};
}

void JobRecord::encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
  json["job"] = escape_name(job);
  json["item"] = escape_name(item);
  json["time_ns"] = time.time_since_epoch().count();
  json["restarts"] = restarts.value_or(0);
}

std::optional<JobRecord> JobRecords::find(const std::string& request) const {
  std::optional<JobRecord> record;
  context_.best_effort([&] { record = store_.find(short_hash(request) + ".json"); });
  return record && record->time >= context_.caller.now() - kLongestJob ? record : std::nullopt;
}

bool JobRecords::add(const std::string& request, const JobRecord& record) const {
  return store_.add(short_hash(request) + ".json", record);
}

void JobRecords::put(const std::string& request, const JobRecord& record) const {
  store_.put(short_hash(request) + ".json", record);
}

void JobRecords::forget_old() const {
  remove_old_records(store_.folder(), context_.caller.now() - kLongestJob);
}

}  // namespace stage
