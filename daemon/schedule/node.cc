#include "daemon/schedule/node.h"

#include <fmt/core.h>
#include <algorithm>
#include <utility>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/remotes/ssh.h"
#include "core/slurm/slurm.h"
#include "core/via/host.h"
#include "io/base/path.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr std::size_t kOutputMaxBytes = std::size_t{16} << 20;
constexpr std::size_t kMessagesMaxBytes = 64 << 10;
constexpr std::chrono::minutes kPatienceWithPrompts{15};

std::vector<std::string> shell_words(const Caller& caller, const std::optional<Remote>& host) {
  if (!host) return {"/bin/sh"};
  std::vector<std::string> words = ssh_words(host->ssh, can_prompt(caller));
  words.emplace_back("sh");
  return words;
}

}  // namespace

Node::Node(Context& the_context, std::optional<Remote> host)
    : context(the_context),
      host_(std::move(host)),
      end_mark_(" end-" + unique_suffix() + "\n"),
      shell_(shell_words(context.caller, host_),
             host_ ? ssh_environment(context.caller, can_prompt(context.caller))
                   : environment_for_slurm(context),
             077),
      name_(host_ ? host_->name : host_name()) {
  if (!host_) return;
  // Whatever the login prints goes with this.
  run(":", {}, can_prompt(context.caller) ? kPatienceWithPrompts : std::chrono::minutes(2));
  name_ = ask("uname -n");
}

ChildResult Node::run(const std::string& line, std::string_view input,
                      std::chrono::seconds patience) {
  context.scheduler.check_stop();
  shell_.send(fmt::format(
      "printf %s {0} | (export LC_ALL=C; {1}); printf ' %s%s' $? '{2}'; printf %s '{2}' >&2\n",
      shell_quote(input), line, end_mark_));
  ChildResult result;
  const auto has_ended = [&] {
    return result.out.ends_with(end_mark_) && result.err.find(end_mark_) != std::string::npos;
  };
  const Instant deadline = Scheduler::now() + patience;
  const std::optional<int> lost = shell_.follow(
      {.on_out = [&](std::string_view text) { result.out += text; },
       .on_err =
           [&](std::string_view text) { append_to_tail(result.err, text, kMessagesMaxBytes); },
       .on_signal =
           [](int /*signal*/) {
             throw Error(Failure::kStopped, "stopped early by a signal", "run the command again");
           },
       .has_heard_enough =
           [&] {
             return has_ended() || result.out.size() > kOutputMaxBytes ||
                    Scheduler::now() > deadline;
           }});
  if (lost && host_) {
    // Nothing here resumes, and a node that lets nobody in may simply hang up.
    const Error why = login_error(context, *host_, *lost, result.out + result.err);
    throw why.failure() == Failure::kStopped ? Error(Failure::kIo, why.what()) : why;
  }
  if (!has_ended()) {
    shell_.terminate();
    throw Error(Failure::kIo, "no answer from " + quote(line) + " on " + name_,
                "try it there by hand");
  }
  result.err.resize(result.err.find(end_mark_));
  const std::size_t code_at = result.out.rfind(' ', result.out.size() - end_mark_.size() - 1);
  result.exit_code = std::stoi(result.out.substr(code_at));
  result.out.resize(code_at);
  if (result.exit_code == 127) result.failure = kNotInstalled;
  return result;
}

std::string Node::ask(const std::string& line) {
  const ChildResult result = run(line);
  if (!result.succeeded()) {
    throw Error(Failure::kIo, quote(line) + " " + result.describe_failure() + " on " + name_);
  }
  return result.out.substr(0, result.out.find('\n'));
}

std::string Node::program() {
  if (!host_) return context.caller.program;
  const ChildResult found = run(program_finder(context.caller, *host_) +
                                R"(; path=$(command -v "$program") && printf %s "$path")");
  if (!found.succeeded()) throw no_program_on(*host_);
  return found.out.starts_with('/') ? found.out : join(ask("pwd"), found.out);
}

std::chrono::minutes Node::ahead_of_utc() {
  const std::string offset = ask("unset TZ; date +%z");
  if (offset.size() != 5 || !std::all_of(offset.begin() + 1, offset.end(), is_digit)) {
    throw Error(Failure::kIo, "cannot tell the time zone of " + name_ + " from " + quote(offset));
  }
  const int hhmm = std::stoi(offset);
  return std::chrono::hours(hhmm / 100) + std::chrono::minutes(hhmm % 100);
}

}  // namespace stage
