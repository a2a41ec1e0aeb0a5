#include "core/settings/profile.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "core/settings/document.h"
#include "core/settings/settings_file.h"
#include "io/base/error.h"

namespace stage {
namespace {

struct ProfileText {
  std::string_view name;
  std::string_view yaml;
};

constexpr ProfileText kProfiles[] = {
#include "site_profiles.inc"
};

Profile parse_profile(const ProfileText& text) {
  const std::string origin = "site " + std::string(text.name);
  YamlNode root = parse_document(text.yaml, origin);
  const auto about = std::ranges::find(root.children, "profile", &YamlNode::key);
  STAGE_CHECK(about != root.children.end());

  Profile profile;
  for (const YamlNode& member : about->children) {
    if (member.key == "folder") {
      profile.folder = member.text;
    } else if (member.key == "variables") {
      for (const YamlNode& variable : member.children) profile.variables.push_back(variable.text);
    } else if (member.key == "variables_win") {
      profile.variables_win = member.text == "true";
    } else if (member.key == "work_variable") {
      profile.work_variable = member.text;
    } else {
      STAGE_CHECK(member.key == "project_is_account");
      profile.project_is_account = member.text == "true";
    }
  }
  root.children.erase(about);
  profile.layer = assignments_in(root, origin);
  for (Assignment& assignment : profile.layer) assignment.origin = origin;
  return profile;
}

}  // namespace

std::vector<std::string> profile_names() {
  std::vector<std::string> names;
  for (const ProfileText& profile : kProfiles) names.emplace_back(profile.name);
  return names;
}

const Profile& built_in_profile(const std::string& name) {
  // A sweep reads the settings once for each project, and a daemon again and again.
  static const std::map<std::string_view, Profile> kParsed = [] {
    std::map<std::string_view, Profile> parsed;
    for (const ProfileText& text : kProfiles) parsed[text.name] = parse_profile(text);
    return parsed;
  }();
  return kParsed.at(name);
}

}  // namespace stage
