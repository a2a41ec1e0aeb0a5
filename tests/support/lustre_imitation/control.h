#pragma once

#include <iosfwd>

#include "mount.h"

namespace imitation {

// Obeys a test's commands, one a line, until `commands` ends:
//
//   quota never|write|fsync|close|create BYTES [TIER]   sets the switch for EDQUOT
//   project ID FOLDER                                   gives a tree, by relative path, the id
//   limit ID BYTES FILES SECONDS                        sets a project's limits and freeing delay
//   traffic                                             gives STATFS_REQUESTS MOST_READS_AT_ONCE
//   counts                                              lists INODE READ WRITTEN FSYNCS
//   reset                                               sets all counts to zero
//
// Each answer ends with the line "ok" or "error". The first "ok" comes unasked: the mount is up.
void obey_commands(Mount& mount, std::istream& commands, std::ostream& answers);

}  // namespace imitation
