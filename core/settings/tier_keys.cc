#include "core/settings/tier_keys.h"

#include <algorithm>

#include "core/base/text.h"
#include "io/base/path.h"

namespace stage {
namespace {

using std::chrono::seconds;

constexpr seconds kRescueBefore = std::chrono::days(7);

bool is_on(const FieldMap& fields, const char* field) { return fields.at(field).text == "true"; }

Packing packing_of(const FieldMap& fields) {
  const Assignment* compress = find_field(fields, "compress");
  if (compress == nullptr || compress->text == "false") return Packing::kPlain;
  return compress->text == "zstd" ? Packing::kZstd : Packing::kTensor;
}

std::vector<std::string> list_of(const FieldMap& fields, std::string_view field) {
  const Assignment* list = find_field(fields, field);
  if (list == nullptr || list->text == "none") return {};
  return split(list->text, ", ");
}

void imply(FieldMap& fields, const char* field, const std::string& text,
           const std::string& origin = "default") {
  if (fields.contains(field)) return;
  Assignment assignment =
      interpret({KeySection::kTiers, fields.at("path").subject, field, text, origin});
  assignment.is_implied = true;
  fields.emplace(field, assignment);
}

void imply(FieldMap& fields, const char* field, seconds duration) {
  imply(fields, field, std::to_string(duration.count()) + "s");
}

bool are_in_one_file(const Assignment& one, const Assignment& other) {
  const std::size_t colon = one.origin.rfind(':');
  return colon != std::string::npos && other.origin.starts_with(one.origin.substr(0, colon + 1));
}

void imply_lasting(const std::string& name, FieldMap& fields) {
  if (!number_of<seconds>(fields, "purge_after")) {
    return imply(fields, "lasting",
                 name == "home" || name == "work" || name == "fast" ? "true" : "false");
  }
  const Assignment& purge = fields.at("purge_after");
  if (const Assignment* lasting = find_field(fields, "lasting");
      lasting && is_on(fields, "lasting")) {
    if (are_in_one_file(*lasting, purge)) {
      lasting->refuse("a tier that is purged cannot be lasting", "leave out one of the two keys");
    }
    fields.erase("lasting");
  }
  imply(fields, "lasting", "false", purge.origin);
}

void imply_rescue(FieldMap& fields, const Subjects& tiers) {
  const std::optional<seconds> purge_after = number_of<seconds>(fields, "purge_after");
  if (!purge_after) return;
  imply(fields, "rescue_before", std::clamp(*purge_after / 2, seconds(1), kRescueBefore));
  std::vector<std::string> lasting;
  for (const char* name : {"work", "fast"}) {
    if (is_on(tiers.at(name), "lasting")) lasting.emplace_back(name);
  }
  imply(fields, "rescue_to", lasting.empty() ? "none" : join_list(lasting));
}

// A ban on removal is about the storage, so it holds for a tier inside another one too.
void imply_auto_remove(FieldMap& fields, const Subjects& tiers, const Environment& environment) {
  const std::string path = tier_path(fields, environment).text;
  const Assignment* innermost = nullptr;
  std::size_t innermost_size = 0;
  for (const auto& [name, other] : tiers) {
    const Assignment* rule = find_field(other, "auto_remove");
    if (rule == nullptr || rule->is_implied || path.empty()) continue;
    const std::string around = tier_path(other, environment).text;
    if (around.size() <= innermost_size || !is_within(path, around)) continue;
    innermost = rule;
    innermost_size = around.size();
  }
  if (innermost != nullptr) imply(fields, "auto_remove", innermost->text, innermost->origin);
  imply(fields, "auto_remove", "true");
}

}  // namespace

void imply_tier_keys(Subjects& tiers, const Environment& environment) {
  const Tier usual;
  for (auto& [name, fields] : tiers) {
    if (const Assignment* group = find_field(fields, "group")) {
      imply(fields, "shared", "true", group->origin);
    }
    imply(fields, "shared", "false");
    imply(fields, "lease", usual.lease);
    imply(fields, "keep_trash", usual.keep_trash);
    imply(fields, "quota", join_list(usual.quota));
    imply_lasting(name, fields);
    imply_auto_remove(fields, tiers, environment);
  }
  for (auto& [name, fields] : tiers) imply_rescue(fields, tiers);
}

Expansion tier_path(const FieldMap& fields, const Environment& environment) {
  const Assignment& path = fields.at("path");
  if (!path.is_literal) return expand_path(path.text, environment);
  return {.text = path.text, .fault = path.text.empty() ? "`stage track` did not find it" : ""};
}

Tier tier_from(const std::string& name, const std::string& path, const FieldMap& fields) {
  const Assignment* group = find_field(fields, "group");
  const Assignment* command = find_field(fields, "quota_command");
  return {
      .name = name,
      .path = path,
      .shared = is_on(fields, "shared"),
      .group = group != nullptr ? std::optional(group->text) : std::nullopt,
      .purge_after = number_of<seconds>(fields, "purge_after"),
      .rescue_before = number_of<seconds>(fields, "rescue_before"),
      .rescue_to = list_of(fields, "rescue_to"),
      .budget_bytes = number_of<std::uint64_t>(fields, "budget"),
      .max_files = number_of<std::uint64_t>(fields, "max_files"),
      .lease = number_of<seconds>(fields, "lease").value(),
      .lasting = is_on(fields, "lasting"),
      .auto_remove = is_on(fields, "auto_remove"),
      .keep_trash = number_of<seconds>(fields, "keep_trash").value(),
      .compress = packing_of(fields),
      .quota = list_of(fields, "quota"),
      .quota_command = command != nullptr && command->text != "none" ? command->text : "",
  };
}

}  // namespace stage
