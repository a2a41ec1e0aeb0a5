#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "io/codec/packing.h"

namespace stage {

using Environment = std::map<std::string, std::string, std::less<>>;

// A larger settings file is refused, so a reader may stop one byte past this.
inline constexpr std::size_t kSettingsFileMaxBytes = 256 << 10;

// A named storage area.
struct Tier {
  std::string name;  // In lower case.
  std::string path;  // Absolute, as configured: links in it are not resolved.

  // Whether what is put here is made readable by a group: `group`, or else that of `path`.
  bool shared = false;
  std::optional<std::string> group;  // A name or a number.

  std::optional<std::chrono::seconds> purge_after;  // Set on a tier that the site purges.
  std::optional<std::chrono::seconds> rescue_before;
  std::vector<std::string> rescue_to;  // Tiers, of which some may be absent.
  std::optional<std::uint64_t> budget_bytes;
  std::optional<std::uint64_t> max_files;
  std::chrono::seconds lease = std::chrono::hours(24);  // How long a use protects an item.

  bool lasting = false;     // Whether a copy here counts as safe. Never with `purge_after`.
  bool auto_remove = true;  // Whether eviction and retention may remove anything here.
  std::chrono::seconds keep_trash = std::chrono::days(3);

  Packing compress = Packing::kPlain;  // The form of what is promoted or rescued to here.

  // Who is asked for quotas: "auto" alone, nobody, or any of "lfs" and "cindata".
  std::vector<std::string> quota{"auto"};
  std::string quota_command;  // For /bin/sh; empty if there is none.

  bool has_budget() const { return budget_bytes || max_files; }
};

// Storage that another program reaches. Exactly one of `ssh` and `rclone` is set.
struct Remote {
  std::string name;  // In lower case.
  std::string ssh;   // "[user@]host"
  bool shell = true;
  std::string program;  // What `stage` is called on a host with a shell; empty if not said.
  std::string rclone;   // "remote:path"
  std::map<std::string, std::string, std::less<>> tiers;  // Each name with its path there.
  std::optional<std::string> group;                       // That reads what is put there.
};

// How jobs are submitted. What is empty is left to Slurm.
struct SlurmSettings {
  std::string partition;
  std::string account;
  std::optional<std::chrono::seconds> time_limit;
  std::optional<unsigned> cpus;  // On each node.
};

// What a later run needs to find the same tiers without this environment.
struct RememberedSettings {
  // "tiers.fast.path" and other tier keys, "site", "project", "config" for the named settings
  // file, and "user_config" for the user's own.
  std::map<std::string, std::string> values;

  bool operator==(const RememberedSettings&) const = default;
};

// How one trainer lays out its checkpoints, as docs/layouts.md explains it. Paths start at a save,
// and may have {name}, {epoch} and {step} in them. One that begins with "../" lies beside the save.
struct LayoutDescription {
  std::string name;

  // How its saves are recognised.
  std::vector<std::string> patterns;
  std::vector<std::string> signs;
  std::vector<std::string> signature;
  std::vector<std::string> first_files;
  // Where the step is if it is not in the name: in all of a file, or under a key in it.
  std::string step_file;
  std::string step_key;

  // What a whole save holds.
  std::vector<std::string> markers;  // Written last. The first that is there counts.
  std::vector<std::string> required;
  std::vector<std::string> optimizer;  // Required too, but no part of the weights.
  std::vector<std::string> optional;   // Required if the neighboring saves have them.
  std::vector<std::string> unfinished;
  std::string check;  // The name of a built-in check, for what the keys above cannot say.

  // How the trainer finds a save.
  std::string pointer;
  std::string pointer_text;  // Set if the trainer loads only through its pointer.
  std::string resume;        // The file in a save that its resume option takes.
};

// One setting in force, as `stage config` shows it.
struct SettingInForce {
  std::string key;     // "tiers.fast.budget"
  std::string value;   // "800 GiB": as it was understood, not as it was typed
  std::string origin;  // "/home/ann/.config/stage/config.yaml:3", "$FAST", "default", "--jobs"
};

struct Settings {
  // Those that are present: home, work, scratch, fast, local, then others by name.
  std::vector<Tier> tiers;
  // Tiers that are absent, each with the variable that is unset or unusable: {"fast", "FAST"}.
  // There is no variable for one that is absent because it was not remembered.
  std::map<std::string, std::string, std::less<>> absent_tiers;
  // Each name, in lower case, with its location. Variables and `~` are expanded; a relative path
  // does not occur.
  std::map<std::string, std::string, std::less<>> names;
  // The names that the project's file set. As written they lie in a tier of the project, but a
  // teammate's symbolic link may lead out of it: see is_project_name().
  std::set<std::string, std::less<>> project_names;
  // Why a tier is absent or a name is left out of `names`: {"tiers.fast", "$FAST is not set"}.
  std::map<std::string, std::string, std::less<>> unusable;

  // The tiers that `pull` and `promote` copy to unless told otherwise. They may be absent.
  std::string pull_to = "fast";
  std::string promote_to = "work";

  std::vector<LayoutDescription> layouts;  // By name.
  std::vector<Remote> remotes;             // By name.

  SlurmSettings slurm;
  std::vector<std::string> schedule_with;  // The ways to run the nightly sweep, the best first.

  std::string engine = "auto";  // auto, uring or threads
  std::optional<unsigned> jobs;
  std::optional<std::uint64_t> bwlimit_bytes_per_second;
  // How long another process's copy may make no progress before this one stops waiting for it.
  std::chrono::seconds stall_after{60};

  std::string site = "none";
  // Each is empty if there is none.
  std::string project;
  std::string user_file;   // Where it is looked for: it need not exist.
  std::string named_file;  // By --config or $STAGE_CONFIG.

  std::vector<SettingInForce> in_force;
  std::set<std::string, std::less<>> implied;  // The keys of tiers that no layer set.
  std::vector<std::string> warnings;           // For the caller to log.

  // The lookups take any letter case.

  // Whether present or absent.
  bool is_tier(std::string_view name) const;
  // Null unless the tier is present.
  const Tier* find_tier(std::string_view name) const;
  // Throws Failure::kUsage, naming the unset variable or the tiers that there are.
  const Tier& tier(std::string_view name) const;
  // Nothing if there is no such name. Throws Failure::kUsage if it needs a variable that is unset.
  std::optional<std::string> location_of(std::string_view name) const;
  // If so, the caller must refuse a location that resolves to a place outside the shared tiers.
  bool is_project_name(std::string_view name) const;

  // For SettingsSources::remembered. Budgets are left out, so that today's always count.
  RememberedSettings remembered() const;
};

// A settings file's bytes, or nothing if there is no such file. Throws Error if it is unreadable.
using ReadSettingsFile = std::function<std::optional<std::string>(const std::string& path)>;

struct SettingsSources {
  Environment environment;
  ReadSettingsFile read_file;
  std::optional<std::string> config_flag;  // --config, as an absolute path.
  // Flags that override a setting, as typed: {"jobs", "8"}, {"bwlimit", "1.5G"}, {"engine", ...}.
  std::map<std::string, std::string> flags;

  // To tell the site and the project. Either may be left out, and neither may throw.
  std::function<bool(const std::string& path)> is_folder;
  std::function<std::vector<std::string>()> group_names;  // Of the user.

  // If set, exactly its tiers are present, each with its path, `shared` and `group`, whatever the
  // files and the environment say. Its other keys are a layer just above the site's profile. The
  // settings files that it names are read if they still exist.
  std::optional<RememberedSettings> remembered;
};

// Merges the layers, later ones winning: the defaults, the site's profile, the system's file, the
// project's work:stage.yaml, the user's file, --config or else $STAGE_CONFIG, flags.
// Throws Failure::kUsage with the file, the line and the cause. A fault in the project's file is
// only a warning, so that one member's slip does not end the jobs of all the others.
Settings load_settings(const SettingsSources& sources);

}  // namespace stage
