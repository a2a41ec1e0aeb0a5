#include "core/settings/keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include "core/base/text.h"
#include "core/settings/expansion.h"
#include "core/settings/layout_values.h"
#include "core/settings/values.h"
#include "io/base/error.h"

namespace stage {
namespace {

// These write a field's value so that its parser gives the same value back.
std::string exact(const std::string& value, const char* /*unset*/) { return value; }
std::string exact(bool value, const char* /*unset*/) { return value ? "true" : "false"; }
std::string exact(std::uint64_t value, const char* /*unset*/) { return std::to_string(value); }
std::string exact(unsigned value, const char* /*unset*/) { return std::to_string(value); }
std::string exact(std::chrono::seconds value, const char* /*unset*/) {
  return fmt::format("{}s", value.count());  // format_duration() would round.
}
std::string exact(Packing value, const char* /*unset*/) {
  if (value == Packing::kPlain) return {};
  return value == Packing::kZstd ? "zstd" : "true";
}
std::string exact(const std::vector<std::string>& list, const char* unset) {
  return list.empty() ? unset : join_list(list);
}
template <typename T>
std::string exact(const std::optional<T>& value, const char* unset) {
  return value ? exact(*value, unset) : unset;
}

template <typename Owner>
Owner& object_of(KeyOwner owner) {
  if constexpr (std::is_same_v<Owner, SlurmSettings>) {
    return std::get<Settings*>(owner)->slurm;
  } else {
    return *std::get<Owner*>(owner);
  }
}

// Declares a key that fills no field by itself, because its value needs other keys or variables.
template <typename Value>
SettingKey key(const char* name, Value (*parse)(std::string&), KeyRules rules = {}) {
  return {name, rules, std::is_same_v<Value, std::vector<std::string>>, [parse](std::string& text) {
            parse(text);
            return FieldSetter();
          }};
}

// Declares a key whose parsed value goes to `field`. The compiler checks that their types fit.
template <typename Value, typename Owner, typename Field>
SettingKey key(const char* name, Value (*parse)(std::string&), Field Owner::* field,
               KeyRules rules = {}) {
  const char* unset = rules.unset != nullptr ? rules.unset : "";
  SettingKey declared = key(name, parse, rules);
  declared.parse = [=](std::string& text) -> FieldSetter {
    Field value{};
    if (text != unset) value = parse(text);
    return [field, value](KeyOwner owner) { object_of<Owner>(owner).*field = value; };
  };
  declared.exact_text = [=](KeyOwner owner) {
    return exact(object_of<Owner>(owner).*field, unset);
  };
  return declared;
}

std::vector<SettingKey> top_keys() {
  return {
      key("site", read_site, &Settings::site, {.tracking = Tracking::kFixed}),
      key("project", read_project, &Settings::project,
          {.unset = "auto", .tracking = Tracking::kFixed, .variable = kProjectVariable}),
      key("pull_to", read_tier_name, &Settings::pull_to, {.shows_default = true}),
      key("promote_to", read_tier_name, &Settings::promote_to, {.shows_default = true}),
      key("engine", read_engine, &Settings::engine,
          {.shows_default = true, .flag = {"auto|uring|threads", "How I/O is done"}}),
      key("jobs", read_jobs, &Settings::jobs,
          {.unset = "auto",
           .shows_default = true,
           .flag = {"N", "Work on at most N files and N pieces at once"}}),
      key("bwlimit", read_rate, &Settings::bwlimit_bytes_per_second,
          {.unset = "none",
           .shows_default = true,
           .flag = {"RATE", "Read at most this much a second, as in 200M"}}),
      key("stall_after", read_duration, &Settings::stall_after, {.shows_default = true}),
      key("schedule_with", read_schedulers, &Settings::schedule_with, {.unset = "auto"}),
      key("slurm.partition", read_slurm_name, &SlurmSettings::partition, {.unset = "none"}),
      key("slurm.account", read_slurm_name, &SlurmSettings::account, {.unset = "none"}),
      key("slurm.time_limit", read_time_limit, &SlurmSettings::time_limit, {.unset = "none"}),
      key("slurm.cpus", read_jobs, &SlurmSettings::cpus, {.unset = "auto"}),
  };
}

std::vector<SettingKey> tier_keys() {
  // A sweep must use the budgets of its own day, so they are not stored.
  const KeyRules budget{.unset = "none", .in_project_file = true, .tracking = Tracking::kNotStored};
  return {
      key("path", read_path, &Tier::path, {.tracking = Tracking::kFixed}),
      key("shared", read_switch, &Tier::shared,
          {.shows_default = true, .tracking = Tracking::kFixed}),
      key("group", read_group, &Tier::group, {.tracking = Tracking::kFixed}),
      key("budget", read_budget, &Tier::budget_bytes, budget),
      key("max_files", read_file_limit, &Tier::max_files, budget),
      key("quota", read_quota_sources, &Tier::quota, {.unset = "none", .shows_default = true}),
      key("quota_command", read_command, &Tier::quota_command, {.unset = "none"}),
      key("lease", read_duration, &Tier::lease, {.shows_default = true}),
      key("auto_remove", read_switch, &Tier::auto_remove, {.shows_default = true}),
      key("keep_trash", read_trash_term, &Tier::keep_trash, {.shows_default = true}),
      key("compress", read_packing, &Tier::compress),
      key("lasting", read_switch, &Tier::lasting, {.shows_default = true}),
      key("purge_after", read_long_duration, &Tier::purge_after, {.unset = "never"}),
      key("rescue_before", read_long_duration, &Tier::rescue_before),
      key("rescue_to", read_words, &Tier::rescue_to, {.unset = "none"}),
  };
}

std::vector<SettingKey> remote_keys() {
  return {
      key("ssh", read_ssh_host, &Remote::ssh, {.remote_kind = "ssh"}),
      key("shell", read_switch, &Remote::shell, {.remote_kind = "ssh"}),
      key("program", read_remote_path, &Remote::program, {.remote_kind = "ssh"}),
      key("rclone", read_rclone_remote, &Remote::rclone, {.remote_kind = "rclone"}),
      key("group", read_group, &Remote::group, {.remote_kind = "ssh"}),
      key("lasting", read_lasting_tiers),
      key("tiers", read_remote_path),  // Stands for each "tiers.NAME".
  };
}

std::vector<SettingKey> layout_keys() {
  using Description = LayoutDescription;
  const KeyRules optional{.unset = "none"};
  return {
      key("pattern", read_layout_patterns, &Description::patterns, optional),
      key("signs", read_layout_signs, &Description::signs, optional),
      key("signature", read_layout_signs, &Description::signature, optional),
      key("first_files", read_layout_files, &Description::first_files, optional),
      key("step", read_layout_step, &Description::step_file, optional),
      key("marker", read_layout_markers, &Description::markers, optional),
      key("required", read_layout_files, &Description::required, optional),
      key("optimizer", read_layout_files, &Description::optimizer, optional),
      key("optional", read_layout_files, &Description::optional, optional),
      key("unfinished", read_layout_markers, &Description::unfinished, optional),
      key("check", read_layout_check, &Description::check, optional),
      key("pointer", read_layout_name, &Description::pointer, optional),
      key("pointer_text", read_layout_name, &Description::pointer_text, optional),
      key("resume", read_layout_name, &Description::resume, optional),
  };
}

bool means_unset(const Assignment& assignment, std::string_view unset) {
  const std::string text = lower_case(assignment.text);
  // In a layout, "off" could be the name of a file.
  if (unset == "auto" || assignment.section == KeySection::kLayouts) return text == unset;
  return text == "none" || text == "never" || text == "off" || text == "unlimited";
}

}  // namespace

std::string SettingKey::flag_name() const { return "--" + replace_all(name, "_", "-"); }

const std::vector<SettingKey>& keys_of(KeySection section) {
  static const std::array<std::vector<SettingKey>, kKeySectionNames.size()> kKeys{
      top_keys(), tier_keys(), std::vector{key("", read_location, {.in_project_file = true})},
      remote_keys(), layout_keys()};
  return kKeys.at(static_cast<std::size_t>(section));
}

std::vector<std::string> key_names(KeySection section) {
  std::vector<std::string> names;
  for (const SettingKey& declared : keys_of(section)) names.push_back(declared.name);
  return names;
}

const SettingKey* find_key(KeySection section, std::string_view field) {
  const auto found = std::ranges::find(
      keys_of(section), field.starts_with(kRemoteTierPrefix) ? "tiers" : field, &SettingKey::name);
  return found == keys_of(section).end() ? nullptr : &*found;
}

const SettingKey& key_of(const Assignment& assignment) {
  const SettingKey* declared = find_key(assignment.section, assignment.field);
  STAGE_CHECK(declared != nullptr);
  return *declared;
}

std::vector<const SettingKey*> flag_keys() {
  std::vector<const SettingKey*> keys;
  for (const SettingKey& declared : keys_of(KeySection::kTop)) {
    if (declared.rules.flag.help != nullptr) keys.push_back(&declared);
  }
  return keys;
}

Assignment interpret(Assignment assignment) {
  const SettingKey& declared = key_of(assignment);
  if (assignment.text.empty()) assignment.refuse("it has no value", "give it one, or leave it out");
  if (declared.rules.unset != nullptr && means_unset(assignment, declared.rules.unset))
    assignment.text = declared.rules.unset;
  try {
    assignment.set = declared.parse(assignment.text);
  } catch (const Error& error) {
    assignment.refuse(error.what(), error.remedy());
  }
  return assignment;
}

Layer interpreted(Layer layer) {
  for (Assignment& assignment : layer) assignment = interpret(std::move(assignment));
  return layer;
}

}  // namespace stage
