#include "core/records/shell_settings.h"

#include "core/base/escape.h"
#include "core/records/cluster.h"
#include "policies/run_identity.h"

namespace stage {
namespace {

using Texts = std::map<std::string, std::string>;

nlohmann::ordered_json encode_texts(const Texts& texts) {
  auto json = nlohmann::ordered_json::object();
  for (const auto& [key, text] : texts) json[key] = escape_name(text);
  return json;
}

Texts decode_texts(const StoredJson& json) {
  Texts texts;
  for (const std::string& key : json.keys()) texts[key] = json.text(key.c_str());
  return texts;
}

}  // namespace

ShellSettings ShellSettings::decode(const StoredJson& json) {
  return {RememberedSettings{decode_texts(json.object("settings"))},
          decode_texts(json.object("variables")), decode_texts(json.object("mounts"))};
}

void ShellSettings::encode(nlohmann::ordered_json& json) const {
  json["settings"] = encode_texts(settings.values);
  json["variables"] = encode_texts(variables);
  json["mounts"] = encode_texts(mounts);
}

bool is_same_project(Context& context, const ShellSettings& a, const ShellSettings& b) {
  const auto ours = a.settings.values.find("tiers.work.path");
  const auto theirs = b.settings.values.find("tiers.work.path");
  if (ours == a.settings.values.end() || theirs == b.settings.values.end() ||
      ours->second == theirs->second)
    return true;
  std::vector<Rename> moves;
  for (const auto& [from, to] : moved_tiers(context)) moves.push_back({from, to});
  const auto root_now = [&](const std::string& path) {
    return renamed(moves, resolve_tier(context.caller, context.disk, path, "the tier work"));
  };
  return root_now(ours->second) == root_now(theirs->second);
}

}  // namespace stage
