#include "core/via/job.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "core/records/plan.h"
#include "core/records/record_file.h"
#include "core/remotes/ssh.h"
#include "core/settings/expansion.h"
#include "core/slurm/jobs.h"
#include "core/slurm/launch.h"
#include "core/slurm/slurm.h"
#include "core/via/remote_command.h"
#include "core/via/variables.h"
#include "io/base/path.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// A waiting command reads the job's files often. It asks Slurm seldom, as sites demand.
constexpr milliseconds kFirstReadPause{50};
constexpr milliseconds kLongestReadPause{1000};
constexpr seconds kFirstQueryPause{2};
constexpr seconds kLongestQueryPause{30};
constexpr std::chrono::minutes kLongestUnknownState{60};
constexpr seconds kCancelTimeLimit{20};  // The user has asked for a stop, and is waiting.

constexpr const char* kOutSuffix = ".out";
constexpr const char* kLogSuffix = ".log";
constexpr const char* kCodeSuffix = ".code";
constexpr std::chrono::days kJobFilesKeptFor{30};
constexpr std::size_t kJobFileBlockBytes = 64 << 10;

// Returns "17", or "17_3" for a task of an array, without the ";CLUSTER" that `sbatch --parsable`
// may add. Throws Failure::kUsage for any other text.
std::string parse_job_id(const std::string& text) {
  std::string id(trim(std::string_view(text).substr(0, text.find(';'))));
  if (!has_only(id, "0123456789_") || id.starts_with('_') || id.ends_with('_') ||
      std::ranges::count(id, '_') > 1) {
    throw Error(Failure::kUsage, "--after cannot be " + quote(text),
                "give a job's id, such as $SLURM_JOB_ID");
  }
  return id;
}

// The files that get the output, the messages and the exit code of a submitted command. They lie in
// the user's state folder, since the working folder may be a run, or the source of the copy.
class JobFiles {
 public:
  // Creates the files empty, because NFS would remember for a while that a file was absent. A job
  // that nobody waits for gets only the log.
  JobFiles(Context& context, const ViaRequest& request)
      : context_(context),
        folder_(UserState(context, "submitted").make()),
        stem_(date_of(context.caller.now()) + "-" + request.command + "-" + unique_suffix()) {
    context.update_records("clear the logs of old jobs", [&] { remove_old(); });
    folder_.create_file(stem_ + kLogSuffix, 0600).close();
    if (!request.waits) return;
    for (const char* suffix : {kOutSuffix, kCodeSuffix})
      folder_.create_file(stem_ + suffix, 0600).close();
  }

  std::string path(const char* suffix) const { return join(folder_.path(), stem_ + suffix); }

  // Slurm fills in what follows a '%' in a file's name, unless the name has a backslash.
  std::string path_for_sbatch(const char* suffix) const {
    const std::string plain = path(suffix);
    return plain.find('\\') != std::string::npos ? replace_all(plain, "\\", "\\\\")
                                                 : replace_all(plain, "%", "%%");
  }

  // Returns nothing until the job has written the code.
  std::optional<int> exit_code() const {
    const std::string text = read_block(kCodeSuffix, 0);
    return text.ends_with('\n') ? whole_number<int>(trim(text)) : std::nullopt;
  }

  // Writes what the file holds from `offset` on, and moves `offset` to its end.
  void copy_rest(const char* suffix, std::uint64_t& offset, Output& to) const {
    for (std::size_t size = kJobFileBlockBytes; size == kJobFileBlockBytes; offset += size) {
      const std::string block = read_block(suffix, offset);
      to.write(block);
      size = block.size();
    }
  }

  void remove() const {
    context_.update_records("remove the files of the job", [&] {
      for (const char* suffix : {kOutSuffix, kLogSuffix, kCodeSuffix})
        folder_.remove_file(stem_ + suffix);
    });
  }

 private:
  // Each call opens the file anew, because NFS checks its cache with the server only on an open.
  std::string read_block(const char* suffix, std::uint64_t offset) const {
    const std::optional<File> file = folder_.find_file(stem_ + suffix);
    std::string block(kJobFileBlockBytes, '\0');
    block.resize(file ? file->read(offset, std::as_writable_bytes(std::span(block))) : 0);
    return block;
  }

  void remove_old() const {
    const Time limit = context_.caller.now() - kJobFilesKeptFor;
    for (const std::string& name : folder_.names()) {
      if (name >= date_of(limit)) continue;
      const std::optional<FileStatus> status = folder_.status_of(name);
      if (status && time_from_ns(status->stamp.mtime_ns) < limit) folder_.remove_file(name);
    }
  }

  Context& context_;
  const Folder folder_;
  const std::string stem_;
};

// The line of sh that runs the command inside the job.
std::string command_line_of(Context& context, const ViaRequest& request) {
  RemoteCommand command = RemoteCommand::of(context.caller, request.words);
  // The job inherits the other variables.
  copy_variables(variables_of_tiers(context), std::array{kProjectVariable}, command.variables);
  return shell_line({context.caller.program, kRemoteCommandFlag, command.encode()});
}

// The options of sbatch that name the job and size it.
std::vector<std::string> resource_options(const Context& context, const ViaRequest& request) {
  // Without --propagate=NONE, a job inherits the login node's limit on CPU time.
  std::vector<std::string> options{
      "--job-name=stage-" + request.command, fmt::format("--nodes={}", request.nodes),
      fmt::format("--ntasks={}", request.nodes), "--export=ALL", "--propagate=NONE"};
  std::ranges::move(job_options(context), std::back_inserter(options));
  if (request.nodes > 1) options.emplace_back("--no-kill");  // A lost node must not end the job.
  return options;
}

// Submits the line of sh `command`, and returns the job's id. Removes `files` if that fails.
std::string submit(Context& context, const ViaRequest& request, const std::string& command,
                   const JobFiles& files, std::vector<std::string> options) {
  options.insert(options.end(), {"--chdir=/", "--open-mode=append"});
  if (request.waits) {
    // Slurm signals every process of the job. The shell must survive that, to write the exit code.
    options.insert(
        options.end(),
        {"--no-requeue", "--output=" + files.path_for_sbatch(kOutSuffix),
         "--error=" + files.path_for_sbatch(kLogSuffix),
         fmt::format("--wrap=trap : HUP INT TERM USR1; {}; code=$?; echo $code >{}; exit $code",
                     command, shell_quote(files.path(kCodeSuffix)))});
  } else {
    options.insert(options.end(),
                   {"--output=" + files.path_for_sbatch(kLogSuffix), "--wrap=exec " + command});
  }
  const SlurmClient slurm(context);
  try {
    // Slurm would accept a job that is too large for its partition, and keep it pending for good.
    if (const std::optional<std::string> reason =
            request.nodes > 1 ? slurm.why_cannot_start(resource_options(context, request))
                              : std::nullopt) {
      throw Error(
          Failure::kUsage, *reason,
          "ask for fewer nodes, or set slurm.partition to a partition that allows that many")
          .as_cause_of(fmt::format("Slurm would not start a job of {} nodes", request.nodes));
    }
    return slurm.submit(SlurmClient::submit_command(options));
  } catch (const Error&) {
    files.remove();
    throw;
  }
}

// Passes on the job's output. Returns the command's exit code once the job has written it, or
// nothing if the job ended without doing so.
std::optional<int> follow_job(Context& context, const std::string& id, const JobFiles& files,
                              Output& out, Output& err) {
  Duration query_pause = kFirstQueryPause;
  Instant next_query = Scheduler::now() + query_pause;
  Instant last_answer = Scheduler::now();
  bool is_over = false;
  std::uint64_t out_offset = 0;
  std::uint64_t log_offset = 0;
  for (milliseconds pause = kFirstReadPause;; pause = std::min(pause * 9 / 8, kLongestReadPause)) {
    const std::optional<int> code = files.exit_code();  // Read first, so that no output is missed.
    go_on_after([&] { files.copy_rest(kLogSuffix, log_offset, err); }, [](const Error&) {});
    files.copy_rest(kOutSuffix, out_offset, out);
    if (code || is_over) return code;
    if (Scheduler::now() >= next_query) {
      const JobState state = Jobs(context).state_of("slurm::" + id);
      is_over = state == JobState::kOver;
      if (state != JobState::kUnknown) last_answer = Scheduler::now();
      query_pause = std::min<Duration>(query_pause * 3 / 2, kLongestQueryPause);
      next_query = Scheduler::now() + query_pause;
    }
    if (Scheduler::now() - last_answer > kLongestUnknownState) {
      throw Error(Failure::kIo, "Slurm has not reported the state of job " + id + " for an hour",
                  "the job may still be running; check squeue and the job's log, " +
                      files.path(kLogSuffix));
    }
    context.scheduler.sleep_for(pause);
  }
}

// Returns the command's exit code. A request to stop cancels the job.
int wait_for_job(Context& context, const std::string& id, const JobFiles& files, Output& out,
                 Output& err) {
  context.reporter.note("waiting for job " + id);
  std::optional<int> code;
  try {
    code = follow_job(context, id, files, out, err);
  } catch (const Error& error) {
    if (error.failure() != Failure::kStopped) throw;
    const ChildResult scancel =
        SlurmClient(context, kCancelTimeLimit, {.outlasts_stop = true}).try_cancel(id);
    const std::string fate =
        scancel.succeeded() ? "is cancelled"
                            : "is still running, because scancel " + scancel.describe_failure();
    throw error.reworded(fmt::format("{}; job {} {}", error.what(), id, fate));
  }
  files.remove();
  if (code) return *code;
  throw Error(Failure::kStopped, "stopped early: job " + id + " ended before the command did",
              "see why with `sacct -j " + id + "`; run the same command again to resume");
}

}  // namespace

ViaResult run_as_job(Context& context, const ViaRequest& request, Output& out, Output& err) {
  std::vector<std::string> options = resource_options(context, request);
  std::string dependency;
  for (const std::string& text : request.after) dependency += ":" + parse_job_id(text);
  if (!dependency.empty()) options.push_back("--dependency=afterany" + dependency);
  if (context.dry_run) {
    context.reporter.note("would submit a job with " + join_list(options, " "));
    return {};
  }
  for (const std::string& text : request.after) {
    if (!request.waits || parse_job_id(text) != SlurmJob::of(context.caller).id) continue;
    throw Error(Failure::kUsage,
                "--wait would never return: the new job starts only after this job, " + text +
                    ", has ended",
                "leave out --wait");
  }
  const std::string command = command_line_of(context, request);
  const JobFiles files(context, request);
  const std::string id = submit(context, request, command, files, options);
  if (request.waits) return {.exit_code = wait_for_job(context, id, files, out, err)};
  return {.job = SubmittedJob{id, files.path(kLogSuffix)}};
}

}  // namespace stage
