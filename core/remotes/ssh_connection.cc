#include "core/remotes/ssh_connection.h"

#include <fmt/core.h>

#include "core/base/text.h"
#include "core/remotes/ssh.h"
#include "core/remotes/ssh_output.h"
#include "core/remotes/wording.h"

namespace stage {
namespace {

using std::chrono::seconds;

// Retries in a row wait 1, 2, 4 and 8 seconds. A try that lasts for kLongTry starts a new row.
constexpr int kMaxRetries = 4;
constexpr int kMaxRetriesInAll = 100;
constexpr seconds kLongTry{120};
constexpr seconds kLocalTimeout{10};
constexpr seconds kLoginTimeout{120};
constexpr seconds kPromptTimeout{600};

// The start of OpenSSH's default list of ciphers. The first of them costs several times as much CPU
// as AES does on a processor with AES instructions.
constexpr std::string_view kUsualCiphers = "ciphers chacha20-poly1305@openssh.com,aes128-";
constexpr std::string_view kFastCipher = "aes128-gcm@openssh.com";

}  // namespace

SshConnection::SshConnection(Context& context, std::string host)
    : context_(context), host_(std::move(host)), one_login_at_a_time_(context.scheduler, 1) {}

SshConnection::~SshConnection() {
  if (!has_logged_in_ || uses_users_connection_) return;
  run_child(context_.scheduler, {"ssh", "-oControlPath=" + socket(), "-O", "exit", "--", host_},
            context_.caller.environment, kLocalTimeout, {.outlasts_stop = true});
}

std::string SshConnection::socket() const { return socket_folder_->folder().path_of("ssh"); }

void SshConnection::read_user_settings() {
  const auto ask = [&](const std::vector<std::string>& words) {
    return run_child(context_.scheduler, words, context_.caller.environment, kLocalTimeout);
  };
  for (const std::string& line : split(ask({"ssh", "-G", "--", host_}).out, "\n")) {
    if (line.starts_with("controlpath ")) {
      uses_users_connection_ = ask({"ssh", "-O", "check", "--", host_}).succeeded();
    } else if (line.starts_with(kUsualCiphers) && mentions(line, {kFastCipher})) {
      cipher_options_ = {fmt::format("-oCiphers={},{}", kFastCipher, split(line, " ").back())};
    }
  }
}

// The master goes into the background once it has logged in. If stage is killed, the master ends by
// itself after ten idle minutes.
ChildResult SshConnection::start_master(bool may_prompt) {
  std::vector<std::string> options = cipher_options_;
  options.insert(options.end(), {"-N", "-f", "-oControlMaster=yes", "-oControlPersist=600",
                                 "-oControlPath=" + socket()});
  return run_remote_tool(
      context_, ssh_words(host_, may_prompt, options), ssh_environment(context_.caller, may_prompt),
      may_prompt ? kPromptTimeout : kLoginTimeout, {.keeps_terminal = may_prompt});
}

void SshConnection::log_in() {
  const Semaphore::Permit permit(one_login_at_a_time_);
  if (refusal_) throw Error(*refusal_);
  if (!socket_folder_) {
    read_user_settings();
    socket_folder_.emplace(context_);
  }
  if (uses_users_connection_ || context_.disk.status_of(socket())) return;
  ChildResult result = start_master(needs_prompt_);
  if (!result.succeeded() && !needs_prompt_ && could_prompt_help(result.err) &&
      can_prompt(context_.caller)) {
    needs_prompt_ = true;
    result = start_master(true);
  }
  if (!result.succeeded()) fail(result.err);
  has_logged_in_ = true;
}

void SshConnection::fail(const std::string& ssh_output) {
  const Error error = ssh_error(context_, host_, ssh_output);
  // A host that answered a moment ago may well be back soon.
  const bool may_pass = has_logged_in_ && error.failure() == Failure::kIo;
  if (error.failure() == Failure::kStopped || may_pass) throw ConnectionLost(error);
  refusal_ = error;
  throw Error(error);
}

bool SshConnection::with_retries(const std::function<void()>& work) {
  for (int in_a_row = 0, retries = 0;; ++in_a_row, ++retries) {
    const Instant start = Scheduler::now();
    std::string cause;
    try {
      log_in();
      work();
      return retries == 0;
    } catch (const ConnectionLost& error) {
      if (Scheduler::now() - start > kLongTry) in_a_row = 0;
      if (in_a_row == kMaxRetries || retries == kMaxRetriesInAll) throw;
      cause = error.what();
    }
    const seconds pause{1 << in_a_row};
    context_.reporter.note(fmt::format("{}; trying again in {}s", cause, pause.count()));
    context_.scheduler.sleep_for(pause);
  }
}

std::vector<std::string> SshConnection::options(bool has_own_connection) const {
  std::vector<std::string> words = ssh_options(false);
  words.emplace_back("-oControlMaster=no");
  if (uses_users_connection_) return words;
  words.insert(words.end(), cipher_options_.begin(), cipher_options_.end());
  words.push_back("-oControlPath=" + (has_own_connection && !needs_prompt_ ? "none" : socket()));
  return words;
}

ChildResult SshConnection::run(const std::vector<std::string>& words, seconds timeout,
                               const ChildOptions::TakeLine& take_line) {
  Environment environment = ssh_environment(context_.caller, false);
  // These variables would change how rsync quotes a path, and whether it compares checksums.
  std::erase_if(environment, [](const auto& one) { return one.first.starts_with("RSYNC_"); });
  environment["LC_ALL"] = "C";
  environment["TZ"] = "UTC";  // rsync lists local times, with no zone.
  ChildResult result =
      run_remote_tool(context_, words, environment, timeout, {.take_out = take_line});
  std::erase(result.err, '\r');  // ssh and sftp end their lines as for a terminal.
  if (result.exit_code != 0 && (is_failed_login(result.err) || is_dropped_connection(result.err))) {
    fail(result.err);
  }
  return result;
}

ChildResult SshConnection::run_on_host(const std::vector<std::string>& command, seconds timeout,
                                       const ChildOptions::TakeLine& take_line) {
  std::vector<std::string> words = options();
  words.insert(words.begin(), {"ssh", "-T"});
  words.insert(words.end(), {"--", host_, shell_line(command)});
  ChildResult result = run(words, timeout, take_line);
  // When a shared connection breaks, ssh prints nothing, but the master's socket disappears.
  if (result.exit_code == kSshFailed && !uses_users_connection_ &&
      !context_.disk.status_of(socket())) {
    fail(result.err);
  }
  return result;
}

}  // namespace stage
