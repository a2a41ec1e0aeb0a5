#include "core/records/lineage.h"

#include <algorithm>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "core/records/record_store.h"
#include "core/records/rename_log.h"
#include "io/base/path.h"
#include "io/base/time_bound.h"
#include "io/process/child.h"
#include "policies/training_job.h"

namespace stage {
namespace {

constexpr std::size_t kMaxInputs = 256;
constexpr std::chrono::days kNotesKeptFor{90};
constexpr std::chrono::days kUsualLongestJob{7};
constexpr std::chrono::seconds kGitTimeLimit{10};

// One fact about a job: an input, or else that it trains a run. The file of a note is named by the
// hashes of its job and its input, or of its run and its job.
struct JobNote {
  static constexpr const char* kFormat = "job-note";
  TrainingJob job;
  std::string commit;
  std::string commit_folder;
  std::optional<JobInput> input;

  static JobNote decode(const StoredRecord& stored) {
    const StoredJson& json = stored.json;
    return {
        TrainingJob{json.text("job"), time_from_ns(json.signed_number("time_ns")),
                    time_from_ns(json.signed_number("until_ns")), json.flag("resumes")},
        json.text("commit"), json.text("commit_folder"),
        json.has("input") ? std::optional(JobInput::decode(json.object("input"))) : std::nullopt};
  }

  void encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
    json["job"] = escape_name(job.id);
    json["time_ns"] = job.since.time_since_epoch().count();
    json["until_ns"] = job.until.time_since_epoch().count();
    if (job.resumes) json["resumes"] = true;
    json["commit"] = commit;
    json["commit_folder"] = escape_name(commit_folder);
    if (input) json["input"] = input->encode();
  }
};

RecordStore<JobNote> job_notes(Context& context) { return {context, "job-notes"}; }

// Returns the commit that is checked out at `folder`, or the empty string.
std::string commit_at(Context& context, const std::string& folder) {
  if (!folder.starts_with('/')) return {};
  // Starting git costs more than looking for its folder.
  for (std::string top = folder; !context.disk.status_of(join(top, ".git")); top = parent_of(top)) {
    if (top == "/") return {};
  }
  const ChildResult git =
      run_child(context.scheduler, {"git", "-C", folder, "rev-parse", "--verify", "HEAD"},
                context.caller.environment, kGitTimeLimit);
  return git.succeeded() && has_only(trim(git.out), kHexDigits) ? std::string(trim(git.out)) : "";
}

// The job's folder is the working folder, or else the one from which the job was submitted.
JobNote new_job_note(Context& context) {
  const Caller& caller = context.caller;
  JobNote note{
      TrainingJob{caller.job().value_or(""), caller.now(), caller.now() + kUsualLongestJob}};
  const auto end = whole_number<std::int64_t>(caller.variable("SLURM_JOB_END_TIME"));
  if (end > 0 && end < kFurthestSeconds) note.job.until = Time(std::chrono::seconds(*end));
  for (const std::string& folder : {caller.working_folder, caller.variable("SLURM_SUBMIT_DIR"),
                                    caller.variable("PBS_O_WORKDIR")}) {
    context.best_effort([&] { note.commit = commit_at(context, folder); });
    if (note.commit.empty()) continue;
    note.commit_folder = folder;
    break;
  }
  return note;
}

// A note is written once, so every task of a job may call this.
void add_job_note(Context& context, const std::string& first_key, const std::string& second_key,
                  const std::optional<JobInput>& input, bool resumes) {
  context.update_records("note what this job uses", [&] {
    const RecordStore<JobNote> notes = job_notes(context);
    const std::string name = short_hash(first_key) + "-" + short_hash(second_key) + ".json";
    if (const auto folder = notes.folder(); folder && folder->status_of(name)) return;
    JobNote note = new_job_note(context);
    note.input = input;
    note.job.resumes = resumes;
    notes.add(name, note);
  });
}

std::vector<JobNote> notes_about(Context& context, const std::string& key) {
  std::vector<JobNote> notes;
  if (!key.empty())
    context.best_effort(
        [&] { notes = job_notes(context).all(context.warn_of_errors(), short_hash(key)); });
  return notes;
}

// `notes` are those of a run, by any job.
Lineage lineage_in_job(Context& context, const std::string& source, const std::string& job,
                       std::vector<JobNote> notes) {
  std::ranges::move(notes_about(context, job), std::back_inserter(notes));
  std::erase_if(notes, [&](const JobNote& note) { return note.job.id != job; });
  std::ranges::sort(notes, {}, [](const JobNote& note) { return note.job.since; });
  Lineage lineage{source, user_name(context.caller.user.id), job};
  for (const JobNote& note : notes) {
    if (note.input && lineage.inputs.size() < kMaxInputs) lineage.inputs.push_back(*note.input);
    // The code may be edited while the job runs, so the first look at it counts.
    if (!lineage.commit.empty()) continue;
    lineage.commit = note.commit;
    lineage.commit_folder = note.commit_folder;
  }
  return lineage;
}

}  // namespace

JobInput JobInput::decode(const StoredJson& json) {
  return {json.text("path"), json.text("source"), json.text("name"),
          json.has("id") ? json.digest("id") : Digest()};
}

nlohmann::ordered_json JobInput::encode() const {
  nlohmann::ordered_json json{
      {"path", escape_name(path)}, {"source", escape_name(source)}, {"name", escape_name(name)}};
  if (id != Digest()) json["id"] = id.hex();
  return json;
}

std::optional<Lineage> Lineage::decode(const StoredJson& json) {
  if (!json.has("origin")) return std::nullopt;
  const StoredJson origin = json.object("origin");
  Lineage lineage{.source = origin.text("source"),
                  .user = origin.text("user"),
                  .job = origin.text_or_empty("job"),
                  .commit = origin.text_or_empty("commit"),
                  .commit_folder = origin.text_or_empty("commit_folder")};
  for (const StoredJson& input : json.objects("inputs")) {
    if (lineage.inputs.size() < kMaxInputs) lineage.inputs.push_back(JobInput::decode(input));
  }
  return lineage;
}

void Lineage::encode(nlohmann::ordered_json& json) const {
  nlohmann::ordered_json origin{{"source", escape_name(source)}, {"user", escape_name(user)}};
  if (!job.empty()) origin["job"] = escape_name(job);
  if (!commit.empty()) {
    origin["commit"] = escape_name(commit);
    origin["commit_folder"] = escape_name(commit_folder);
  }
  json["origin"] = std::move(origin);
  for (const JobInput& input : inputs) json["inputs"].push_back(input.encode());
}

void note_job_input(Context& context, const JobInput& input) {
  if (const std::optional<std::string> job = context.caller.job())
    add_job_note(context, *job, input.path, input, false);
}

void note_job_of_run(Context& context, const std::string& run, bool resumes) {
  if (const std::optional<std::string> job = context.caller.job())
    add_job_note(context, run, *job, std::nullopt, resumes);
}

std::optional<Lineage> noted_lineage(Context& context, const std::string& source,
                                     const std::string& run, Time saved) {
  std::vector<JobNote> notes;
  for (const std::string& path : RenameLog::read(context).paths_until_now(run))
    std::ranges::move(notes_about(context, path), std::back_inserter(notes));
  std::vector<TrainingJob> jobs;
  jobs.reserve(notes.size());
  for (const JobNote& note : notes) jobs.push_back(note.job);
  const std::optional<std::string> job = job_at(jobs, saved, context.caller.job().value_or(""));
  if (!job) return std::nullopt;
  Lineage lineage = lineage_in_job(context, source, *job, std::move(notes));
  // A job that resumes seldom pulls the base model again.
  lineage.inputs.clear();
  for (const std::string& earlier : jobs_leading_to(jobs, *job)) {
    for (JobInput& input : lineage_in_job(context, source, earlier, {}).inputs) {
      const auto is_same = [&](const JobInput& one) {
        return one.path == input.path && one.id == input.id;
      };
      if (lineage.inputs.size() < kMaxInputs && std::ranges::none_of(lineage.inputs, is_same))
        lineage.inputs.push_back(std::move(input));
    }
  }
  return lineage;
}

Lineage own_lineage(Context& context, const std::string& source) {
  Lineage lineage = lineage_in_job(context, source, context.caller.job().value_or(""), {});
  if (!lineage.commit.empty()) return lineage;
  const JobNote now = new_job_note(context);
  lineage.commit = now.commit;
  lineage.commit_folder = now.commit_folder;
  return lineage;
}

void forget_old_jobs(Context& context) {
  remove_old_records(job_notes(context).folder(), context.caller.now() - kNotesKeptFor);
}

}  // namespace stage
