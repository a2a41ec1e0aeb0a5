#include "core/settings/resolve.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/text.h"
#include "core/settings/expansion.h"
#include "core/settings/keys.h"
#include "core/settings/layout_values.h"
#include "core/settings/remote_keys.h"
#include "core/settings/tier_keys.h"

namespace stage {
namespace {

// Picks the winning assignment of each key, and builds the Settings section by section.
class Resolver {
 public:
  Resolver(const Layer& assignments, const Environment& environment) : environment_(environment) {
    for (const Assignment& assignment : assignments) {
      sections_[assignment.section][assignment.subject][assignment.field] = assignment;
    }
    for (const auto& [name, fields] : sections_[KeySection::kTiers]) {
      if (fields.contains("path") && !is_tier(name)) tier_names_.push_back(name);
    }
  }

  Settings resolve() {
    for (const auto& [name, fields] : sections_[KeySection::kTiers]) {
      if (is_tier(name)) continue;
      fields.begin()->second.refuse("there is no tier " + quote(name) + ", as it has no path",
                                    suggest(name, tier_names_) + " (a new tier needs a 'path')");
    }
    add_top(sections_[KeySection::kTop][""]);
    imply_tier_keys(sections_[KeySection::kTiers], environment_);
    for (const std::string& name : tier_names_) add_tier(name, sections_[KeySection::kTiers][name]);
    for (auto& [name, fields] : sections_[KeySection::kNames]) add_name(name, fields);
    for (const auto& [name, fields] : sections_[KeySection::kRemotes]) add_remote(name, fields);
    for (const auto& [name, fields] : sections_[KeySection::kTiers]) check_rescue_to(name, fields);
    for (const auto& [name, fields] : sections_[KeySection::kLayouts]) {
      settings_.layouts.push_back(resolve_layout(fields));
      list_in_force(KeySection::kLayouts, fields);
    }
    return std::move(settings_);
  }

 private:
  bool is_tier(const std::string& name) const { return std::ranges::count(tier_names_, name) > 0; }

  void list_in_force(KeySection section, const FieldMap& fields) {
    for (const SettingKey& key : keys_of(section)) {
      if (const Assignment* assignment = find_field(fields, key.name)) {
        settings_.in_force.push_back({assignment->key(), assignment->text, assignment->origin});
      }
    }
  }

  void require_tier(const Assignment& assignment, const std::string& name) const {
    if (!is_tier(name))
      assignment.refuse("there is no tier " + quote(name), suggest(name, tier_names_));
  }

  void add_top(const FieldMap& fields) {
    settings_ = filled_from<Settings>(fields);
    require_tier(fields.at("pull_to"), settings_.pull_to);
    require_tier(fields.at("promote_to"), settings_.promote_to);
    list_in_force(KeySection::kTop, fields);
  }

  void add_tier(const std::string& name, FieldMap& fields) {
    const Expansion expansion = tier_path(fields, environment_);
    auto tier = filled_from<Tier>(fields);
    tier.name = name;
    tier.path = expansion.text;
    for (const auto& [field, assignment] : fields) {
      if (assignment.is_implied) settings_.implied.insert(assignment.key());
    }
    tier.is_purge_assumed = tier.purge_after && fields.at("purge_after").origin == "default";
    if (tier.is_purge_assumed) settings_.implied.insert("tiers." + name + ".purge_after");
    if (!fields.contains("rescue_to")) settings_.implied.insert("tiers." + name + ".rescue_to");

    Assignment& path = fields.at("path");
    if (expansion.fault.empty()) {
      path.text = expansion.text;
      settings_.tiers.push_back(std::move(tier));
    } else {
      path.text = "absent: " + expansion.fault;
      settings_.absent_tiers[name] = expansion.variable;
      settings_.unusable["tiers." + name] = expansion.fault;
    }
    list_in_force(KeySection::kTiers, fields);
  }

  void check_rescue_to(const std::string& name, const FieldMap& fields) const {
    const auto tier = filled_from<Tier>(fields);
    for (const std::string& target : tier.rescue_to) {
      const Assignment& rescue_to = fields.at("rescue_to");
      if (const Remote* remote = find_remote(settings_, target.substr(0, target.find(':')))) {
        check_remote_target(settings_, *remote, target, rescue_to);
        continue;
      }
      require_tier(rescue_to, target);
      if (target == name) {
        rescue_to.refuse("a tier cannot be rescued to itself", "name a tier that is not purged");
      }
    }
  }

  // Returns `location` with its tier or remote in lower case. Any other prefix must be a host,
  // which an absolute path follows.
  std::string with_checked_prefix(const Assignment& name, const std::string& location) {
    const std::string prefix = lower_case(location_prefix(location));
    const std::string rest = location.substr(prefix.size());
    if (is_tier(prefix) || prefix == "hf" || sections_[KeySection::kRemotes].contains(prefix)) {
      return prefix + rest;
    }
    if (prefix.empty() || rest.starts_with(":/")) return location;
    name.refuse("there is no tier or remote " + quote(prefix), suggest(prefix, tier_names_));
  }

  void add_name(const std::string& name, FieldMap& fields) {
    Assignment& location = fields.at("");
    const Expansion expansion = expand_location(location.text, environment_);
    if (expansion.fault.empty()) {
      location.text = settings_.names[name] = with_checked_prefix(location, expansion.text);
    } else {
      location.text = "unusable: " + expansion.fault;
      settings_.unusable[location.key()] = expansion.fault;
    }
    list_in_force(KeySection::kNames, fields);
  }

  void add_remote(const std::string& name, const FieldMap& fields) {
    if (is_tier(name)) {
      fields.begin()->second.refuse("a tier has the same name", "rename the remote");
    }
    settings_.remotes.push_back(resolve_remote(name, fields));
    list_in_force(KeySection::kRemotes, fields);
    for (const auto& [tier, path] : settings_.remotes.back().tiers) {
      const Assignment& assignment = fields.at(std::string(kRemoteTierPrefix) + tier);
      settings_.in_force.push_back({assignment.key(), path, assignment.origin});
    }
  }

  const Environment& environment_;
  std::map<KeySection, SubjectMap> sections_;
  std::vector<std::string> tier_names_{"home", "work", "scratch", "fast", "local", "ram"};
  Settings settings_;
};

}  // namespace

Settings resolve_settings(const Layer& assignments, const Environment& environment) {
  return Resolver(assignments, environment).resolve();
}

}  // namespace stage
