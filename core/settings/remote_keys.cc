#include "core/settings/remote_keys.h"

#include <algorithm>
#include <vector>

#include "core/base/text.h"
#include "core/settings/keys.h"

namespace stage {
namespace {

// A remote is of exactly one kind, and has only the keys that this kind allows.
void check_kind(const FieldMap& fields) {
  std::vector<std::string> kinds;
  for (const SettingKey& key : keys_of(KeySection::kRemotes)) {
    if (key.name == key.rules.remote_kind) kinds.push_back(key.name);
  }
  if (std::ranges::count_if(kinds, [&](const auto& kind) { return fields.contains(kind); }) != 1) {
    fields.begin()->second.refuse("a remote needs either " + join_list(kinds, " or "),
                                  "set exactly one of the two");
  }
  for (const auto& [field, assignment] : fields) {
    const std::string kind(key_of(assignment).rules.remote_kind);
    if (!kind.empty() && !fields.contains(kind))
      assignment.refuse("only an " + kind + " remote can have '" + field + "'",
                        "remove this setting");
  }
}

std::string path_of_tier(const Remote& remote, const Assignment& tier) {
  const bool is_over_ssh = !remote.ssh.empty();
  if (is_over_ssh && !tier.text.starts_with('/')) {
    tier.refuse(quote(tier.text) + " is not an absolute path", "begin it with /");
  }
  return std::string(is_over_ssh ? "/" : "") + join_list(split(tier.text, "/"), "/");
}

void check_lasting(const Remote& remote, const Assignment& lasting) {
  if (lasting.text == "true" || lasting.text == "false") return;
  std::vector<std::string> choices{"true", "false"};
  for (const auto& [name, path] : remote.tiers) choices.push_back(name);
  for (const std::string& name : split(lasting.text, ", ")) {
    if (remote.tiers.contains(name)) continue;
    lasting.refuse("the remote has no tier " + quote(name), suggest(name, choices));
  }
}

}  // namespace

Remote resolve_remote(const std::string& name, const FieldMap& fields) {
  check_kind(fields);
  auto remote = filled_from<Remote>(fields);
  remote.name = name;
  if (!remote.program.empty() && !remote.shell)
    fields.at("program").refuse("stage cannot run on a host with no shell", "remove this setting");
  for (const auto& [field, assignment] : fields) {
    if (!field.starts_with(kRemoteTierPrefix)) continue;
    remote.tiers[field.substr(kRemoteTierPrefix.size())] = path_of_tier(remote, assignment);
  }
  if (const Assignment* lasting = find_field(fields, "lasting")) check_lasting(remote, *lasting);
  return remote;
}

const Remote* find_remote(const Settings& settings, std::string_view name) {
  const auto found = std::ranges::find(settings.remotes, lower_case(name), &Remote::name);
  return found == settings.remotes.end() ? nullptr : &*found;
}

bool is_lasting(const Settings& settings, const Remote& remote, const std::string& tier) {
  const auto lasting = std::ranges::find(settings.in_force, "remotes." + remote.name + ".lasting",
                                         &SettingInForce::key);
  if (lasting == settings.in_force.end()) return false;
  return lasting->value == "true" || std::ranges::count(split(lasting->value, ", "), tier) > 0;
}

void check_remote_target(const Settings& settings, const Remote& remote, const std::string& target,
                         const Assignment& rescue_to) {
  std::string tier = target.substr(std::min(remote.name.size() + 1, target.size()));
  if (tier.empty() && remote.tiers.contains(settings.promote_to)) tier = settings.promote_to;
  const std::string key = "remotes." + remote.name;
  if (tier.empty() ? !remote.ssh.empty() : !remote.tiers.contains(tier)) {
    rescue_to.refuse(
        quote(target) + " names no tier of that remote",
        "write " + remote.name + ":TIER, with a tier from the setting '" + key + ".tiers'");
  }
  if (!is_lasting(settings, remote, tier))
    rescue_to.refuse(
        quote(target) + " may be purged, as far as stage knows",
        "if it is never purged, set '" + key + ".lasting' to true or to a list of tiers");
}

}  // namespace stage
