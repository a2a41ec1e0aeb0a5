#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/tiers/context.h"
#include "io/base/error.h"

namespace stage {

// ssh's exit code for a failure of its own.
inline constexpr int kSshFailed = 255;

// Whether `text` is "[user@]host", and cannot pass for an option.
bool is_ssh_host(std::string_view text);

// Whether someone could answer ssh's questions: the command has a terminal, and is not in a job.
bool can_prompt(const Caller& caller);

// The "-oName=value" words for ssh and sftp. The user's own settings hold, except that a silent
// host is given up and nothing is forwarded. Without `may_prompt`, a login that needs an answer
// fails.
std::vector<std::string> ssh_options(bool may_prompt);

// An ssh command with ssh_options(), ending with the host. To run something there, append the
// result of shell_line() as one word.
std::vector<std::string> ssh_words(const std::string& host, bool may_prompt,
                                   const std::vector<std::string>& more_options = {});

// The environment for ssh. Without `may_prompt`, it keeps even the ssh for a jump host from opening
// a window to ask for a password.
Environment ssh_environment(const Caller& caller, bool may_prompt);

// One line that a POSIX shell splits into exactly these words.
std::string shell_line(const std::vector<std::string>& words);

// Turns ssh's standard error into an Error with a remedy. After a refused login, this looks at the
// user's certificates, because ssh does not say that a certificate has expired.
Error ssh_error(Context& context, const std::string& host, std::string_view ssh_output);

}  // namespace stage
