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
#include "core/base/units.h"
#include "core/settings/expansion.h"
#include "core/settings/layout_values.h"
#include "core/settings/profile.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::uint64_t kJobsMax = 1024;

// The read_ functions are the types that a key can have. Each returns the value of `text`, and
// rewrites `text` as `stage config` shows it. It throws Failure::kUsage for a wrong value.

std::string read_choice(std::string& text, const std::vector<std::string>& choices) {
  text = lower_case(text);
  if (std::ranges::count(choices, text) > 0) return text;
  throw Error(Failure::kUsage, quote(text) + " is not a valid choice", suggest(text, choices));
}

// Accepts letters, digits and `others`. A leading '-' would make the text an option of a program.
std::string read_argument(const std::string& text, std::string_view others, std::string_view cause,
                          std::string_view remedy) {
  require_value(is_word(text, others) && !text.starts_with('-'), text, cause, remedy);
  return text;
}

// Whoever writes `budget: 800`, or rsync's `--bwlimit 5000`, does not mean bytes.
std::uint64_t read_byte_limit(std::string& text, std::uint64_t bytes, const char* suffix) {
  refuse_thousands_point(text);
  require_value(bytes > 0, text, "would allow nothing", "for no limit, write none");
  require_value(bytes >= kUnitlessBytesMin || text.find_first_of("bBkKmMgGtTpP") != text.npos, text,
                "has no unit, and would be only that many bytes", "add a unit: B, K, M, G or T");
  text = format_size(bytes) + suffix;
  return bytes;
}

bool read_switch(std::string& text) {
  read_choice(text, {"true", "false", "yes", "no", "on", "off"});
  const bool is_on = text == "true" || text == "yes" || text == "on";
  text = is_on ? "true" : "false";
  return is_on;
}

unsigned read_jobs(std::string& text) {
  const std::uint64_t jobs = parse_count(text);
  require_value(jobs >= 1 && jobs <= kJobsMax, text, "is out of range",
                fmt::format("choose from 1 to {}, or auto", kJobsMax));
  text = std::to_string(jobs);
  return static_cast<unsigned>(jobs);
}

std::uint64_t read_request_size(std::string& text) {
  const std::uint64_t bytes = parse_size(text);
  require_value(bytes == 4U << 20 || bytes == 8U << 20 || bytes == 16U << 20, text,
                "is not a valid request size", "choose 4M, 8M, 16M or auto");
  text = format_size(bytes);
  return bytes;
}

std::uint64_t read_shard_size(std::string& text) {
  const std::uint64_t bytes = parse_size(text);
  require_value(bytes >= 1U << 20 && bytes <= std::uint64_t{1} << 40, text,
                "is not a valid shard size", "choose a size from 1M to 1T");
  text = format_size(bytes);
  return bytes;
}

std::uint64_t read_file_limit(std::string& text) {
  const std::uint64_t files = parse_count(text);
  require_value(files > 0, text, "would allow nothing", "for no limit, write none");
  text = std::to_string(files);
  return files;
}

std::uint64_t read_budget(std::string& text) { return read_byte_limit(text, parse_size(text), ""); }

std::uint64_t read_rate(std::string& text) { return read_byte_limit(text, parse_rate(text), "/s"); }

Packing read_packing(std::string& text) {
  read_choice(text, {"true", "false", "tensor", "zstd", "yes", "no", "on", "off", "none"});
  if (text == "zstd") return Packing::kZstd;
  if (text == "none") text = "false";
  if (text == "tensor") text = "true";
  return read_switch(text) ? Packing::kTensor : Packing::kPlain;
}

std::chrono::seconds read_duration(std::string& text) {
  const std::chrono::seconds duration = parse_duration(text);
  require_value(duration.count() > 0, text, "is too short", "choose at least 1s");
  text = format_duration(duration);
  return duration;
}

// On the scale of a purge, "40m" may well mean months.
std::chrono::seconds read_long_duration(std::string& text) {
  require_value(split(lower_case(text), "0123456789._ ") != std::vector<std::string>{"m"}, text,
                "could mean minutes or months",
                "write it in days, like 40d, or in minutes, like 40min");
  return read_duration(text);
}

std::chrono::seconds read_trash_term(std::string& text) {
  if (text != "0" && parse_duration(text).count() > 0) return read_long_duration(text);
  text = "0s";
  return {};
}

// A time limit may also be written as Slurm does: "4:00:00" or "1-12:00:00".
std::chrono::seconds read_time_limit(std::string& text) {
  if (std::ranges::count(text, ':') == 2 && is_word(text, ":-")) {
    std::vector<std::string> parts = split(text, ":-");
    if (parts.size() == 3 && text.find('-') == text.npos) parts.insert(parts.begin(), "0");
    if (parts.size() == 4)
      text = fmt::format("{}d {}h {}min {}s", parts[0], parts[1], parts[2], parts[3]);
  }
  return read_duration(text);
}

std::chrono::sys_seconds read_date(std::string& text) {
  const std::chrono::sys_seconds time = parse_date(text);
  text = format_date(time);
  return time;
}

std::string read_site(std::string& text) {
  std::vector<std::string> choices = profile_names();
  choices.insert(choices.end(), {"none", "auto"});
  return read_choice(text, choices);
}

std::string read_project(std::string& text) {
  require_value(is_valid_project(text), text, "is not a project",
                "give the name of the project's folder, without the path");
  return text;
}

std::string read_engine(std::string& text) {
  return read_choice(text, {"auto", "uring", "threads"});
}

std::string read_tier_name(std::string& text) {
  text = lower_case(text);
  if (text.ends_with(':')) text.pop_back();
  return text;
}

std::string read_group(std::string& text) {
  return read_argument(text, "._-@+\\ ", "is not a group",
                       "give its name or number, as `id` prints them");
}

std::string read_slurm_name(std::string& text) {
  return read_argument(text, "._-+@,", "is not a valid Slurm name",
                       "write it as sinfo or sacctmgr prints it");
}

// Accepts any text.
std::string read_command(std::string& text) { return text; }

// The variables of a path or a location stay in the text until the project is known.
std::string read_path(std::string& text) {
  expand_path(text, {});
  return text;
}

std::string read_location(std::string& text) {
  expand_location(text, {});
  return text;
}

std::string read_ssh_host(std::string& text) {
  return read_argument(text, "._-@", "is not a host",
                       "write host or user@host; ports and options belong in ~/.ssh/config");
}

std::string read_rclone_remote(std::string& text) {
  require_value(!location_prefix(text).empty() && !text.starts_with('-'), text,
                "is not an rclone remote", "write it like remote:bucket");
  return text;
}

// Only the remote host could expand a variable, and a data mover has no shell to do it.
std::string read_remote_path(std::string& text) {
  require_value(text.find('$') == text.npos && !text.starts_with('~'), text,
                "has a variable or ~, which a path on a remote cannot have", "write the full path");
  return text;
}

std::vector<std::string> read_words(std::string& text) {
  std::vector<std::string> words = split(lower_case(text), ", ");
  text = join_list(words);
  return words;
}

std::vector<std::string> read_quota_sources(std::string& text) {
  // CMake lists one name for each core/space/quota_source_NAME.cc.
  const std::vector<std::string> known{
#define STAGE_QUOTA_SOURCE(name) #name,
#include "quota_sources.inc"
#undef STAGE_QUOTA_SOURCE
  };
  std::vector<std::string> choices{"auto", "none"};
  choices.insert(choices.end(), known.begin(), known.end());
  require_value(!is_digit(text[0]), text, "is not a source of quotas",
                "for a limit of your own, use the setting 'budget'");
  require_value(!has_only(text, ", "), text, "names no source",
                "write auto, none or [lfs, cindata]");
  std::vector<std::string> sources = read_words(text);
  for (std::string& source : sources) {
    read_choice(source, choices);
    require_value(sources.size() == 1 || std::ranges::count(known, source) > 0, source,
                  "cannot be part of a list",
                  "write it alone, or list " + join_list(known, " and "));
  }
  return sources;
}

std::vector<std::string> read_schedulers(std::string& text) {
  std::vector<std::string> schedulers = read_words(text);
  require_value(text != "none" && !text.empty(), text, "names no way to schedule",
                "write auto, or a list such as [scrontab, job]");
  return schedulers;
}

// The value is "true", "false", or some tiers of the remote.
std::vector<std::string> read_lasting_tiers(std::string& text) {
  read_words(text);
  if (text == "yes" || text == "on") text = "true";
  if (text == "no" || text == "off" || text == "none") text = "false";
  return split(text, ", ");
}

// These write a field's value so that its parser gives the same value back.
std::string exact(const std::string& value, const char* /*unset*/) { return value; }
std::string exact(bool value, const char* /*unset*/) { return value ? "true" : "false"; }
std::string exact(std::uint64_t value, const char* /*unset*/) { return std::to_string(value); }
std::string exact(unsigned value, const char* /*unset*/) { return std::to_string(value); }
std::string exact(std::chrono::seconds value, const char* /*unset*/) {
  return fmt::format("{}s", value.count());  // format_duration() would round.
}
std::string exact(std::chrono::sys_seconds value, const char* /*unset*/) {
  return format_date(value);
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
          {.shows_default = true,
           .flag = {"auto|uring|threads", "How to read and write files; by default auto"}}),
      key("jobs", read_jobs, &Settings::jobs,
          {.unset = "auto",
           .shows_default = true,
           .flag = {"N", "Work on N files, or N parts of a file, at once"}}),
      key("request_size", read_request_size, &Settings::request_bytes,
          {.unset = "auto", .shows_default = true}),
      key("shard_size", read_shard_size, &Settings::shard_bytes),
      key("bwlimit", read_rate, &Settings::bwlimit_bytes_per_second,
          {.unset = "none",
           .shows_default = true,
           .flag = {"RATE", "Read at most RATE bytes per second, such as 200M"}}),
      key("stall_after", read_duration, &Settings::stall_after, {.shows_default = true}),
      key("notify", read_command, &Settings::notify, {.unset = "none"}),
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
      key("bundle", read_switch, &Tier::bundle),
      key("lasting", read_switch, &Tier::lasting, {.shows_default = true}),
      key("purge_after", read_long_duration, &Tier::purge_after, {.unset = "never"}),
      // A project may be extended, so its end is not stored either.
      key("ends", read_date, &Tier::ends,
          {.unset = "never", .in_project_file = true, .tracking = Tracking::kNotStored}),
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
      key("bundle", read_switch, &Remote::bundle),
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

bool is_valid_project(std::string_view name) {
  return is_word(name, "._-+") && name[0] != '.' && name[0] != '-';
}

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
  if (assignment.text.empty())
    assignment.refuse("the value is missing", "give a value, or leave the setting out");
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
