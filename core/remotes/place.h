#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/remotes/transport.h"
#include "io/base/error.h"

namespace stage {

// A place on a remote, which need not exist.
struct RemotePlace {
  std::shared_ptr<Transport> transport;
  std::string path;
  std::string tier;  // The remote's innermost tier that holds it, if any does.

  std::string location() const { return transport->describe(path); }
  Error absence() const;

  // Of its tier; else "/".
  std::string root() const;
  // Whether it is laid out as a tier is: a tier's own folder, or the top of an rclone remote.
  bool is_tier() const;
  // Whether others may read what is put there, whatever its modes were: a group, or a bucket's
  // users.
  bool may_have_other_readers() const;

  // Throws Failure::kUsage for a name that the transport cannot carry.
  RemotePlace below(const std::string& relative) const;
  RemotePlace parent() const;

  // For a copy that is there already, which a killed run may have published or mended.
  void make_durable() const;
};

// The place of REMOTE, REMOTE:path, REMOTE:tier[/path] or [user@]host:/path, or of a name in
// `names:` for one. Nothing for any other location. Reaches no host.
std::optional<RemotePlace> locate_remote(Context& context, const std::string& location);

// Where a command is told to put an item, if that is on a remote.
struct RemoteWhere {
  RemotePlace folder;
  bool is_tier = false;  // `folder` is the usual one in a tier.
};

// An ssh remote's name alone stands for its tier `usual_tier`.
std::optional<RemoteWhere> locate_remote_where(Context& context, const std::string& where,
                                               const std::string& usual_tier,
                                               const std::string& usual_folder);

// The remote that the settings have for the ssh destination `host`, or else one made up for it.
Remote remote_for_host(const Settings& settings, const std::string& host);

}  // namespace stage
