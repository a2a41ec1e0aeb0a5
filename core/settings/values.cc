#include "core/settings/values.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/settings/expansion.h"
#include "core/settings/profile.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::uint64_t kJobsMax = 1024;

std::string read_choice(std::string& text, const std::vector<std::string>& choices) {
  text = lower_case(text);
  if (std::ranges::count(choices, text) > 0) return text;
  throw Error(Failure::kUsage, quote(text) + " is not known", suggest(text, choices));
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
                "has no unit, and is very little in bytes", "add a unit: B, K, M, G or T");
  text = format_size(bytes) + suffix;
  return bytes;
}

}  // namespace

void require_value(bool condition, std::string_view text, std::string_view cause,
                   std::string_view remedy) {
  if (condition) return;
  throw Error(Failure::kUsage, fmt::format("{} {}", quote(text), cause), std::string(remedy));
}

bool is_valid_project(std::string_view name) {
  return is_word(name, "._-+") && name[0] != '.' && name[0] != '-';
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

std::chrono::seconds read_time_limit(std::string& text) {
  if (std::ranges::count(text, ':') == 2 && is_word(text, ":-")) {
    std::vector<std::string> parts = split(text, ":-");
    if (parts.size() == 3 && text.find('-') == text.npos) parts.insert(parts.begin(), "0");
    if (parts.size() == 4)
      text = fmt::format("{}d {}h {}min {}s", parts[0], parts[1], parts[2], parts[3]);
  }
  return read_duration(text);
}

std::string read_site(std::string& text) {
  std::vector<std::string> choices = profile_names();
  choices.insert(choices.end(), {"none", "auto"});
  return read_choice(text, choices);
}

std::string read_project(std::string& text) {
  require_value(is_valid_project(text), text, "is not a project",
                "give the name of its folder, without the path");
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
  return read_argument(text, "._-+@,", "is not a name that Slurm gives",
                       "write it as sinfo or sacctmgr prints it");
}

std::string read_command(std::string& text) { return text; }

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
                "is a path on a remote, where nothing is filled in", "write the path out");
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
                "for a limit of your own, set budget");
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

std::vector<std::string> read_lasting_tiers(std::string& text) {
  read_words(text);
  if (text == "yes" || text == "on") text = "true";
  if (text == "no" || text == "off" || text == "none") text = "false";
  return split(text, ", ");
}

}  // namespace stage
