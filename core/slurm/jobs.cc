#include "core/slurm/jobs.h"

#include <algorithm>
#include <string_view>

#include "core/base/text.h"
#include "core/settings/expansion.h"
#include "core/slurm/job_output.h"
#include "core/tiers/context.h"

namespace stage {
namespace {

constexpr std::size_t kJobMaxBytes = 300;
constexpr std::uint64_t kSlurmIdMax = 0xfffffffd;  // The two above it mean "none" and "all".

bool has(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

bool is_number(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, is_digit);
}

bool is_slurm_id(const std::string& id) {
  return is_number(id) && id[0] != '0' && id.size() <= 10 && std::stoull(id) <= kSlurmIdMax;
}

// To Slurm, "all" stands for every cluster. Old versions do not tell a job the name at all.
bool is_cluster(const std::string& name) {
  return name.empty() || (is_word(name, "_-.") && lower_case(name) != "all");
}

// "17", "17[3]" for a task of an array, or "17[]".
bool is_pbs_number(std::string_view text) {
  const std::size_t open = text.find('[');
  if (open == text.npos) return is_number(text);
  const std::string_view index = text.substr(open + 1);
  return is_number(text.substr(0, open)) && index.ends_with(']') &&
         (index.size() == 1 || is_number(index.substr(0, index.size() - 1)));
}

// "17.pbs01" for "17.pbs01.example.org": PBS gives a server's name now in full, now short.
std::string short_pbs_id(std::string_view id) {
  return lower_case(id.substr(0, id.find('.', id.find('.') + 1)));
}

// These would filter a job out of the answer, or send the question to another cluster.
Environment without_preferences(Environment environment) {
  std::erase_if(environment, [](const auto& variable) {
    const std::string& name = variable.first;
    return name.starts_with("SQUEUE_") || name.starts_with("SCONTROL_") || name == "SLURM_CLUSTERS";
  });
  environment["LC_ALL"] = "C";
  return environment;
}

}  // namespace

Jobs::Jobs(Context& context, std::chrono::milliseconds patience)
    : context_(context), patience_(patience), turn_(context.scheduler, 1) {}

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
  const std::vector<std::string> way = way_to(cluster);
  const ChildResult& result =
      run({"squeue", "--noheader", "--all", "--states=all", "--format=%T", "--jobs=" + id}, way);
  if (result.succeeded()) {
    if (const std::optional<JobState> state = state_in_squeue(result.out)) return *state;
  } else if (!result.failure.empty() || !has(result.err, "Invalid job id specified")) {
    return JobState::kUnknown;
  }
  if (is_visible) return JobState::kOver;
  // With PrivateData=jobs, another user's live job gets the same answer as a forgotten one.
  const std::optional<std::string> hidden = slurm_setting(way, "PrivateData");
  return hidden && !has(*hidden, "jobs") ? JobState::kOver : JobState::kUnknown;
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

// --clusters needs Slurm's database, even for the local cluster, so it is not used for that.
std::vector<std::string> Jobs::way_to(const std::string& cluster) {
  if (cluster.empty()) return {};
  std::optional<std::string> local =
      find_variable(context_.caller.environment, "SLURM_CLUSTER_NAME");
  if (!local) local = slurm_setting({}, "ClusterName");
  if (local && lower_case(*local) == lower_case(cluster)) return {};
  return {"--clusters=" + cluster};
}

std::optional<std::string> Jobs::slurm_setting(const std::vector<std::string>& way,
                                               const std::string& key) {
  const ChildResult& result = run({"scontrol", "show", "config"}, way);
  return result.succeeded() ? value_in(result.out, key) : std::nullopt;
}

const ChildResult& Jobs::run(std::vector<std::string> words, const std::vector<std::string>& more) {
  words.insert(words.begin() + 1, more.begin(), more.end());
  const Semaphore::Permit permit(turn_);
  if (const auto known = results_.find(words); known != results_.end()) return known->second;
  if (has_hung_) return results_[words] = {.failure = "was not asked"};

  const Instant start = Scheduler::now();
  ChildResult result = run_child(context_.scheduler, words,
                                 without_preferences(context_.caller.environment), patience_);
  // With its controller down, squeue retries for a long while and may then fail by itself.
  has_hung_ = result.timed_out || (has(result.err, "Unable to contact slurm controller") &&
                                   Scheduler::now() - start > patience_ / 2);
  if (has_hung_) {
    context_.reporter.warn("cannot tell which jobs are over: " + words[0] + " " +
                           result.describe_failure());
  } else if (!result.succeeded()) {
    context_.reporter.detail(join_list(words, " ") + " " + result.describe_failure());
  }
  return results_[words] = std::move(result);
}

}  // namespace stage
