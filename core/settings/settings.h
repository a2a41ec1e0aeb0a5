#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stage {

using Environment = std::map<std::string, std::string, std::less<>>;

// A named storage area.
struct Tier {
  std::string name;
  std::string path;  // Absolute, as configured: links in it are not resolved.

  // Whether what is put here is made readable by a group: `group`, or else that of `path`.
  bool shared = false;
  std::optional<std::string> group;  // A name or a number.

  std::optional<std::chrono::seconds> purge_after;  // Set on a tier that the site purges.
  std::optional<std::chrono::seconds> rescue_before;
  std::vector<std::string> rescue_to;
  std::optional<std::uint64_t> budget_bytes;
  std::optional<std::uint64_t> max_files;
  std::optional<std::chrono::seconds> lease;
};

// One setting in force, as `stage config` shows it.
struct SettingInForce {
  std::string key;     // "tiers.fast.budget"
  std::string value;   // "800GiB"
  std::string origin;  // "/home/ann/.config/stage/config.yaml:3", "$FAST", "default", "--jobs"
};

struct Settings {
  std::vector<Tier> tiers;  // Those that are present: home, work, scratch, fast, local, then others.
  // Tiers that are absent, each with the variable that is unset: {"fast", "FAST"}.
  std::map<std::string, std::string, std::less<>> absent_tiers;
  // Each name with its location. Variables and `~` are expanded; a relative path does not occur.
  std::map<std::string, std::string, std::less<>> names;

  std::string engine = "auto";  // auto, uring or threads
  std::optional<unsigned> jobs;
  std::optional<std::uint64_t> bwlimit_bytes_per_second;
  // How long another process's copy may make no progress before this one stops waiting for it.
  std::chrono::seconds stall_after{60};

  std::vector<SettingInForce> in_force;
  std::vector<std::string> warnings;  // For the caller to log.

  // Null unless the tier is present.
  const Tier* find_tier(std::string_view name) const;
  // Throws Failure::kUsage, naming the unset variable or the tiers that there are.
  const Tier& tier(std::string_view name) const;
};

// A settings file's bytes, or nothing if there is no such file. Throws Error if it is unreadable.
using ReadSettingsFile = std::function<std::optional<std::string>(const std::string& path)>;

struct SettingsSources {
  Environment environment;
  ReadSettingsFile read_file;
  std::optional<std::string> config_flag;  // --config, as an absolute path.
  // Flags that override a setting, as typed: {"jobs", "8"}, {"bwlimit", "1.5G"}, {"engine", ...}.
  std::map<std::string, std::string> flags;
};

// Merges the layers, later ones winning: the defaults, the system's file, the project's
// work:stage.yaml, the user's file, --config or else $STAGE_CONFIG, flags.
// Throws Failure::kUsage with the file, the line and the cause.
Settings load_settings(const SettingsSources& sources);

}  // namespace stage
