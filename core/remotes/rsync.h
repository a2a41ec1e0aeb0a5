#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/remotes/transport.h"
#include "io/process/child.h"

namespace stage {

// What rsync is told, and what it says back.

// Has it print a line for each entry that it would touch, for parse_rsync_entry().
inline constexpr const char* kRsyncEntryFormat = "--out-format=%B %i %l %M %n//%L";

// Nothing for any other line, and for the top of the tree.
std::optional<Entry> parse_rsync_entry(std::string_view line);

// For --files-from with --from0. The entries' paths start at `folder`, which the copies leave out.
std::string rsync_file_list(const std::vector<const Entry*>& entries,
                            const std::string& folder = {});

// How many rsyncs may run at once, and the option that gives each of `streams` its part of the
// rate.
std::size_t stream_limit(const Settings& settings);
void add_bwlimit(const Settings& settings, std::size_t streams, std::vector<std::string>& words);

// Passes on the lines of --info=progress2. `reported` is how much `meter` has been told, and keeps
// a second try from counting the same bytes again.
ChildOptions::TakeLine rsync_meter(const Meter& meter, std::uint64_t& reported);

// Files for at most `limit` rsyncs that run at once, so that all have about as much to do.
std::vector<std::vector<const Entry*>> share_out(const std::vector<const Entry*>& files,
                                                 std::size_t limit);

// For an rsync that failed to `action`, as in "list mover:/a". A broken connection is Dropped.
[[noreturn]] void throw_rsync_failure(const ChildResult& result, const std::string& action);

}  // namespace stage
