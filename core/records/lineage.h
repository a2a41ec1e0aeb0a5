#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/stored_json.h"
#include "core/tiers/context.h"

// What a checkpoint was trained from. A job's commands leave notes among the user's own records,
// and a later promote puts them into the manifest. Only the facts below are stored, and never the
// environment.
namespace stage {

// Something that a job pulled.
struct JobInput {
  std::string path;    // What `pull` printed.
  std::string source;  // Where it was pulled from.
  std::string name;    // What the user typed, such as a tag.
  Digest id;           // Unset if the source was used where it lay.

  static JobInput decode(const StoredJson& json);
  nlohmann::ordered_json encode() const;
};

// Where some content was first made. A copy of an item has the lineage of that item.
struct Lineage {
  std::string source;
  std::string user;
  std::string job;
  std::vector<JobInput> inputs;
  std::string commit;
  std::string commit_folder;  // The folder whose git repository was at `commit`.

  // The fields are stored directly in the enclosing header `json`. Nothing if it has none.
  static std::optional<Lineage> decode(const StoredJson& json);
  void encode(nlohmann::ordered_json& json) const;
};

// These note that the caller's job has pulled `input`, or is about to train the resolved `run`,
// which it `resumes` if there is a checkpoint. They do nothing outside a job, and a failure is only
// a warning.
void note_job_input(Context& context, const JobInput& input);
void note_job_of_run(Context& context, const std::string& run, bool resumes);

// The lineage of `source`, a checkpoint of `run`, if the notes tell which job was training the run
// at the time `saved`. The inputs include those of the jobs that it resumed from.
std::optional<Lineage> noted_lineage(Context& context, const std::string& source,
                                     const std::string& run, Time saved);

// The lineage of something that the caller has made, in the present job if there is one.
Lineage own_lineage(Context& context, const std::string& source);

// Deletes the notes of jobs whose checkpoints have long been promoted, rescued or purged.
void forget_old_jobs(Context& context);

}  // namespace stage
