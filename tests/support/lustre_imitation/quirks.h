#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace imitation {

// What other file systems do, and Lustre does not.
enum class Quirk : std::uint8_t {
  // NFS.
  kKeepsOpenFiles,  // A file that is deleted while open gets a name .nfsXXXX until its last close.
  kStaleHandles,    // What another node has deleted gives ESTALE, even if it is open.
  kLosesReplies,    // Renames, links and removals happen, and then fail as a second try would.
  kNoEntryTypes,    // A listing says DT_UNKNOWN.
  // Mounted buckets.
  kNoFolderRename,
  kNoRename,
  kNoUnlink,
  kNoLinks,
  kNoChmod,
  kFixedModes,  // Every folder shows as 755, and every file as 644.
  kNoFsync,
  kWritesInSequence,
  kFsyncEndsWriting,
};

inline Quirk quirk_named(const std::string& name) {
  using enum Quirk;
  const std::map<std::string, Quirk> quirks{{"keeps-open-files", kKeepsOpenFiles},
                                            {"stale-handles", kStaleHandles},
                                            {"loses-replies", kLosesReplies},
                                            {"no-entry-types", kNoEntryTypes},
                                            {"no-folder-rename", kNoFolderRename},
                                            {"no-rename", kNoRename},
                                            {"no-unlink", kNoUnlink},
                                            {"no-links", kNoLinks},
                                            {"no-chmod", kNoChmod},
                                            {"fixed-modes", kFixedModes},
                                            {"no-fsync", kNoFsync},
                                            {"writes-in-sequence", kWritesInSequence},
                                            {"fsync-ends-writing", kFsyncEndsWriting}};
  return quirks.at(name);
}

}  // namespace imitation
