#include "core/settings/remembered.h"

#include <algorithm>
#include <set>

#include "core/base/text.h"

namespace stage {
namespace {

constexpr const char* kOrigin = "stage track";

bool is_fixed(const Assignment& assignment) {
  return assignment.section == KeySection::kTiers &&
         (assignment.field == "path" || assignment.field == "shared" ||
          assignment.field == "group");
}

std::string text_of(bool value) { return value ? "true" : "false"; }

// In seconds, since the usual spelling is rounded.
std::string text_of(std::chrono::seconds value) { return std::to_string(value.count()) + "s"; }

std::string text_of(const std::vector<std::string>& list) {
  return list.empty() ? "none" : join_list(list);
}

std::map<std::string, std::string> fields_to_remember(const Tier& tier, const Settings& settings) {
  std::vector<std::string> rescue_to = tier.rescue_to;
  std::erase_if(rescue_to, [&](const std::string& name) { return !settings.find_tier(name); });
  std::map<std::string, std::string> fields{
      {"path", tier.path},
      {"shared", text_of(tier.shared)},
      {"lasting", text_of(tier.lasting)},
      {"purge_after", tier.purge_after ? text_of(*tier.purge_after) : "never"},
      {"rescue_to", text_of(rescue_to)},
      {"lease", text_of(tier.lease)},
      {"auto_remove", text_of(tier.auto_remove)},
      {"keep_trash", text_of(tier.keep_trash)},
      {"quota", text_of(tier.quota)},
  };
  if (tier.group) fields["group"] = *tier.group;
  if (tier.compress != Packing::kPlain)
    fields["compress"] = tier.compress == Packing::kZstd ? "zstd" : "true";
  if (tier.rescue_before) fields["rescue_before"] = text_of(*tier.rescue_before);
  if (!tier.quota_command.empty()) fields["quota_command"] = tier.quota_command;
  return fields;
}

}  // namespace

RememberedSettings Settings::remembered() const {
  RememberedSettings result{{{"site", site}}};
  if (!project.empty()) result.values["project"] = project;
  if (!named_file.empty()) result.values[kNamedFileKey] = named_file;
  if (!user_file.empty()) result.values[kUserFileKey] = user_file;
  for (const Tier& tier : tiers) {
    for (const auto& [field, text] : fields_to_remember(tier, *this)) {
      const Assignment assignment{KeySection::kTiers, tier.name, field};
      // What follows from other keys is worked out again, in case those are edited.
      if (is_fixed(assignment) || !implied.contains(assignment.key())) {
        result.values[assignment.key()] = text;
      }
    }
  }
  return result;
}

RememberedLayers remembered_layers(const RememberedSettings& remembered) {
  std::vector<std::string> fields = fields_of(KeySection::kTiers);
  std::erase(fields, "budget");
  std::erase(fields, "max_files");
  RememberedLayers layers;
  for (const auto& [key, text] : remembered.values) {
    if (key == "site" || key == "project") {
      layers.fixed.push_back(interpret({KeySection::kTop, "", key, text, kOrigin}));
    }
    const std::vector<std::string> parts = split(key, ".");
    if (parts.size() != 3 || parts[0] != "tiers" || std::ranges::count(fields, parts[2]) == 0) {
      continue;
    }
    Assignment assignment{KeySection::kTiers, lower_case(parts[1]), parts[2], text, kOrigin};
    if (assignment.field != "path") {
      assignment = interpret(assignment);
    } else if (text.starts_with('/')) {
      assignment.is_literal = true;
    } else {
      assignment.refuse(quote(text) + " is not an absolute path", "run `stage track` again");
    }
    (is_fixed(assignment) ? layers.fixed : layers.soft).push_back(assignment);
  }
  return layers;
}

Layer with_fixed_tiers(Layer all, const Layer& fixed) {
  std::set<std::string> present;
  for (const Assignment& assignment : fixed) {
    if (assignment.field == "path") present.insert(assignment.subject);
  }
  std::erase_if(all, [&](const Assignment& assignment) {
    return is_fixed(assignment) && present.contains(assignment.subject);
  });
  for (Assignment& assignment : all) {
    if (!is_fixed(assignment) || assignment.field != "path") continue;
    assignment.text.clear();
    assignment.origin = kOrigin;
    assignment.is_literal = true;
  }
  return stack({all, fixed});
}

}  // namespace stage
