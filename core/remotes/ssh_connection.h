#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/remotes/temp_folder.h"
#include "io/base/error.h"
#include "io/engine/tasks.h"
#include "io/process/child.h"

namespace stage {

// The connection to a host broke. The user sees this error only after the retries have failed too.
class ConnectionLost : public Error {
 public:
  explicit ConnectionLost(const Error& cause)
      : Error(Error(Failure::kStopped, cause.what(), "run the command again to resume")
                  .with_detail(cause.detail())) {}
};

// The connection to one ssh host. It logs in once and lets many commands share that login, so the
// user answers at most one prompt. If the user already has a shared connection open, it uses that.
class SshConnection {
 public:
  SshConnection(Context& context, std::string host);
  ~SshConnection();
  SshConnection(const SshConnection&) = delete;
  SshConnection& operator=(const SshConnection&) = delete;

  const std::string& host() const { return host_; }

  // Logs in and calls `work`. Does both again, a few times, if either throws ConnectionLost.
  // Returns whether the first try succeeded.
  bool with_retries(const std::function<void()>& work);

  // The other functions may be called only from such a `work`.

  // The "-oName=value" words by which ssh or sftp use this connection. One connection has a limited
  // throughput, so `has_own_connection` asks for a separate one, provided that it needs no prompt.
  std::vector<std::string> options(bool has_own_connection = false) const;

  // Runs ssh, or a program that starts it. Throws if ssh itself failed or the program did not end.
  ChildResult run(const std::vector<std::string>& words, std::chrono::seconds timeout,
                  const ChildOptions::TakeLine& take_line = {});
  // Like run(), for a command that is to run on the host.
  ChildResult run_on_host(const std::vector<std::string>& command, std::chrono::seconds timeout,
                          const ChildOptions::TakeLine& take_line = {});

 private:
  void read_user_settings();
  void log_in();
  ChildResult start_master(bool may_prompt);
  [[noreturn]] void fail(const std::string& ssh_output);
  std::string socket() const;

  Context& context_;
  const std::string host_;
  Semaphore one_login_at_a_time_;
  std::optional<TempFolder> socket_folder_;
  // A refused login is not tried again: that would prompt again, and may get the user banned.
  std::optional<Error> refusal_;
  std::vector<std::string> cipher_options_;
  bool uses_users_connection_ = false;
  bool needs_prompt_ = false;
  bool has_logged_in_ = false;
};

}  // namespace stage
