#include "core/remotes/ssh.h"

#include <fmt/core.h>
#include <optional>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/remotes/ssh_output.h"
#include "core/remotes/wording.h"
#include "io/process/child.h"

namespace stage {
namespace {

constexpr std::chrono::seconds kQueryTimeout{10};

// Returns what `ssh-keygen -L` says of each certificate that ssh would offer to `host`, with times
// in UTC.
std::string describe_certificates(Context& context, const std::string& host) {
  Environment environment = context.caller.environment;
  environment["TZ"] = "UTC";
  const auto ask = [&](const std::vector<std::string>& words) {
    return run_child(context.scheduler, words, environment, kQueryTimeout).out;
  };
  std::string described = ask({"/bin/sh", "-c", "ssh-add -L | ssh-keygen -L -f -"});
  for (const std::string& path :
       certificate_files(ask({"ssh", "-G", "--", host}), context.caller.variable("HOME"))) {
    described += ask({"ssh-keygen", "-L", "-f", path});
  }
  return described;
}

Error refused_login(Context& context, const std::string& host, const std::string& line) {
  if (const std::optional<std::string> expiry =
          expiry_of_certificates(describe_certificates(context, host), context.caller.now())) {
    return {Failure::kDenied,
            fmt::format("cannot log in to {}: your SSH certificate expired at {}", host, *expiry),
            "renew the certificate (at CINECA: `step ssh login`), then run the command again"};
  }
  if (mentions(line, {"password", "keyboard-interactive"}) && !can_prompt(context.caller)) {
    return Error(
               Failure::kDenied,
               fmt::format(
                   "cannot log in to {}: it asks for a password, and stage cannot prompt here",
                   host),
               fmt::format("set up a key or a certificate, so that `ssh -o BatchMode=yes {}` works",
                           host))
        .with_detail(line);
  }
  return {Failure::kDenied, fmt::format("cannot log in to {}: {}", host, line),
          fmt::format(
              "load your key with ssh-add or renew your certificate, then test with `ssh -v {}`",
              host)};
}

}  // namespace

bool is_ssh_host(std::string_view text) {
  const std::string_view host = text.substr(text.rfind('@') + 1);
  return is_word(text, "._-@") && !host.empty() && !text.starts_with('-') &&
         !text.starts_with('@') && !host.starts_with('-');
}

bool can_prompt(const Caller& caller) { return !caller.job() && has_terminal(); }

std::vector<std::string> ssh_options(bool may_prompt) {
  std::vector<std::string> options{"-oConnectTimeout=30",     "-oServerAliveInterval=15",
                                   "-oServerAliveCountMax=4", "-oClearAllForwardings=yes",
                                   "-oForwardX11=no",         "-oRemoteCommand=none"};
  if (!may_prompt) options.emplace_back("-oBatchMode=yes");
  return options;
}

std::vector<std::string> ssh_words(const std::string& host, bool may_prompt,
                                   const std::vector<std::string>& more_options) {
  std::vector<std::string> words = ssh_options(may_prompt);
  words.insert(words.begin(), {"ssh", "-T"});
  words.insert(words.end(), more_options.begin(), more_options.end());
  words.insert(words.end(), {"--", host});
  return words;
}

Environment ssh_environment(const Caller& caller, bool may_prompt) {
  Environment environment = caller.environment;
  if (!may_prompt) {
    environment["SSH_ASKPASS_REQUIRE"] = "never";
    environment.erase("DISPLAY");  // For OpenSSH before 8.4.
  }
  return environment;
}

std::string shell_line(const std::vector<std::string>& words) {
  std::vector<std::string> quoted;
  for (const std::string& word : words) quoted.push_back(shell_quote(word));
  return join_list(quoted, " ");
}

Error ssh_error(Context& context, const std::string& host, std::string_view ssh_output) {
  const std::string line = telling_line(ssh_output);
  if (mentions(ssh_output, {"REMOTE HOST IDENTIFICATION HAS CHANGED"}) &&
      is_untrusted_host(ssh_output)) {
    return {Failure::kDenied, fmt::format("the host key of {} is not the one that ssh knows", host),
            "ask the site whether the key has changed; only then remove the old key with "
            "`ssh-keygen -R`"};
  }
  if (is_untrusted_host(ssh_output)) {
    return {Failure::kDenied, fmt::format("ssh does not know the host key of {}", host),
            fmt::format("run `ssh {}` once at a terminal, and check the key that it shows", host)};
  }
  if (is_refused_login(ssh_output)) return refused_login(context, host, line);
  if (is_dropped_connection(ssh_output)) {
    return {Failure::kStopped, fmt::format("the connection to {} broke: {}", host, line),
            "run the command again to resume"};
  }
  return {
      Failure::kIo, fmt::format("cannot reach {}: {}", host, line),
      fmt::format(
          "check that `ssh {}` works from this node; compute nodes often cannot reach other hosts",
          host)};
}

}  // namespace stage
