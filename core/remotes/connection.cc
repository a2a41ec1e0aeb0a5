#include "core/remotes/connection.h"

#include <fmt/core.h>

#include "core/base/text.h"
#include "core/remotes/ssh.h"
#include "core/remotes/ssh_output.h"
#include "core/remotes/wording.h"

namespace stage {
namespace {

using std::chrono::seconds;

constexpr int kMaxRetries = 4;         // In a row. They wait 1, 2, 4 and 8 seconds.
constexpr int kMaxRetriesInAll = 100;  // A try that lasts kGoodRun ends a row.
constexpr seconds kGoodRun{120};
constexpr seconds kLocalPatience{10};
constexpr seconds kLoginPatience{120};
constexpr seconds kPromptPatience{600};

// What OpenSSH offers unless told otherwise. Its first choice costs several times the CPU of AES on
// a processor that has instructions for that.
constexpr std::string_view kUsualCiphers = "ciphers chacha20-poly1305@openssh.com,aes128-";
constexpr std::string_view kFastCipher = "aes128-gcm@openssh.com";

}  // namespace

Connection::Connection(Context& context, std::string host)
    : context_(context), host_(std::move(host)), one_login_at_a_time_(context.scheduler, 1) {}

Connection::~Connection() {
  if (!has_been_in_ || is_users_own_) return;
  run_child(context_.scheduler, {"ssh", "-oControlPath=" + socket(), "-O", "exit", "--", host_},
            context_.caller.environment, kLocalPatience, {.outlasts_stop = true});
}

std::string Connection::socket() const { return bench_->folder().path_of("ssh"); }

void Connection::read_user_settings() {
  const auto ask = [&](const std::vector<std::string>& words) {
    return run_child(context_.scheduler, words, context_.caller.environment, kLocalPatience);
  };
  for (const std::string& line : split(ask({"ssh", "-G", "--", host_}).out, "\n")) {
    if (line.starts_with("controlpath ")) {
      is_users_own_ = ask({"ssh", "-O", "check", "--", host_}).succeeded();
    } else if (line.starts_with(kUsualCiphers) && mentions(line, {kFastCipher})) {
      cipher_options_ = {fmt::format("-oCiphers={},{}", kFastCipher, split(line, " ").back())};
    }
  }
}

// It goes into the background once it is in. If we are killed, it ends after a while by itself.
ChildResult Connection::start_master(bool may_prompt) {
  std::vector<std::string> options = cipher_options_;
  options.insert(options.end(), {"-N", "-f", "-oControlMaster=yes", "-oControlPersist=600",
                                 "-oControlPath=" + socket()});
  return run_child(context_.scheduler, ssh_words(host_, may_prompt, options),
                   ssh_environment(context_.caller, may_prompt),
                   may_prompt ? kPromptPatience : kLoginPatience, {.keeps_terminal = may_prompt});
}

void Connection::log_in() {
  const Semaphore::Permit permit(one_login_at_a_time_);
  if (refusal_) throw Error(*refusal_);
  if (!bench_) {
    read_user_settings();
    bench_.emplace(context_);
  }
  if (is_users_own_ || context_.disk.status_of(socket())) return;
  ChildResult result = start_master(needs_prompt_);
  if (!result.succeeded() && !needs_prompt_ && could_prompt_help(result.err) &&
      can_prompt(context_.caller)) {
    needs_prompt_ = true;
    result = start_master(true);
  }
  if (!result.failure.empty()) throw program_failure("ssh", result.failure);
  if (!result.succeeded()) fail(result.err);
  has_been_in_ = true;
}

void Connection::fail(const std::string& ssh_output) {
  const Error error = ssh_error(context_, host_, ssh_output);
  // A host that answered a moment ago may well be back soon.
  const bool may_pass = has_been_in_ && error.failure() == Failure::kIo;
  if (error.failure() == Failure::kStopped || may_pass) throw Dropped(error);
  refusal_ = error;
  throw Error(error);
}

bool Connection::persist(const std::function<void()>& work) {
  for (int in_a_row = 0, retries = 0;; ++in_a_row, ++retries) {
    const Instant start = Scheduler::now();
    std::string cause;
    try {
      log_in();
      work();
      return retries == 0;
    } catch (const Dropped& error) {
      if (Scheduler::now() - start > kGoodRun) in_a_row = 0;
      if (in_a_row == kMaxRetries || retries == kMaxRetriesInAll) throw;
      cause = error.what();
    }
    const seconds pause{1 << in_a_row};
    context_.reporter.note(fmt::format("{}; trying again in {}s", cause, pause.count()));
    context_.scheduler.sleep_for(pause);
  }
}

std::vector<std::string> Connection::options(bool is_apart) const {
  std::vector<std::string> words = ssh_options(false);
  words.emplace_back("-oControlMaster=no");
  if (is_users_own_) return words;
  words.insert(words.end(), cipher_options_.begin(), cipher_options_.end());
  words.push_back("-oControlPath=" + (is_apart && !needs_prompt_ ? "none" : socket()));
  return words;
}

ChildResult Connection::run(const std::vector<std::string>& words, seconds patience,
                            const ChildOptions::TakeLine& take_line) {
  Environment environment = ssh_environment(context_.caller, false);
  // They would change how rsync quotes a path, and whether it compares checksums.
  std::erase_if(environment, [](const auto& one) { return one.first.starts_with("RSYNC_"); });
  environment["LC_ALL"] = "C";
  environment["TZ"] = "UTC";  // rsync lists local times, with no zone.
  context_.reporter.detail("running " + shell_line(words));
  ChildResult result =
      run_child(context_.scheduler, words, environment, patience, {.take_out = take_line});
  if (!result.failure.empty()) throw program_failure(words.front(), result.failure);
  std::erase(result.err, '\r');  // ssh and sftp end their lines as for a terminal.
  if (result.exit_code != 0 && (is_failed_login(result.err) || is_dropped_connection(result.err))) {
    fail(result.err);
  }
  return result;
}

ChildResult Connection::run_there(const std::vector<std::string>& command, seconds patience,
                                  const ChildOptions::TakeLine& take_line) {
  std::vector<std::string> words = options();
  words.insert(words.begin(), {"ssh", "-T"});
  words.insert(words.end(), {"--", host_, shell_line(command)});
  ChildResult result = run(words, patience, take_line);
  // A shared connection that breaks leaves no word of it.
  if (result.exit_code == kSshFailed && !is_users_own_ && !context_.disk.status_of(socket())) {
    fail(result.err);
  }
  return result;
}

}  // namespace stage
