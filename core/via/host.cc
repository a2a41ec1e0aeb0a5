#include "core/via/host.h"

#include <array>
#include <chrono>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/remotes/ssh.h"
#include "core/settings/expansion.h"
#include "core/settings/remote_keys.h"
#include "core/via/remote_command.h"
#include "core/via/variables.h"
#include "io/base/error.h"
#include "io/process/relay.h"

namespace stage {
namespace {

constexpr std::size_t kTailBytes = 16 << 10;
constexpr int kNoSuchCommand = 127;
constexpr int kLastExitCode = 128;  // Above it, ssh has failed, or a signal has killed either end.
constexpr std::chrono::minutes kLoginPatience{2};
constexpr std::chrono::minutes kPatienceWithPrompts{15};

// With the job's id, leases last as long as the job, and all of its pulls get one version.
constexpr std::array kVariables{
    "HOME",       "XDG_CONFIG_HOME", "XDG_STATE_HOME",       "XDG_CACHE_HOME",
    "HF_HOME",    "HF_HUB_CACHE",    "SLURM_JOB_ID",         "SLURM_CLUSTER_NAME",
    "SLURM_CONF", "PBS_JOBID",       "HUGGINGFACE_HUB_CACHE"};

RemoteCommand remote_command_for_host(Context& context, std::span<const std::string> words,
                                      const Output& err) {
  RemoteCommand remote_command = RemoteCommand::of(context.caller, words);
  remote_command.variables = variables_of_tiers(context);
  for (const char* name : kVariables) {
    if (const auto value = find_variable(context.caller.environment, name)) {
      remote_command.variables[name] = *value;
    }
  }
  if (!context.settings.named_file.empty()) {
    remote_command.variables["STAGE_CONFIG"] = context.settings.named_file;
  }
  remote_command.terminal_columns = err.terminal_columns();
  return remote_command;
}

// One command's stay on a host.
class Visit {
 public:
  Visit(Context& context, const Remote& host, Output& out, Output& err)
      : context_(context),
        host_(host),
        out_(out),
        err_(err),
        may_prompt_(can_prompt(context.caller)),
        deadline_(Scheduler::now() + (may_prompt_ ? kPatienceWithPrompts : kLoginPatience)),
        ssh_(words_of_ssh(), ssh_environment(context.caller, may_prompt_), context.caller.umask) {}

  int run(const RemoteCommand& remote_command) {
    ssh_.send(remote_command.encode() + "\n");
    const std::optional<int> code = ssh_.follow(
        {.on_out = [this](std::string_view text) { take_output(text); },
         .on_err = [this](std::string_view text) { take_messages(text); },
         .on_signal = [this](int signal) { pass_on(signal); },
         .has_heard_enough = [this] { return !has_arrived_ && Scheduler::now() > deadline_; }});
    if (!code) {
      throw Error(Failure::kIo, "stage did not start on " + host_.name + " in time",
                  "check that `ssh " + host_.ssh + " true` ends by itself");
    }
    if (!has_arrived_) throw login_error(context_, host_, *code, noise_ + messages_);
    if (*code > kLastExitCode) {
      throw Error(Failure::kStopped,
                  "stopped early: the connection to " + host_.name + " or the command there ended",
                  "run the same command again to resume");
    }
    return *code;
  }

 private:
  std::vector<std::string> words_of_ssh() const {
    std::vector<std::string> words = ssh_words(host_.ssh, may_prompt_);
    words.push_back(shell_line(
        {"sh", "-c",
         program_finder(context_.caller, host_) + "; exec \"$program\" " + kRemoteCommandFlag}));
    return words;
  }

  // What the shell's start-up files print must not become part of a result.
  void take_output(std::string_view text) {
    if (has_arrived_) return out_.write(text);
    noise_ += text;
    const std::size_t at = noise_.find(kGreeting);
    if (at == std::string::npos) return append_to_tail(noise_, "", kTailBytes);
    has_arrived_ = true;
    if (at > 0) context_.reporter.detail(host_.name + " said: " + noise_.substr(0, at));
    out_.write(std::string_view(noise_).substr(at + kGreeting.size()));
  }

  void take_messages(std::string_view text) {
    append_to_tail(messages_, text, kTailBytes);
    go_on_after([&] { err_.write(text); }, [](const Error&) {});  // The terminal may have gone.
  }

  void pass_on(int signal) {
    if (!has_arrived_) {
      throw Error(Failure::kStopped, "stopped early, while logging in to " + host_.name,
                  "run the same command again");
    }
    ssh_.send(std::string(1, static_cast<char>(signal)));
  }

  Context& context_;
  const Remote& host_;
  Output& out_;
  Output& err_;
  const bool may_prompt_;
  const Instant deadline_;
  Relay ssh_;
  std::string noise_;
  std::string messages_;
  bool has_arrived_ = false;
};

}  // namespace

Remote find_host(const Settings& settings, const std::string& text) {
  const Remote* found = find_remote(settings, text);
  for (const Remote& remote : settings.remotes) {
    if (found == nullptr && remote.ssh == text) found = &remote;
  }
  if (found == nullptr) {
    if (is_ssh_host(text)) return {.name = text, .ssh = text};
    throw Error(Failure::kUsage, "--via cannot be " + quote(text),
                "give slurm, a remote's name, or [user@]host; ports belong in ~/.ssh/config");
  }
  if (found->ssh.empty()) {
    throw Error(Failure::kUsage, "nothing can run on " + found->name + ": it is an rclone remote",
                "name it in a location, as in " + found->name + ":path");
  }
  return *found;
}

std::string program_finder(const Caller& caller, const Remote& host) {
  if (!host.program.empty()) return "program=" + shell_quote(host.program);
  return "program=" + shell_quote(caller.program) + "; test -x \"$program\" || program=stage";
}

Error no_program_on(const Remote& host) {
  return {Failure::kIo,
          "there is no " + (host.program.empty() ? "stage" : host.program) + " on " + host.name,
          "install it there, and give its path as the remote's `program` in the settings"};
}

Error login_error(Context& context, const Remote& host, int exit_code, const std::string& output) {
  if (exit_code == kSshFailed) return ssh_error(context, host.ssh, output);
  if (exit_code == kNoSuchCommand && output.find("exec: ssh: not found") != std::string::npos) {
    return {Failure::kIo, "ssh is not installed", "install OpenSSH, or put it on your PATH"};
  }
  if (exit_code == kNoSuchCommand) return no_program_on(host);
  const std::vector<std::string> lines = split(output, "\r\n");
  return {Failure::kIo,
          "cannot run a command on " + host.name + ": it exited with " + std::to_string(exit_code) +
              (lines.empty() ? "" : ": " + lines.back()),
          "if it is a data mover with no shell, say `shell: false` in its remote, or use "
          "--via slurm; else check that its stage is as new as this one"};
}

int run_on_host(Context& context, const Remote& host, std::span<const std::string> words,
                Output& out, Output& err) {
  const RemoteCommand remote_command = remote_command_for_host(context, words, err);
  context.scheduler.check_stop();
  return Visit(context, host, out, err).run(remote_command);
}

}  // namespace stage
