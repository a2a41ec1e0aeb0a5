#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/records/record_store.h"

namespace stage {

// The version that a job, or one of its steps, was given.
struct JobRecord {
  static constexpr const char* kFormat = "job";

  std::string job;
  std::string item;
  Time time;
  std::optional<std::uint64_t> restarts;  // Of the job by then. The first release wrote none.

  static JobRecord decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
};

// The user's job records in the tier of `path`. A `request` is any text that tells one job's or
// step's request from all others.
class JobRecords {
 public:
  JobRecords(Context& context, const std::string& path)
      : context_(context), store_(context, State(context, path), Section::kJobs) {}

  // Nothing for one that is too old or cannot be read.
  std::optional<JobRecord> find(const std::string& request) const;
  // Returns false if there is one already.
  bool add(const std::string& request, const JobRecord& record) const;
  void put(const std::string& request, const JobRecord& record) const;

  void forget_old() const;

 private:
  Context& context_;
  RecordStore<JobRecord> store_;
};

}  // namespace stage
