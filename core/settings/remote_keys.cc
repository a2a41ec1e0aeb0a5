#include "core/settings/remote_keys.h"

#include <algorithm>
#include <vector>

#include "core/base/text.h"

namespace stage {
namespace {

constexpr std::string_view kTierPrefix = "tiers.";

std::string text_of(const FieldMap& fields, std::string_view field) {
  const Assignment* assignment = find_field(fields, field);
  return assignment != nullptr ? assignment->text : "";
}

void check_kind(const FieldMap& fields) {
  if (fields.contains("ssh") == fields.contains("rclone")) {
    fields.begin()->second.refuse("a remote needs either ssh or rclone",
                                  "give it exactly one of the two");
  }
  for (const std::string field : {"shell", "program", "group"}) {
    if (fields.contains(field) && !fields.contains("ssh")) {
      fields.at(field).refuse("only an ssh remote has a " + field, "remove it");
    }
  }
  if (fields.contains("program") && text_of(fields, "shell") == "false") {
    fields.at("program").refuse("a host with no shell runs no program of ours", "remove it");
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
  Remote remote{.name = name,
                .ssh = text_of(fields, "ssh"),
                .shell = text_of(fields, "shell") != "false",
                .program = text_of(fields, "program"),
                .rclone = text_of(fields, "rclone")};
  if (fields.contains("group")) remote.group = text_of(fields, "group");
  for (const auto& [field, assignment] : fields) {
    if (!field.starts_with(kTierPrefix)) continue;
    remote.tiers[field.substr(kTierPrefix.size())] = path_of_tier(remote, assignment);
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

}  // namespace stage
