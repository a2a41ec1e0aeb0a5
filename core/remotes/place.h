#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/remotes/transport.h"
#include "io/base/error.h"

namespace stage {

// A path on a remote, with the transport that reaches it. Nothing need exist at the path.
struct RemotePlace {
  std::shared_ptr<Transport> transport;
  std::string path;
  std::string tier;  // The innermost of the remote's tiers that holds the path; may be empty.

  std::string location() const { return transport->describe(path); }
  Error absence() const;  // The error that says that nothing is there.

  // The path of the tier, or "/" outside the tiers.
  std::string root() const;
  // Whether this is the root of a tier or the top of an object store. Those get the usual folders.
  bool is_tier() const;
  // Whether a group or the users of a bucket can read a copy here, even of a private source.
  bool may_have_other_readers() const;

  // Throws Failure::kUsage for a name that the transport cannot handle.
  RemotePlace below(const std::string& relative) const;
  RemotePlace parent() const;

  // Syncs a copy that is already there. The run that published or repaired it may have been killed
  // before it synced.
  void make_durable() const;
};

// Parses REMOTE, REMOTE:path, REMOTE:tier[/path], [user@]host:/path, or a name that the setting
// `names` gives to one of those. Returns nothing for any other location. Contacts no host.
std::optional<RemotePlace> locate_remote(Context& context, const std::string& location);

// The folder on a remote in which `--to` tells a command to put an item.
struct RemoteTargetFolder {
  RemotePlace folder;
  bool is_tier = false;  // Whether the user named a tier, so that `folder` is its usual folder.
};

// Parses the value of `--to`, and returns nothing unless it is on a remote. A remote's name alone
// stands for its tier `usual_tier`, and a tier stands for `usual_folder` in it.
std::optional<RemoteTargetFolder> locate_remote_where(Context& context, const std::string& where,
                                                      const std::string& usual_tier,
                                                      const std::string& usual_folder);

// A remote for an ssh destination that the user has typed. It is taken to have a shell, unless the
// settings say otherwise for the same destination.
Remote remote_for_host(const Settings& settings, const std::string& host);

}  // namespace stage
