#include "core/settings/profile.h"

#include <algorithm>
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

}  // namespace

std::vector<std::string> profile_names() {
  std::vector<std::string> names;
  for (const ProfileText& profile : kProfiles) names.emplace_back(profile.name);
  return names;
}

Profile built_in_profile(const std::string& name) {
  const ProfileText* text = std::ranges::find(kProfiles, name, &ProfileText::name);
  STAGE_CHECK(text != std::end(kProfiles));
  const std::string origin = "site " + name;
  YamlNode root = parse_document(text->yaml, origin);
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

}  // namespace stage
