#include "core/slurm/jobs.h"

#include <algorithm>
#include <string_view>

#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "core/slurm/job_output.h"
#include "core/slurm/launch.h"
#include "core/slurm/slurm.h"
#include "core/tiers/context.h"

namespace stage {
namespace {

constexpr std::size_t kJobMaxBytes = 300;
constexpr std::size_t kJobsAskedSingly = 2;        // Beyond these, the whole queue is listed once.
constexpr std::uint64_t kSlurmIdMax = 0xfffffffd;  // The two higher values mean "none" and "all".

bool has(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

bool is_number(std::string_view text) { return has_only(text, kDecimalDigits); }

bool is_slurm_id(const std::string& id) {
  return !id.starts_with('0') && whole_number(id).value_or(kSlurmIdMax + 1) <= kSlurmIdMax;
}

// To Slurm, "all" stands for every cluster. The name is empty under old versions of Slurm.
bool is_cluster(const std::string& name) {
  return name.empty() || (is_word(name, "_-.") && lower_case(name) != "all");
}

// Returns what squeue has listed, or nothing if it failed.
std::optional<std::string> squeue_output(const ChildResult& result) {
  if (result.succeeded()) return result.out;
  const bool has_none = result.failure.empty() && has(result.err, "Invalid job id specified");
  return has_none ? std::optional<std::string>("") : std::nullopt;
}

// Whether `text` is like "17", like "17[3]" for a task of an array, or like "17[]" for an array.
bool is_pbs_number(std::string_view text) {
  const std::size_t open = text.find('[');
  if (open == text.npos) return is_number(text);
  const std::string_view index = text.substr(open + 1);
  return is_number(text.substr(0, open)) && index.ends_with(']') &&
         (index.size() == 1 || is_number(index.substr(0, index.size() - 1)));
}

// Turns "17.pbs01.example.org" into "17.pbs01". PBS prints a server's name in either form.
std::string short_pbs_id(std::string_view id) {
  return lower_case(id.substr(0, id.find('.', id.find('.') + 1)));
}

}  // namespace

Jobs::Jobs(Context& context, std::chrono::milliseconds time_limit)
    : context_(context), time_limit_(time_limit), one_at_a_time_(context.scheduler, 1) {}

JobState Jobs::state_of(const std::string& job, std::optional<std::uint32_t> owner) {
  if (job.size() > kJobMaxBytes) return JobState::kUnknown;
  const std::size_t colon = job.find(':');
  const std::string rest = job.substr(colon + 1);
  if (job.starts_with("pbs:")) return ask_pbs(rest);
  if (!job.starts_with("slurm:") || !has(rest, ":")) return JobState::kUnknown;
  const std::uint32_t user = context_.caller.user.id;
  return ask_slurm(rest.substr(0, rest.find(':')), rest.substr(rest.find(':') + 1),
                   user == 0 || user == owner.value_or(user));
}

JobState Jobs::ask_slurm(const std::string& cluster, const std::string& id, bool is_visible) {
  if (!is_cluster(cluster) || !is_slurm_id(id)) return JobState::kUnknown;
  const std::vector<std::string> options = options_for(cluster);
  slurm_ids_.insert(id);
  const std::optional<std::string> listed =
      slurm_ids_.size() > kJobsAskedSingly ? states_in_queue(options, id) : std::nullopt;
  const std::optional<std::string> states = listed ? listed : states_of_job(options, id);
  if (!states) return JobState::kUnknown;
  if (const std::optional<JobState> state = state_in_squeue(*states)) return *state;
  if (is_visible) return JobState::kOver;
  // With PrivateData=jobs, another user's live job gets the same answer as a forgotten one.
  const std::optional<std::string> hidden = slurm_setting(options, "PrivateData");
  return hidden && !has(*hidden, "jobs") ? JobState::kOver : JobState::kUnknown;
}

std::optional<std::string> Jobs::states_of_job(const std::vector<std::string>& options,
                                               const std::string& id) {
  return squeue_output(run(
      {"squeue", "--noheader", "--all", "--states=all", "--format=%T", "--jobs=" + id}, options));
}

std::optional<std::string> Jobs::states_in_queue(const std::vector<std::string>& options,
                                                 const std::string& id) {
  const std::optional<std::string> queue = squeue_output(
      run({"squeue", "--noheader", "--all", "--states=all", "--format=%A %F %T"}, options));
  return queue ? states_of_job_in(*queue, id) : std::nullopt;
}

// qstat would connect to whatever server an id names. So the default server is asked for the number
// alone, and its answer counts only if it is about the same id.
JobState Jobs::ask_pbs(const std::string& id) {
  const std::string number = id.substr(0, id.find('.'));
  if (!is_pbs_number(number) || !is_word(id, "[]._-")) return JobState::kUnknown;
  const ChildResult& result = run({"qstat", "-f", number});
  const auto names_the_job = [&](std::string_view text) {
    return std::ranges::any_of(split(text, " \n"), [&](const std::string& word) {
      return id == number ? word.substr(0, word.find('.')) == id
                          : short_pbs_id(word) == short_pbs_id(id);
    });
  };
  if (!result.succeeded()) {
    const bool is_gone = has(result.err, "Unknown Job Id") || has(result.err, "Job has finished");
    return result.failure.empty() && is_gone && names_the_job(result.err) ? JobState::kOver
                                                                          : JobState::kUnknown;
  }
  const std::string state = value_in(result.out, "job_state").value_or("");
  if (state.size() != 1 || !names_the_job(result.out.substr(0, result.out.find('\n')))) {
    return JobState::kUnknown;
  }
  if (has("BEHQRSTUW", state)) return JobState::kAlive;
  return has("CFX", state) ? JobState::kOver : JobState::kUnknown;
}

// --clusters needs Slurm's database, so it is used only for other clusters.
std::vector<std::string> Jobs::options_for(const std::string& cluster) {
  if (cluster.empty()) return {};
  std::string local = SlurmJob::of(context_.caller).cluster;
  if (local.empty()) local = slurm_setting({}, "ClusterName").value_or("");
  if (lower_case(local) == lower_case(cluster)) return {};
  return {"--clusters=" + cluster};
}

std::optional<std::string> Jobs::slurm_setting(const std::vector<std::string>& options,
                                               const std::string& key) {
  const ChildResult& result = run({"scontrol", "show", "config"}, options);
  return result.succeeded() ? value_in(result.out, key) : std::nullopt;
}

const ChildResult& Jobs::run(std::vector<std::string> words,
                             const std::vector<std::string>& options) {
  words.insert(words.begin() + 1, options.begin(), options.end());
  const Semaphore::Permit permit(one_at_a_time_);
  if (const auto known = results_.find(words); known != results_.end()) return known->second;
  if (has_hung_) return results_[words] = {.failure = "was not asked"};

  const Instant start = Scheduler::now();
  ChildResult result = SlurmClient(context_, time_limit_).run(words);
  // With its controller down, squeue retries for a long while and may then fail by itself.
  has_hung_ = result.timed_out || (has(result.err, "Unable to contact slurm controller") &&
                                   Scheduler::now() - start > time_limit_ / 2);
  if (has_hung_) {
    context_.reporter.warn("cannot tell which jobs have ended, so they count as running: " +
                           words[0] + " " + result.describe_failure());
  } else if (!result.succeeded()) {
    context_.reporter.detail(join_list(words, " ") + " " + result.describe_failure());
  }
  return results_[words] = std::move(result);
}

}  // namespace stage
