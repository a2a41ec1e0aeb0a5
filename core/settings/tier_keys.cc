#include "core/settings/tier_keys.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/settings/keys.h"
#include "io/base/path.h"

namespace stage {
namespace {

using std::chrono::seconds;

constexpr seconds kRescueBefore = std::chrono::days(7);

// Sets a key unless it has a value already.
void imply(FieldMap& fields, const std::string& field, const std::string& text,
           const std::string& origin = "default") {
  if (fields.contains(field)) return;
  Assignment assignment =
      interpret({KeySection::kTiers, fields.at("path").subject, field, text, origin});
  assignment.is_implied = true;
  fields.emplace(field, assignment);
}

bool are_in_one_file(const Assignment& one, const Assignment& other) {
  const std::size_t colon = one.origin.rfind(':');
  return colon != std::string::npos && other.origin.starts_with(one.origin.substr(0, colon + 1));
}

// A purged tier is never lasting. If two layers disagree, the purge wins, which is the safe side.
void imply_lasting(const std::string& name, FieldMap& fields) {
  const auto tier = filled_from<Tier>(fields);
  if (!tier.purge_after) {
    if (name == "home" || name == "work" || name == "fast") imply(fields, "lasting", "true");
    return;
  }
  const Assignment& purge = fields.at("purge_after");
  if (tier.lasting) {
    const Assignment& lasting = fields.at("lasting");
    if (are_in_one_file(lasting, purge)) {
      lasting.refuse("a tier that is purged cannot be lasting",
                     "remove either 'lasting' or 'purge_after'");
    }
    fields.erase("lasting");
  }
  imply(fields, "lasting", "false", purge.origin);
}

void imply_rescue(FieldMap& fields, const SubjectMap& tiers) {
  const auto tier = filled_from<Tier>(fields);
  if (!tier.purge_after && !tier.ends) return;
  const seconds before = tier.purge_after
                             ? std::clamp(*tier.purge_after / 2, seconds(1), kRescueBefore)
                             : kRescueBefore;
  imply(fields, "rescue_before", std::to_string(before.count()) + "s");
  if (!tier.purge_after) return;
  std::vector<std::string> lasting;
  for (const char* name : {"work", "fast"}) {
    if (filled_from<Tier>(tiers.at(name)).lasting) lasting.emplace_back(name);
  }
  imply(fields, "rescue_to", lasting.empty() ? "none" : join_list(lasting));
}

// A ban on removal and an end are about the storage, so they hold for a tier inside another one
// too.
void imply_from_tier_around(FieldMap& fields, const char* field, const SubjectMap& tiers,
                            const Environment& environment) {
  const std::string path = tier_path(fields, environment).text;
  const Assignment* innermost = nullptr;
  std::size_t innermost_size = 0;
  for (const auto& [name, other] : tiers) {
    const Assignment* rule = find_field(other, field);
    if (rule == nullptr || rule->is_implied || path.empty()) continue;
    const std::string around = tier_path(other, environment).text;
    if (around.size() <= innermost_size || !is_within(path, around)) continue;
    innermost = rule;
    innermost_size = around.size();
  }
  if (innermost != nullptr) imply(fields, field, innermost->text, innermost->origin);
}

}  // namespace

void imply_tier_keys(SubjectMap& tiers, const Environment& environment) {
  Tier defaults;
  for (auto& [name, fields] : tiers) {
    if (const Assignment* group = find_field(fields, "group")) {
      imply(fields, "shared", "true", group->origin);
    }
    imply_lasting(name, fields);
    for (const char* field : {"auto_remove", "ends"})
      imply_from_tier_around(fields, field, tiers, environment);
    for (const SettingKey& key : keys_of(KeySection::kTiers)) {
      if (key.rules.shows_default) imply(fields, key.name, key.exact_text(&defaults));
    }
  }
  for (auto& [name, fields] : tiers) imply_rescue(fields, tiers);
}

Expansion tier_path(const FieldMap& fields, const Environment& environment) {
  const Assignment& path = fields.at("path");
  if (!path.is_literal) return expand_path(path.text, environment);
  return {.text = path.text, .fault = path.text.empty() ? "`stage track` did not find it" : ""};
}

}  // namespace stage
