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

// The connection broke. If that is thrown to the user, trying again has not helped.
class Dropped : public Error {
 public:
  explicit Dropped(const Error& cause)
      : Error(Failure::kStopped, cause.what(), "run the command again to resume") {}
};

// The way to one ssh host. It logs in once, and lets many commands share that connection, so that
// the user answers a prompt once. Where the user has a shared connection open, that one serves.
class Connection {
 public:
  Connection(Context& context, std::string host);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  const std::string& host() const { return host_; }

  // Calls `work` while logged in, and again a few times if it throws Dropped. Returns whether the
  // first call was enough.
  bool persist(const std::function<void()>& work);

  // The rest is for `work`.

  // "-oName=value" words for ssh or sftp. One connection carries only so much, so with `is_apart`
  // they ask for another, if that takes no prompt.
  std::vector<std::string> options(bool is_apart = false) const;

  // Runs a program that is or starts ssh. Throws if ssh failed, or the program did not end.
  ChildResult run(const std::vector<std::string>& words, std::chrono::seconds patience,
                  const ChildOptions::TakeLine& take_line = {});
  // The same for a command on the host.
  ChildResult run_there(const std::vector<std::string>& command, std::chrono::seconds patience,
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
  std::optional<TempFolder> bench_;
  std::optional<Error> refusal_;  // Trying again would ask again, and may get the user banned.
  std::vector<std::string> cipher_options_;
  bool is_users_own_ = false;
  bool needs_prompt_ = false;
  bool has_been_in_ = false;
};

}  // namespace stage
