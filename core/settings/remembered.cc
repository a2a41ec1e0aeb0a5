#include "core/settings/remembered.h"

#include <algorithm>
#include <set>

#include "core/base/text.h"
#include "core/settings/keys.h"

namespace stage {
namespace {

constexpr const char* kOrigin = "stage track";

bool is_fixed_tier_key(const Assignment& assignment) {
  return assignment.section == KeySection::kTiers &&
         key_of(assignment).rules.tracking == Tracking::kFixed;
}

// The tiers that `rescue_to` names for any tier that ends.
std::set<std::string> targets_of_ends(const Layer& all) {
  std::set<std::string> ending;
  std::set<std::string> targets;
  for (const Assignment& one : all) {
    if (one.field == "ends") ending.insert(one.subject);
  }
  for (const Assignment& one : all) {
    if (one.field != "rescue_to" || !ending.contains(one.subject)) continue;
    for (const std::string& name : split(one.text, ", ")) targets.insert(name);
  }
  return targets;
}

}  // namespace

RememberedSettings Settings::remembered() const {
  RememberedSettings result;
  const auto store = [&](const std::string& key, const std::string& text) {
    if (!text.empty()) result.values[key] = text;
  };
  store(kNamedFileKey, named_file);
  store(kUserFileKey, user_file);
  Settings copy = *this;
  for (const SettingKey& key : keys_of(KeySection::kTop)) {
    if (key.rules.tracking == Tracking::kFixed) store(key.name, key.exact_text(&copy));
  }
  for (Tier& tier : copy.tiers) {
    std::erase_if(tier.rescue_to, [&](const std::string& name) { return !find_tier(name); });
    for (const SettingKey& key : keys_of(KeySection::kTiers)) {
      const std::string name = Assignment{KeySection::kTiers, tier.name, key.name}.key();
      // An implied value is worked out again in each sweep, since what implies it may be edited.
      if (key.rules.tracking == Tracking::kFixed ||
          (key.rules.tracking == Tracking::kOverridable && !implied.contains(name)))
        store(name, key.exact_text(&tier));
    }
  }
  return result;
}

RememberedLayers remembered_layers(const RememberedSettings& remembered) {
  RememberedLayers layers;
  for (const auto& [name, text] : remembered.values) {
    const SettingKey* key = find_key(KeySection::kTop, name);
    if (key != nullptr && key->rules.tracking == Tracking::kFixed)
      layers.fixed.push_back(interpret({KeySection::kTop, "", name, text, kOrigin}));
    const std::vector<std::string> parts = split(name, ".");
    if (parts.size() != 3 || parts[0] != "tiers") continue;
    key = find_key(KeySection::kTiers, parts[2]);
    if (key == nullptr || key->rules.tracking == Tracking::kNotStored) continue;
    Assignment assignment{KeySection::kTiers, lower_case(parts[1]), parts[2], text, kOrigin};
    if (assignment.field != "path") {
      assignment = interpret(assignment);
    } else if (text.starts_with('/')) {
      assignment.is_literal = true;
    } else {
      assignment.refuse(quote(text) + " is not an absolute path", "run `stage track` again");
    }
    (is_fixed_tier_key(assignment) ? layers.fixed : layers.overridable).push_back(assignment);
  }
  return layers;
}

Layer with_fixed_tiers(Layer all, const Layer& fixed) {
  std::set<std::string> present;
  for (const Assignment& assignment : fixed) {
    if (assignment.field == "path") present.insert(assignment.subject);
  }
  std::erase_if(all, [&](const Assignment& assignment) {
    return is_fixed_tier_key(assignment) && present.contains(assignment.subject);
  });
  const std::set<std::string> targets = targets_of_ends(all);
  for (Assignment& assignment : all) {
    if (!is_fixed_tier_key(assignment) || assignment.field != "path") continue;
    // Such a tier is usually added long after `track`. Only a variable could make it another
    // project's.
    if (targets.contains(assignment.subject) && assignment.text.find('$') == std::string::npos)
      continue;
    assignment.text.clear();
    assignment.origin = kOrigin;
    assignment.is_literal = true;
  }
  return stack_layers({all, fixed});
}

}  // namespace stage
