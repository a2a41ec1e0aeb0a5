#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/records/record_store.h"

namespace stage {

// Records which item a batch job, or one of its steps, was given.
struct JobRecord {
  static constexpr const char* kFormat = "job";

  std::string job;
  std::string item;
  Time time;
  // How often the job had been restarted by then. Records from the first release lack this.
  std::optional<std::uint64_t> restarts;

  static JobRecord decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
};

// The user's job records in the tier of `path`. Their key is a `request`, which is any text that
// tells one job's or step's request from all others.
class JobRecords {
 public:
  JobRecords(Context& context, const std::string& path)
      : context_(context), store_(context, TierState(context, path), StateSection::kJobs) {}

  // Returns nothing also if the record is too old or cannot be read.
  std::optional<JobRecord> find(const std::string& request) const;
  // Returns false, and changes nothing, if the request has a record already.
  bool add(const std::string& request, const JobRecord& record) const;
  void put(const std::string& request, const JobRecord& record) const;

  void forget_old() const;

 private:
  Context& context_;
  RecordStore<JobRecord> store_;
};

}  // namespace stage
