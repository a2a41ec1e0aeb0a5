#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/remotes/transport.h"
#include "io/process/child.h"

namespace stage {

// The arguments that rsync is given, and the parsers for what it prints.

// Makes rsync print a line for each entry that it would touch, for parse_rsync_entry().
inline constexpr const char* kRsyncEntryFormat = "--out-format=%B %i %l %M %n//%L";

// Returns nothing for a line in another format, and for the top of the tree.
std::optional<Entry> parse_rsync_entry(std::string_view line);

// The text of a list for --files-from with --from0. If `folder` is given, rsync looks for the
// entries there, but leaves that folder out of the paths of the copies.
std::string rsync_file_list(const std::vector<const Entry*>& entries,
                            const std::string& folder = {});

// How many rsyncs may run at once.
std::size_t stream_limit(const Settings& settings);
// If the settings limit the rate, adds the option that gives each of `streams` an equal part.
void add_bwlimit(const Settings& settings, std::size_t streams, std::vector<std::string>& words);

// Returns a reader for the lines of --info=progress2, which tells `meter` of the progress.
ChildOptions::TakeLine rsync_meter(const Meter& meter);

// Splits `files` among at most `limit` rsyncs, so that all of them have about as much to do.
std::vector<std::vector<const Entry*>> split_into_streams(const std::vector<const Entry*>& files,
                                                          std::size_t limit);

// Throws the error for an rsync that has failed to do `action`, such as "list mover:/a". For a
// broken connection that is a ConnectionLost.
[[noreturn]] void throw_rsync_failure(const ChildResult& result, const std::string& action);

}  // namespace stage
