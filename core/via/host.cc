#include "core/via/host.h"

#include <array>
#include <vector>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/remotes/ssh.h"
#include "core/settings/remote_keys.h"
#include "core/slurm/launch.h"
#include "core/via/remote_command.h"
#include "core/via/variables.h"

namespace stage {
namespace {

constexpr std::size_t kTailBytes = 16 << 10;

constexpr std::array kUserVariables{
    "HOME",    "XDG_CONFIG_HOME", "XDG_STATE_HOME",        "XDG_CACHE_HOME",
    "HF_HOME", "HF_HUB_CACHE",    "HUGGINGFACE_HUB_CACHE", kSlurmConfVariable};

RemoteCommand command_for_host(Context& context, std::span<const std::string> words,
                               const Output& err) {
  RemoteCommand command = RemoteCommand::of(context.caller, words);
  command.variables = variables_of_tiers(context);
  copy_variables(context.caller.environment, kUserVariables, command.variables);
  copy_variables(context.caller.environment, kJobVariables, command.variables);
  if (!context.settings.named_file.empty())
    command.variables["STAGE_CONFIG"] = context.settings.named_file;
  command.terminal_columns = err.terminal_columns();
  return command;
}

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
                "leave out --via, and give the remote in the path, as in " + found->name + ":path");
  }
  return *found;
}

int run_on_host(Context& context, const Remote& host, std::span<const std::string> words,
                Output& out, Output& err) {
  const RemoteCommand command = command_for_host(context, words, err);
  context.scheduler.check_stop();
  const Instant deadline = Scheduler::now() + login_time_limit(context.caller);
  const std::string script =
      program_finder(context.caller, host) + "; exec \"$program\" " + kRemoteCommandFlag;
  ChildProcess ssh =
      start_ssh(context, host, shell_line({"sh", "-c", script}), context.caller.umask);
  ssh.send_input(command.encode() + "\n");

  bool has_started = false;  // The `stage` on the host has printed its start mark.
  std::string login_output;  // What the shell's start-up files print is no part of the result.
  std::string messages;
  const auto on_out = [&](std::string_view text) {
    if (has_started) return out.write(text);
    login_output += text;
    const std::size_t at = login_output.find(kStartMark);
    if (at == std::string::npos) return append_to_tail(login_output, "", kTailBytes);
    has_started = true;
    if (at > 0) context.reporter.detail(host.name + " said: " + login_output.substr(0, at));
    out.write(std::string_view(login_output).substr(at + kStartMark.size()));
  };
  const auto on_err = [&](std::string_view text) {
    append_to_tail(messages, text, kTailBytes);
    go_on_after([&] { err.write(text); }, [](const Error&) {});  // The terminal may have gone.
  };
  const auto on_signal = [&](int signal) {
    if (has_started) return ssh.send_input(std::string(1, static_cast<char>(signal)));
    throw Error(Failure::kStopped, "stopped early, while logging in to " + host.name,
                "run the same command again");
  };
  const auto is_late = [&] { return !has_started && Scheduler::now() > deadline; };
  if (!ssh.follow({on_out, on_err, on_signal, is_late})) {
    throw Error(Failure::kIo, "stage did not start on " + host.name + " in time",
                "check that `ssh " + host.ssh + " true` ends by itself");
  }
  if (!has_started) throw login_error(context, host, ssh, login_output + messages);
  // A higher status means that ssh has failed, or that a signal has killed either end.
  if (ssh.exit_status() <= kSignalBase) return ssh.exit_status();
  throw Error(Failure::kStopped,
              "stopped early: the connection to " + host.name + " broke, or the command was killed",
              "run the same command again to resume");
}

ChildProcess start_ssh(Context& context, const Remote& host, const std::string& command,
                       std::uint32_t umask) {
  const bool may_prompt = can_prompt(context.caller);
  std::vector<std::string> words = ssh_words(host.ssh, may_prompt);
  words.push_back(command);
  return {context.scheduler, words, ssh_environment(context.caller, may_prompt),
          ChildProcess::Options::relayed(umask)};
}

std::chrono::seconds login_time_limit(const Caller& caller) {
  return std::chrono::minutes(can_prompt(caller) ? 15 : 2);
}

Error login_error(Context& context, const Remote& host, const ChildProcess& ssh,
                  const std::string& output) {
  if (ssh.failure() == kNotInstalled)
    return {Failure::kIo, "ssh is not installed", "install OpenSSH, or put it on your PATH"};
  const int exit_code = ssh.exit_status();
  if (exit_code == kSshFailed) return ssh_error(context, host.ssh, output);
  if (exit_code == kCannotRun && ssh.failure().empty()) return no_program_on(host);
  const std::vector<std::string> lines = split(output.empty() ? ssh.failure() : output, "\r\n");
  return {
      Failure::kIo,
      "cannot run a command on " + host.name + ": it exited with " + std::to_string(exit_code) +
          (lines.empty() ? "" : ": " + lines.back()),
      "use --via slurm, or update stage on the host; a data mover's remote needs `shell: false`"};
}

std::string program_finder(const Caller& caller, const Remote& host) {
  if (!host.program.empty()) return "program=" + shell_quote(host.program);
  return "program=" + shell_quote(caller.program) + "; test -x \"$program\" || program=stage";
}

Error no_program_on(const Remote& host) {
  return {Failure::kIo,
          "there is no " + (host.program.empty() ? "stage" : host.program) + " on " + host.name,
          "install stage on that host, and give its path in the remote's setting 'program'"};
}

}  // namespace stage
