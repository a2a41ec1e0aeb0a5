#include "core/via/host_shell.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/base/whole_number.h"
#include "core/remotes/ssh.h"
#include "core/via/host.h"
#include "io/base/path.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr std::size_t kOutputMaxBytes = std::size_t{16} << 20;
constexpr std::size_t kMessagesMaxBytes = 64 << 10;
constexpr std::uint32_t kShellUmask = 077;

std::optional<Remote> host_with_shell(const Settings& settings, const std::string& via) {
  if (via.empty()) return std::nullopt;
  Remote host = find_host(settings, via);
  if (host.shell) return host;
  throw Error(Failure::kUsage, host.name + " has no shell, so it cannot run cron",
              "use: stage schedule install --via slurm");
}

}  // namespace

HostShell::HostShell(Context& the_context, const std::string& via)
    : context(the_context),
      host_(host_with_shell(context.settings, via)),
      end_mark_(" end-" + unique_suffix() + "\n"),
      shell_(host_
                 ? start_ssh(context, *host_, "sh", kShellUmask)
                 : ChildProcess(context.scheduler, {"/bin/sh"}, environment_for(context, "sbatch"),
                                ChildProcess::Options::relayed(kShellUmask))),
      name_(host_ ? host_->name : host_name()) {
  if (!host_) return;
  run(":", {}, login_time_limit(context.caller));  // This swallows whatever the login prints.
  name_ = first_line_of("uname -n");
}

ChildResult HostShell::run(const std::string& line, std::string_view input,
                           std::chrono::seconds time_limit) {
  context.scheduler.check_stop();
  shell_.send_input(fmt::format(
      "printf %s {0} | (export LC_ALL=C; {1}); printf ' %s%s' $? '{2}'; printf %s '{2}' >&2\n",
      shell_quote(input), line, end_mark_));
  ChildResult result;
  const auto has_answered = [&] {
    return result.out.ends_with(end_mark_) && result.err.find(end_mark_) != std::string::npos;
  };
  const Instant deadline = Scheduler::now() + time_limit;
  const auto on_out = [&](std::string_view text) { result.out += text; };
  const auto on_err = [&](std::string_view text) {
    append_to_tail(result.err, text, kMessagesMaxBytes);
  };
  const auto on_signal = [](int /*signal*/) {
    throw Error(Failure::kStopped, "stopped early by a signal", "run the command again");
  };
  const auto is_done = [&] {
    return has_answered() || result.out.size() > kOutputMaxBytes || Scheduler::now() > deadline;
  };
  if (shell_.follow({on_out, on_err, on_signal, is_done}) && host_) {
    // A broken connection is a plain failure here: there is nothing to resume, and a node that lets
    // nobody in may simply hang up.
    const Error why = login_error(context, *host_, shell_, result.out + result.err);
    throw why.failure() == Failure::kStopped
        ? Error(Failure::kIo, why.what(), "run the command again")
        : why;
  }
  if (!has_answered()) {
    shell_.terminate();
    throw Error(Failure::kIo, "no answer from " + quote(line) + " on " + name_,
                "log in to that host, and try the command by hand");
  }
  result.err.resize(result.err.find(end_mark_));
  result.out.resize(result.out.size() - end_mark_.size());
  const std::size_t code_at = std::min(result.out.rfind(' '), result.out.size());
  result.exit_code = whole_number<int>(trim(result.out.substr(code_at))).value_or(-1);
  result.out.resize(code_at);
  if (result.exit_code == kCannotRun) result.failure = kNotInstalled;
  return result;
}

std::string HostShell::first_line_of(const std::string& line) {
  const ChildResult result = run(line);
  if (result.succeeded()) return result.out.substr(0, result.out.find('\n'));
  throw Error(Failure::kIo, "on " + name_ + ", " + quote(line) + " " + result.describe_failure(),
              "log in to that host, and try the command by hand");
}

SlurmClient HostShell::slurm() {
  return {context, name_, [this](const SlurmClient::Words& command, std::string_view input) {
            return run(shell_line(command), input);
          }};
}

std::string HostShell::program() {
  if (!host_) return context.caller.program;
  const ChildResult found = run(program_finder(context.caller, *host_) +
                                R"(; path=$(command -v "$program") && printf %s "$path")");
  if (!found.succeeded()) throw no_program_on(*host_);
  return found.out.starts_with('/') ? found.out : join(first_line_of("pwd"), found.out);
}

std::chrono::minutes HostShell::utc_offset() {
  const std::string offset = first_line_of("unset TZ; date +%z");
  if (offset.size() != 5 || !has_only(offset.substr(1), kDecimalDigits))
    throw Error(Failure::kIo, "cannot tell the time zone of " + name_ + " from " + quote(offset),
                "check that `date +%z` works on that host");
  const int hhmm = std::stoi(offset);
  return std::chrono::hours(hhmm / 100) + std::chrono::minutes(hhmm % 100);
}

}  // namespace stage
