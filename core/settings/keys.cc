#include "core/settings/keys.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/settings/expansion.h"
#include "core/settings/layout_keys.h"
#include "core/settings/profile.h"
#include "core/settings/thousands.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::uint64_t kJobsMax = 1024;
constexpr std::uint64_t kBareBytesMin = 1'000'000;

void require(bool condition, const Assignment& value, std::string_view cause, std::string remedy) {
  if (condition) return;
  throw Error(Failure::kUsage, fmt::format("{} {}", quote(value.text), cause), std::move(remedy));
}

void choose(Assignment& value, const std::vector<std::string>& choices) {
  value.text = lower_case(value.text);
  require(std::ranges::count(choices, value.text) > 0, value, "is not known",
          suggest(value.text, choices));
}

// Whether the value takes back what an earlier layer set. If so, it is respelt as `word`.
bool switches_off(Assignment& value, const char* word) {
  const std::string text = lower_case(value.text);
  if (text != "none" && text != "never" && text != "off" && text != "unlimited") return false;
  value.text = word;
  return true;
}

// Whoever writes `budget: 800`, or rsync's `--bwlimit 5000`, does not mean bytes.
void require_plausible_bytes(const Assignment& value) {
  check_point_marks_no_thousands(value.text);
  require(*value.number > 0, value, "would allow nothing", "for no limit, write none");
  require(
      *value.number >= kBareBytesMin || value.text.find_first_of("bBkKmMgGtTpP") != value.text.npos,
      value, "has no unit, and is very little in bytes", "add a unit: B, K, M, G or T");
}

void read_site(Assignment& value) {
  std::vector<std::string> choices = profile_names();
  choices.insert(choices.end(), {"none", "auto"});
  choose(value, choices);
}

void read_project(Assignment& value) {
  if (lower_case(value.text) == "auto") value.text = "auto";
  require(is_project(value.text), value, "is not a project",
          "give the name of its folder, without the path");
}

void read_tier_name(Assignment& value) {
  value.text = lower_case(value.text);
  if (value.text.ends_with(':')) value.text.pop_back();
}

void read_engine(Assignment& value) { choose(value, {"auto", "uring", "threads"}); }

void read_switch(Assignment& value) {
  choose(value, {"true", "false", "yes", "no", "on", "off"});
  const bool on = value.text == "true" || value.text == "yes" || value.text == "on";
  value.number = on ? 1 : 0;
  value.text = on ? "true" : "false";
}

void read_packing(Assignment& value) {
  choose(value, {"true", "false", "tensor", "zstd", "yes", "no", "on", "off", "none"});
  if (value.text == "none") value.text = "false";
  if (value.text == "tensor") value.text = "true";
  if (value.text != "zstd") read_switch(value);
}

void read_jobs(Assignment& value) {
  if (lower_case(value.text) == "auto") {
    value.text = "auto";
    return;
  }
  value.number = parse_count(value.text);
  require(*value.number >= 1 && *value.number <= kJobsMax, value, "is out of range",
          fmt::format("choose from 1 to {}, or auto", kJobsMax));
  value.text = std::to_string(*value.number);
}

void read_file_limit(Assignment& value) {
  if (switches_off(value, "none")) return;
  value.number = parse_count(value.text);
  require(*value.number > 0, value, "would allow nothing", "for no limit, write none");
  value.text = std::to_string(*value.number);
}

void read_budget(Assignment& value) {
  if (switches_off(value, "none")) return;
  value.number = parse_size(value.text);
  require_plausible_bytes(value);
  value.text = format_size(*value.number);
}

void read_rate(Assignment& value) {
  if (switches_off(value, "none")) return;
  value.number = parse_rate(value.text);
  require_plausible_bytes(value);
  value.text = format_size(*value.number) + "/s";
}

void read_duration(Assignment& value) {
  const std::chrono::seconds duration = parse_duration(value.text);
  require(duration.count() > 0, value, "is too short", "choose at least 1s");
  value.number = duration.count();
  value.text = format_duration(duration);
}

// A time on the scale of a purge, where "m" may well stand for months.
void read_long_duration(Assignment& value) {
  require(split(lower_case(value.text), "0123456789._ ") != std::vector<std::string>{"m"}, value,
          "could mean minutes or months", "write it in days, like 40d, or in minutes, like 40min");
  read_duration(value);
}

void read_trash_term(Assignment& value) {
  if (value.text != "0" && parse_duration(value.text).count() > 0) return read_long_duration(value);
  value.number = 0;
  value.text = "0s";
}

void read_purge(Assignment& value) {
  if (!switches_off(value, "never")) read_long_duration(value);
}

void read_tier_list(Assignment& value) {
  if (!switches_off(value, "none")) value.text = join_list(split(lower_case(value.text), ", "));
}

void read_quota_sources(Assignment& value) {
  if (switches_off(value, "none")) return;
  require(!is_digit(value.text[0]), value, "is not a source of quotas",
          "for a limit of your own, set budget");
  const std::vector<std::string> sources = split(lower_case(value.text), ", ");
  require(!sources.empty(), value, "names no source", "write auto, none or [lfs, cindata]");
  for (const std::string& source : sources) {
    Assignment one{.text = source};
    choose(one, {"auto", "none", "lfs", "cindata"});
    require(sources.size() == 1 || source == "lfs" || source == "cindata", one,
            "cannot be part of a list", "write it alone, or list lfs and cindata");
  }
  value.text = join_list(sources);
}

void read_command(Assignment& value) { switches_off(value, "none"); }
void read_path(Assignment& value) { expand_path(value.text, {}); }
void read_location(Assignment& value) { expand_location(value.text, {}); }

void read_group(Assignment& value) {
  require(is_word(value.text, "._-@+\\ ") && !value.text.starts_with('-'), value, "is not a group",
          "give its name or number, as `id` prints them");
}

void read_ssh(Assignment& value) {
  require(is_word(value.text, "._-@") && !value.text.starts_with('-'), value, "is not a host",
          "write host or user@host; ports and options belong in ~/.ssh/config");
}

void read_rclone(Assignment& value) {
  require(!location_prefix(value.text).empty() && !value.text.starts_with('-'), value,
          "is not an rclone remote", "write it like remote:bucket");
}

// Only the host could fill in a variable, and a data mover has none.
void read_remote_path(Assignment& value) {
  require(value.text.find('$') == value.text.npos && !value.text.starts_with('~'), value,
          "is a path on a remote, where nothing is filled in", "write the path out");
}

void read_lasting_places(Assignment& value) {
  value.text = join_list(split(lower_case(value.text), ", "));
  if (value.text == "yes" || value.text == "on") value.text = "true";
  if (value.text == "no" || value.text == "off" || value.text == "none") value.text = "false";
}

void read_slurm_name(Assignment& value) {
  if (switches_off(value, "none")) return;
  require(is_word(value.text, "._-+@,") && !value.text.starts_with('-'), value,
          "is not a name that Slurm gives", "write it as sinfo or sacctmgr prints it");
}

// Also as Slurm writes it: "4:00:00" or "1-12:00:00".
void read_time_limit(Assignment& value) {
  if (switches_off(value, "none")) return;
  if (std::ranges::count(value.text, ':') == 2 && is_word(value.text, ":-")) {
    std::vector<std::string> parts = split(value.text, ":-");
    if (parts.size() == 3 && value.text.find('-') == value.text.npos)
      parts.insert(parts.begin(), "0");
    if (parts.size() == 4) {
      value.text = fmt::format("{}d {}h {}min {}s", parts[0], parts[1], parts[2], parts[3]);
    }
  }
  read_duration(value);
}

void read_ways(Assignment& value) {
  value.text = join_list(split(lower_case(value.text), ", "));
  require(value.text != "none" && !value.text.empty(), value, "names no way to schedule",
          "write auto, or a list such as [scrontab, job]");
}

struct Rule {
  KeySection section;
  std::string_view field;
  void (*read)(Assignment&);
};

constexpr Rule kRules[] = {
    {KeySection::kTop, "site", read_site},
    {KeySection::kTop, "project", read_project},
    {KeySection::kTop, "pull_to", read_tier_name},
    {KeySection::kTop, "promote_to", read_tier_name},
    {KeySection::kTop, "engine", read_engine},
    {KeySection::kTop, "jobs", read_jobs},
    {KeySection::kTop, "bwlimit", read_rate},
    {KeySection::kTop, "stall_after", read_duration},
    {KeySection::kTop, "schedule_with", read_ways},
    {KeySection::kTop, "slurm.partition", read_slurm_name},
    {KeySection::kTop, "slurm.account", read_slurm_name},
    {KeySection::kTop, "slurm.time_limit", read_time_limit},
    {KeySection::kTop, "slurm.cpus", read_jobs},
    {KeySection::kTiers, "path", read_path},
    {KeySection::kTiers, "shared", read_switch},
    {KeySection::kTiers, "group", read_group},
    {KeySection::kTiers, "budget", read_budget},
    {KeySection::kTiers, "max_files", read_file_limit},
    {KeySection::kTiers, "quota", read_quota_sources},
    {KeySection::kTiers, "quota_command", read_command},
    {KeySection::kTiers, "lease", read_duration},
    {KeySection::kTiers, "auto_remove", read_switch},
    {KeySection::kTiers, "keep_trash", read_trash_term},
    {KeySection::kTiers, "compress", read_packing},
    {KeySection::kTiers, "lasting", read_switch},
    {KeySection::kTiers, "purge_after", read_purge},
    {KeySection::kTiers, "rescue_before", read_long_duration},
    {KeySection::kTiers, "rescue_to", read_tier_list},
    {KeySection::kNames, "", read_location},
    {KeySection::kRemotes, "ssh", read_ssh},
    {KeySection::kRemotes, "shell", read_switch},
    {KeySection::kRemotes, "program", read_remote_path},
    {KeySection::kRemotes, "rclone", read_rclone},
    {KeySection::kRemotes, "group", read_group},
    {KeySection::kRemotes, "lasting", read_lasting_places},
    {KeySection::kRemotes, "tiers", read_remote_path},
    {KeySection::kLayouts, "pattern", read_layout_patterns},
    {KeySection::kLayouts, "signs", read_layout_signs},
    {KeySection::kLayouts, "signature", read_layout_signs},
    {KeySection::kLayouts, "first_files", read_layout_files},
    {KeySection::kLayouts, "step", read_layout_step},
    {KeySection::kLayouts, "marker", read_layout_markers},
    {KeySection::kLayouts, "required", read_layout_files},
    {KeySection::kLayouts, "optimizer", read_layout_files},
    {KeySection::kLayouts, "optional", read_layout_files},
    {KeySection::kLayouts, "unfinished", read_layout_markers},
    {KeySection::kLayouts, "check", read_layout_check},
    {KeySection::kLayouts, "pointer", read_layout_name},
    {KeySection::kLayouts, "pointer_text", read_layout_name},
    {KeySection::kLayouts, "resume", read_layout_name},
};

}  // namespace

std::string Assignment::key() const {
  if (section == KeySection::kTop) return field;
  if (section == KeySection::kNames) return "names." + subject;
  std::string owner = (section == KeySection::kTiers ? "tiers." : "remotes.") + subject;
  if (section == KeySection::kLayouts) owner = "layouts." + subject;
  return field.empty() ? owner : owner + "." + field;
}

void Assignment::refuse(std::string_view cause, std::string remedy) const {
  const std::string where = origin.starts_with("--") ? origin : origin + ": " + key();
  throw Error(Failure::kUsage, fmt::format("{}: {}", where, cause), std::move(remedy));
}

Layer stack(std::initializer_list<Layer> layers) {
  Layer all;
  for (const Layer& layer : layers) all.insert(all.end(), layer.begin(), layer.end());
  return all;
}

const Assignment* find_field(const FieldMap& fields, std::string_view field) {
  const auto found = fields.find(field);
  return found == fields.end() ? nullptr : &found->second;
}

bool is_project(std::string_view name) {
  return is_word(name, "._-+") && name[0] != '.' && name[0] != '-';
}

std::vector<std::string> fields_of(KeySection section) {
  std::vector<std::string> fields;
  for (const Rule& rule : kRules) {
    if (rule.section == section) fields.emplace_back(rule.field);
  }
  return fields;
}

Assignment interpret(Assignment assignment) {
  const std::string field = assignment.field.starts_with("tiers.") ? "tiers" : assignment.field;
  const Rule* rule = std::ranges::find_if(kRules, [&](const Rule& candidate) {
    return candidate.section == assignment.section && candidate.field == field;
  });
  STAGE_CHECK(rule != std::end(kRules));
  if (assignment.text.empty()) assignment.refuse("it has no value", "give it one, or leave it out");
  try {
    rule->read(assignment);
  } catch (const Error& error) {
    assignment.refuse(error.what(), error.remedy());
  }
  return assignment;
}

Layer interpreted(Layer layer) {
  for (Assignment& assignment : layer) assignment = interpret(assignment);
  return layer;
}

}  // namespace stage
