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

// Whether someone could answer ssh's questions: at a terminal, and not in a job.
bool can_prompt(const Caller& caller);

// "-oName=value" words for ssh and sftp. The user's own settings hold, except that a silent host is
// given up and nothing is forwarded. Unless `may_prompt`, whatever needs an answer fails at once.
std::vector<std::string> ssh_options(bool may_prompt);

// ssh with those options, up to and with the host. Append one word: shell_line().
std::vector<std::string> ssh_words(const std::string& host, bool may_prompt,
                                   const std::vector<std::string>& more_options = {});

// The caller's environment. Unless `may_prompt`, not even a jump host opens a window to ask in.
Environment ssh_environment(const Caller& caller, bool may_prompt);

// One line that a POSIX shell splits into exactly these words.
std::string shell_line(const std::vector<std::string>& words);

// What ssh's standard error means, with the remedy. After a refused login it looks at the user's
// certificates, since ssh does not say that one has expired.
Error ssh_error(Context& context, const std::string& host, std::string_view ssh_output);

}  // namespace stage
