#include "core/remotes/place.h"

#include <algorithm>
#include <cerrno>
#include <vector>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/locations/location.h"
#include "core/remotes/ssh.h"
#include "core/settings/expansion.h"
#include "core/settings/remote_keys.h"
#include "io/base/path.h"

namespace stage {
namespace {

// A location split at its colon, into the remote and the text that follows.
struct Address {
  Remote remote;
  std::string rest;
};

std::string path_of_tier(const Remote& remote, const std::string& tier) {
  const std::string& path = remote.tiers.find(tier)->second;
  return path.starts_with('/') ? path : "/" + path;
}

RemotePlace place_on(std::shared_ptr<Transport> transport, std::string path) {
  RemotePlace place{std::move(transport), std::move(path)};
  std::string why = place.transport->objection_to(place.path, true);
  if (!is_tidy_relative(place.path.substr(1))) why = "the path contains '..'";
  if (!why.empty()) {
    throw Error(Failure::kUsage, "cannot use " + printable(place.location()) + ": " + why,
                "choose another path, or another name with --as");
  }
  const Remote& remote = place.transport->remote();
  for (const auto& tier : remote.tiers) {
    const std::string root = path_of_tier(remote, tier.first);
    if (is_within(place.path, root) && root.size() >= place.root().size()) place.tier = tier.first;
  }
  return place;
}

// A local file or folder of that name wins over a remote.
bool exists_locally(Context& context, const std::string& location) {
  return !context.caller.working_folder.empty() &&
         place_at(context, context.caller.absolute(location)).status.has_value();
}

std::optional<Address> address_in(Context& context, std::string location) {
  const Settings& settings = context.settings;
  if (is_bare_name(location)) {
    const std::optional<std::string> named = settings.location_of(location);
    if (!named &&
        (find_remote(settings, location) == nullptr || exists_locally(context, location))) {
      return std::nullopt;
    }
    location = named.value_or(location + ":");
  }
  const std::string prefix(location_prefix(location));
  if (prefix.empty() || prefix == "hf" || settings.is_tier(prefix)) return std::nullopt;
  const std::string rest = location.substr(prefix.size() + 1);
  if (const Remote* remote = find_remote(settings, prefix)) return Address{*remote, rest};
  const bool is_on_host = is_ssh_host(prefix) && rest.starts_with('/') && !rest.starts_with("//");
  if (!is_on_host || exists_locally(context, location)) return std::nullopt;
  return Address{remote_for_host(settings, prefix), rest};
}

std::shared_ptr<Transport> open_transport(Context& context, const Remote& remote) {
  if (context.caller.open_transport) return context.caller.open_transport(context, remote);
  return (remote.ssh.empty() ? make_rclone_transport : make_ssh_transport)(context, remote);
}

RemotePlace place_of(Context& context, const Address& address) {
  const Remote& remote = address.remote;
  std::string path = address.rest;
  const std::string first = lower_case(path.substr(0, path.find_first_of("/:")));
  if (remote.tiers.contains(first)) {
    path = path_of_tier(remote, first) + "/" + path.substr(std::min(first.size() + 1, path.size()));
  } else if (!remote.ssh.empty() && !path.starts_with('/')) {
    std::vector<std::string> tiers;
    for (const auto& tier : remote.tiers) tiers.push_back(tier.first);
    throw Error(Failure::kUsage,
                remote.name + ":" + printable(path) +
                    " is neither an absolute path nor in a tier of that remote",
                tiers.empty() ? "begin the path with /, or add the setting 'remotes." +
                                    remote.name + ".tiers'"
                              : suggest(first, tiers) + " (or begin the path with /)");
  }
  return place_on(open_transport(context, remote), "/" + join_list(split_path(path), "/"));
}

}  // namespace

Error RemotePlace::absence() const { return Error::from_errno(ENOENT, "find", location()); }

std::string RemotePlace::root() const {
  return tier.empty() ? "/" : path_of_tier(transport->remote(), tier);
}

bool RemotePlace::is_tier() const {
  return path == root() && (!tier.empty() || !transport->is_file_system());
}

bool RemotePlace::may_have_other_readers() const {
  return transport->remote().group || !transport->is_file_system();
}

RemotePlace RemotePlace::below(const std::string& relative) const {
  return place_on(transport, join(path, relative));
}

RemotePlace RemotePlace::parent() const { return place_on(transport, parent_of(path)); }

void RemotePlace::make_durable() const {
  transport->sync(path);
  transport->sync_name(path);
}

std::optional<RemotePlace> locate_remote(Context& context, const std::string& location) {
  const std::optional<Address> address = address_in(context, location);
  return address ? std::optional(place_of(context, *address)) : std::nullopt;
}

std::optional<RemoteTargetFolder> locate_remote_where(Context& context, const std::string& where,
                                                      const std::string& usual_tier,
                                                      const std::string& usual_folder) {
  if (is_bare_name(where) && context.settings.is_tier(where)) return std::nullopt;
  const bool is_its_name = find_remote(context.settings, where) != nullptr;
  std::optional<Address> address = address_in(context, is_its_name ? where + ":" : where);
  if (!address) return std::nullopt;
  if (address->rest.empty() && address->remote.tiers.contains(usual_tier)) {
    address->rest = usual_tier;
  }
  const RemotePlace place = place_of(context, *address);
  if (!place.is_tier() || address->rest.starts_with('/')) return RemoteTargetFolder{place};
  return RemoteTargetFolder{place.below(usual_folder), true};
}

Remote remote_for_host(const Settings& settings, const std::string& host) {
  const auto same = std::ranges::find(settings.remotes, host, &Remote::ssh);
  return {.name = host, .ssh = host, .shell = same == settings.remotes.end() || same->shell};
}

}  // namespace stage
