#include "core/settings/resolve.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/base/text.h"
#include "core/settings/expansion.h"
#include "core/settings/layout_keys.h"
#include "core/settings/remote_keys.h"
#include "core/settings/tier_keys.h"

namespace stage {
namespace {

class Resolver {
 public:
  Resolver(const std::vector<Assignment>& assignments, const Environment& environment)
      : environment_(environment) {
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
                                    "give it a path, or else " + suggest(name, tier_names_));
    }
    add_top(sections_[KeySection::kTop][""]);
    imply_tier_keys(sections_[KeySection::kTiers], environment_);
    for (const std::string& name : tier_names_) add_tier(name, sections_[KeySection::kTiers][name]);
    for (auto& [name, fields] : sections_[KeySection::kNames]) add_name(name, fields);
    for (const auto& [name, fields] : sections_[KeySection::kRemotes]) add_remote(name, fields);
    for (const auto& [name, fields] : sections_[KeySection::kLayouts]) {
      settings_.layouts.push_back(resolve_layout(fields));
      show(KeySection::kLayouts, fields);
    }
    return std::move(settings_);
  }

 private:
  bool is_tier(const std::string& name) const { return std::ranges::count(tier_names_, name) > 0; }

  void show(KeySection section, const FieldMap& fields) {
    for (const std::string& field : fields_of(section)) {
      if (const Assignment* assignment = find_field(fields, field)) {
        settings_.in_force.push_back({assignment->key(), assignment->text, assignment->origin});
      }
    }
  }

  std::string checked_tier(const Assignment& assignment, const std::string& name) const {
    if (!is_tier(name))
      assignment.refuse("there is no tier " + quote(name), suggest(name, tier_names_));
    return name;
  }

  void add_top(const FieldMap& fields) {
    settings_.site = fields.at("site").text;
    settings_.project = find_variable(environment_, kProjectVariable).value_or("");
    settings_.pull_to = checked_tier(fields.at("pull_to"), fields.at("pull_to").text);
    settings_.promote_to = checked_tier(fields.at("promote_to"), fields.at("promote_to").text);
    settings_.engine = fields.at("engine").text;
    settings_.jobs = number_of<unsigned>(fields, "jobs");
    settings_.bwlimit_bytes_per_second = number_of<std::uint64_t>(fields, "bwlimit");
    settings_.stall_after = number_of<std::chrono::seconds>(fields, "stall_after").value();
    const auto unless = [&](const char* field, const char* unset) {
      const Assignment* assignment = find_field(fields, field);
      return assignment != nullptr && assignment->text != unset ? assignment->text : "";
    };
    settings_.schedule_with = split(unless("schedule_with", "auto"), ", ");
    settings_.slurm = {unless("slurm.partition", "none"), unless("slurm.account", "none"),
                       number_of<std::chrono::seconds>(fields, "slurm.time_limit"),
                       number_of<unsigned>(fields, "slurm.cpus")};
    show(KeySection::kTop, fields);
  }

  void add_tier(const std::string& name, FieldMap& fields) {
    const Expansion expansion = tier_path(fields, environment_);
    Tier tier = tier_from(name, expansion.text, fields);
    for (const std::string& target : tier.rescue_to) {
      const Assignment& rescue_to = fields.at("rescue_to");
      if (checked_tier(rescue_to, target) == name) {
        rescue_to.refuse("a tier cannot be rescued to itself", "name a tier that is not purged");
      }
    }
    for (const auto& [field, assignment] : fields) {
      if (assignment.is_implied) settings_.implied.insert(assignment.key());
    }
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
    show(KeySection::kTiers, fields);
  }

  // `location` with its tier or remote in lower case. Any other prefix must be that of a host.
  std::string check_prefix(const Assignment& name, const std::string& location) {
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
      location.text = settings_.names[name] = check_prefix(location, expansion.text);
    } else {
      location.text = "unusable: " + expansion.fault;
      settings_.unusable[location.key()] = expansion.fault;
    }
    show(KeySection::kNames, fields);
  }

  void add_remote(const std::string& name, const FieldMap& fields) {
    if (is_tier(name)) {
      fields.begin()->second.refuse("a tier has the same name", "rename the remote");
    }
    settings_.remotes.push_back(resolve_remote(name, fields));
    show(KeySection::kRemotes, fields);
    for (const auto& [tier, path] : settings_.remotes.back().tiers) {
      const Assignment& assignment = fields.at("tiers." + tier);
      settings_.in_force.push_back({assignment.key(), path, assignment.origin});
    }
  }

  const Environment& environment_;
  std::map<KeySection, Subjects> sections_;
  std::vector<std::string> tier_names_{"home", "work", "scratch", "fast", "local"};
  Settings settings_;
};

}  // namespace

Settings resolve_settings(const std::vector<Assignment>& assignments,
                          const Environment& environment) {
  return Resolver(assignments, environment).resolve();
}

}  // namespace stage
