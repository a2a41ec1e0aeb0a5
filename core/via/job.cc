#include "core/via/job.h"

#include <fmt/core.h>
#include <algorithm>
#include <chrono>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/records/plan.h"
#include "core/remotes/ssh.h"
#include "core/settings/expansion.h"
#include "core/slurm/jobs.h"
#include "core/slurm/slurm.h"
#include "core/via/job_files.h"
#include "core/via/remote_command.h"
#include "core/via/variables.h"
#include "io/engine/engine.h"

namespace stage {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr seconds kSlurmPatience{120};
constexpr milliseconds kFirstLookAfter{50};
constexpr milliseconds kLongestPause{1000};
constexpr seconds kFirstQuestionAfter{2};
constexpr seconds kLongestQuestionPause{30};  // Sites ask that the controller be left in peace.
constexpr std::chrono::minutes kSilencePatience{60};

// "17", or "17_3" for a task of an array. `sbatch --parsable` may add ";CLUSTER".
std::string job_id(const std::string& text) {
  std::string id(trim(std::string_view(text).substr(0, text.find(';'))));
  if (id.empty() || !is_digit(id.front()) || !is_digit(id.back()) ||
      id.find_first_not_of("0123456789_") != std::string::npos || std::ranges::count(id, '_') > 1) {
    throw Error(Failure::kUsage, "--after cannot be " + quote(text),
                "give a job's id, such as $SLURM_JOB_ID");
  }
  return id;
}

// Slurm fills in what follows a '%' in a file's name, unless the name has a backslash.
std::string literal_file_name(const std::string& path) {
  return path.find('\\') != std::string::npos ? replace_all(path, "\\", "\\\\")
                                              : replace_all(path, "%", "%%");
}

std::string command_of(Context& context, const JobRequest& request) {
  RemoteCommand remote_command = RemoteCommand::of(context.caller, request.words);
  const Environment variables = variables_of_tiers(context);
  if (const auto project = variables.find(kProjectVariable); project != variables.end()) {
    remote_command.variables.insert(*project);  // The job inherits the rest.
  }
  return shell_line({context.caller.program, kRemoteCommandFlag, remote_command.encode()});
}

// Slurm would take a job that is too large for its partition, and keep it pending for good.
void check_can_start(Context& context, const JobRequest& request) {
  std::vector<std::string> words =
      sbatch_options(context, {request.command, {}, {}, request.nodes});
  words.insert(words.begin(), {"sbatch", "--test-only", "--wrap=true"});
  const ChildResult test =
      run_child(context.scheduler, words, environment_for_slurm(context), kSlurmPatience);
  if (!test.failure.empty() || test.succeeded()) return;
  throw Error(Failure::kUsage,
              fmt::format("Slurm would not start a job of {} nodes: sbatch {}", request.nodes,
                          test.describe_failure()),
              "set slurm.partition to one that grants as many, or ask for fewer");
}

std::string submit(Context& context, const JobRequest& request, const JobFiles& files,
                   const std::vector<std::string>& more_options) {
  std::vector<std::string> words = sbatch_options(context, request);
  words.insert(words.begin(), {"sbatch", "--parsable", "--chdir=/", "--open-mode=append"});
  words.insert(words.end(), more_options.begin(), more_options.end());
  try {
    if (request.nodes > 1) check_can_start(context, request);
    return submitted_id(
        run_child(context.scheduler, words, environment_for_slurm(context), kSlurmPatience));
  } catch (const Error&) {
    files.remove();
    throw;
  }
}

// Returns the exit code once the job has written it, or nothing if it ended without.
std::optional<int> follow(Context& context, const std::string& id, JobFiles& files, Output& out,
                          Output& err) {
  Duration question_pause = kFirstQuestionAfter;
  Instant next_question = Scheduler::now() + question_pause;
  Instant last_answer = Scheduler::now();
  bool is_over = false;
  for (milliseconds pause = kFirstLookAfter;; pause = std::min(pause * 9 / 8, kLongestPause)) {
    const std::optional<int> code = files.exit_code();  // Asked first, so that nothing is missed.
    files.pass_on(out, err);
    if (code || is_over) return code;
    if (Scheduler::now() >= next_question) {
      const JobState state = Jobs(context).state_of("slurm::" + id);
      is_over = state == JobState::kOver;
      if (state != JobState::kUnknown) last_answer = Scheduler::now();
      question_pause = std::min<Duration>(question_pause * 3 / 2, kLongestQuestionPause);
      next_question = Scheduler::now() + question_pause;
    }
    if (Scheduler::now() - last_answer > kSilencePatience) {
      throw Error(Failure::kIo, "Slurm has not told of job " + id + " for an hour",
                  "it may still run: see squeue, and " + files.err_path());
    }
    context.scheduler.sleep_for(pause);
  }
}

// The command's own scheduler starts nothing once it has been asked to stop.
std::string cancel(Context& context, const std::string& id) {
  const std::unique_ptr<Engine> engine = open_thread_engine();
  Scheduler scheduler(*engine);
  const ChildResult result =
      run_child(scheduler, {"scancel", id}, environment_for_slurm(context), seconds(20));
  return result.succeeded() ? "job " + id + " is cancelled"
                            : "job " + id + " goes on, as scancel " + result.describe_failure();
}

}  // namespace

std::vector<std::string> sbatch_options(const Context& context, const JobRequest& request) {
  // By default, a job inherits the login node's limit on CPU time.
  std::vector<std::string> options{
      "--job-name=stage-" + request.command, fmt::format("--nodes={}", request.nodes),
      fmt::format("--ntasks={}", request.nodes), "--export=ALL", "--propagate=NONE"};
  std::ranges::move(job_options(context), std::back_inserter(options));
  if (request.nodes > 1) options.emplace_back("--no-kill");  // Or a lost node ends the job.
  std::string dependency;
  for (const std::string& text : request.after) dependency += ":" + job_id(text);
  if (!dependency.empty()) options.push_back("--dependency=afterany" + dependency);
  return options;
}

SubmittedJob submit_job(Context& context, const JobRequest& request) {
  const std::string command = command_of(context, request);
  const JobFiles files(context, request.command, JobFiles::kLogOnly);
  return {submit(context, request, files,
                 {"--output=" + literal_file_name(files.err_path()), "--wrap=exec " + command}),
          files.err_path()};
}

int run_as_job(Context& context, const JobRequest& request, Output& out, Output& err) {
  for (const std::string& text : request.after) {
    if (job_id(text) != context.caller.variable("SLURM_JOB_ID")) continue;
    throw Error(Failure::kUsage, "job " + text + " cannot wait for what runs after its own end",
                "leave out --wait");
  }
  const std::string command = command_of(context, request);
  JobFiles files(context, request.command, JobFiles::kAll);
  // Slurm signals every process of the job. The shell stays, to tell how the command ended.
  const std::string script =
      fmt::format("trap : HUP INT TERM USR1; {}; code=$?; echo $code >{}; exit $code", command,
                  shell_quote(files.code_path()));
  const std::string id =
      submit(context, request, files,
             {"--no-requeue", "--output=" + literal_file_name(files.out_path()),
              "--error=" + literal_file_name(files.err_path()), "--wrap=" + script});
  context.reporter.note("waiting for job " + id);
  std::optional<int> code;
  try {
    code = follow(context, id, files, out, err);
  } catch (const Error& error) {
    if (error.failure() != Failure::kStopped) throw;
    throw Error(Failure::kStopped, error.what() + ("; " + cancel(context, id)), error.remedy());
  }
  files.remove();
  if (code) return *code;
  throw Error(Failure::kStopped, "stopped early: job " + id + " ended before the command did",
              "see why with `sacct -j " + id + "`; run the same command again to resume");
}

}  // namespace stage
