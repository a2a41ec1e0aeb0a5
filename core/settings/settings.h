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

// A settings file that is larger than this is refused.
inline constexpr std::size_t kSettingsFileMaxBytes = 256 << 10;

// The fields below are filled by the keys that keys.cc declares. The initial value of a field is
// the default of its key.

// A named storage area.
struct Tier {
  std::string name;  // In lower case.
  std::string path;  // Absolute and as configured, so links in it are not resolved.

  // Whether a group may read what stage puts here. That group is `group`, or else the group of the
  // folder at `path`.
  bool shared = false;
  std::optional<std::string> group;  // A name or a number.

  std::optional<std::chrono::seconds> purge_after;    // Set on a tier that the site purges.
  std::optional<std::chrono::sys_seconds> ends;       // When the site deletes the whole tier.
  std::optional<std::chrono::seconds> rescue_before;  // Counted back from the purge or the end.
  // Tiers, which may be absent, and lasting remotes as REMOTE or REMOTE:TIER. The best is first.
  std::vector<std::string> rescue_to;
  bool is_purge_assumed = false;   // Neither a profile nor a file has set `purge_after`.
  bool has_own_rescue_to = false;  // The user chose that list. Only then does `ends` start a copy.
  std::optional<std::uint64_t> budget_bytes;
  std::optional<std::uint64_t> max_files;
  bool has_project_budget = false;  // The project's file set one of the two limits above.
  std::chrono::seconds lease = std::chrono::hours(24);  // How long a use protects an item.

  bool lasting = false;     // Whether a copy here counts as safe. False if it is purged.
  bool auto_remove = true;  // Whether eviction and retention may remove anything here.
  std::chrono::seconds keep_trash = std::chrono::days(3);

  Packing compress = Packing::kPlain;  // How promoted and rescued copies are stored here.
  bool bundle = false;  // Whether their small files, and those of new copies, go into tar shards.

  // The sources that are asked for quotas, such as "lfs". "auto" stands alone in the list.
  std::vector<std::string> quota{"auto"};
  std::string quota_command;  // A further source, which /bin/sh runs. It may be empty.

  bool has_budget() const { return budget_bytes || max_files; }
  // Whether any member may evict what another has pulled here.
  bool evicts_for_all() const {
    return shared && has_project_budget && has_budget() && auto_remove;
  }
  // The tier in memory, whose folder the first pull makes and whose copies end with their jobs.
  bool is_ram() const { return name == "ram"; }
  // Whether each node has a tier of its own under this name, which other nodes cannot see.
  bool is_per_node() const { return name == "local" || is_ram(); }
};

// Tells the user that the tier's purge term is not the site's word, and how to set it.
// Requires: `tier.is_purge_assumed`.
std::string describe_assumed_purge(const Tier& tier);

// Storage on another host, which is reached through ssh or rclone.
// Exactly one of `ssh` and `rclone` is set.
struct Remote {
  std::string name;     // In lower case.
  std::string ssh;      // "[user@]host"
  bool shell = true;    // False for a data mover that offers only rsync and sftp.
  std::string program;  // The path of `stage` on the host; empty to use its PATH.
  std::string rclone;   // "remote:path"
  std::map<std::string, std::string, std::less<>> tiers;  // The path of each tier on the remote.
  std::optional<std::string> group;                       // The group that may read copies there.
  bool bundle = false;  // Whether the small files of new items there go into tar shards.
};

// How jobs are submitted. An empty field leaves the choice to Slurm.
struct SlurmSettings {
  std::string partition;
  std::string account;
  std::string project_account;  // From the site's profile, for when nothing else names an account.
  std::optional<std::chrono::seconds> time_limit;
  std::optional<unsigned> cpus;  // On each node.
};

// The settings that `stage track` stores, so that a sweep finds the same tiers without the user's
// environment.
struct RememberedSettings {
  // The keys are "tiers.fast.path" and the like, "site", "project", "config" for the path of the
  // named settings file, and "user_config" for the path of the user's own.
  std::map<std::string, std::string> values;

  bool operator==(const RememberedSettings&) const = default;
};

// How one trainer lays out its checkpoints, as docs/reference/checkpoints.md explains. Paths are
// relative to a checkpoint, and may contain {name}, {epoch} and {step}. A path that begins with
// "../" lies beside the checkpoint.
struct LayoutDescription {
  std::string name;

  // How its checkpoints are recognised.
  std::vector<std::string> patterns;
  std::vector<std::string> signs;
  std::vector<std::string> signature;
  std::vector<std::string> first_files;
  // If the name has no step, it is read from this file: under `step_key`, or as the whole text.
  std::string step_file;
  std::string step_key;

  // What a whole checkpoint holds.
  std::vector<std::string> markers;  // Files written last. The first that exists counts.
  std::vector<std::string> required;
  std::vector<std::string> optimizer;   // Required too, but not part of the weights.
  std::vector<std::string> optional;    // Required if its neighbors have them.
  std::vector<std::string> unfinished;  // Files that exist only while the trainer saves.
  std::string check;  // The name of a built-in check, for what the keys above cannot say.

  // How the trainer finds a checkpoint.
  std::string pointer;
  std::string pointer_text;  // Set if the trainer loads only through its pointer.
  std::string resume;        // The file that the trainer's resume option takes.
};

// One setting in force, as `stage config` shows it.
struct SettingInForce {
  std::string key;     // "tiers.fast.budget"
  std::string value;   // "800 GiB": as it was understood, not as it was typed
  std::string origin;  // "/home/ann/.config/stage/config.yaml:3", "$FAST", "default", "--jobs"
};

// The settings of one command, after all layers have been merged.
struct Settings {
  // The tiers that are present: home, work, scratch, fast, local, then others by name.
  std::vector<Tier> tiers;
  // The tiers that are absent, each with the variable that is unset or unusable: {"fast", "FAST"}.
  // The variable is empty for a tier that is absent because `stage track` did not store it.
  std::map<std::string, std::string, std::less<>> absent_tiers;
  // Each name, in lower case, with its location. Variables and `~` are expanded, and no path is
  // relative.
  std::map<std::string, std::string, std::less<>> names;
  // The names that the project's file set. As written they lie in a tier of the project, but a
  // teammate's symbolic link may lead out of it: see is_project_name().
  std::set<std::string, std::less<>> project_names;
  // Why a tier is absent or a name is left out of `names`: {"tiers.fast", "$FAST is not set"}.
  std::map<std::string, std::string, std::less<>> unusable;

  // The tiers that `pull` and `promote` copy to unless told otherwise. They may be absent.
  std::string pull_to = "fast";
  std::string promote_to = "work";

  std::vector<LayoutDescription> layouts;  // Sorted by name.
  std::vector<Remote> remotes;             // Sorted by name.

  SlurmSettings slurm;
  std::vector<std::string> schedule_with;  // The ways to run the nightly sweep, the best first.

  std::string notify;  // A command for /bin/sh, which is told of failures. It may be empty.

  std::string engine = "auto";  // auto, uring or threads
  std::optional<unsigned> jobs;
  std::optional<std::uint64_t> request_bytes;
  std::uint64_t shard_bytes = std::uint64_t{1} << 30;  // The size of a bundled item's shards.
  std::optional<std::uint64_t> bwlimit_bytes_per_second;
  // How long another process's copy may make no progress before this one stops waiting for it.
  std::chrono::seconds stall_after{60};

  std::string site = "none";
  // Each of these three is empty if there is none.
  std::string project;
  std::string user_file;   // The path of the user's settings file, which need not exist.
  std::string named_file;  // The path that --config or $STAGE_CONFIG gave.

  std::vector<SettingInForce> in_force;
  std::set<std::string, std::less<>> implied;  // The keys of tiers that no layer set.
  std::vector<std::string> warnings;           // The caller should report these.

  // The lookups take any letter case.

  // Whether such a tier is defined, even if it is absent here.
  bool is_tier(std::string_view name) const;
  // Returns null unless the tier is present.
  const Tier* find_tier(std::string_view name) const;
  // Throws Failure::kUsage unless the tier is present, naming its variable or the other tiers.
  const Tier& tier(std::string_view name) const;
  // Returns nothing for an unknown name. Throws Failure::kUsage if a variable that it needs is
  // unset.
  std::optional<std::string> location_of(std::string_view name) const;
  // Whether the project's file set the name. If so, the caller must refuse the name if it resolves
  // to a place outside the shared tiers.
  bool is_project_name(std::string_view name) const;

  // Returns what `stage track` stores, and a sweep later passes as SettingsSources::remembered.
  RememberedSettings remembered() const;
};

// Returns a file's bytes, or nothing if there is no such file. Throws Error if it is unreadable.
using ReadSettingsFile = std::function<std::optional<std::string>(const std::string& path)>;

// Everything that load_settings() reads, which does no I/O of its own.
struct SettingsSources {
  Environment environment;
  ReadSettingsFile read_file;
  std::optional<std::string> config_flag;  // --config, as an absolute path.
  std::uint32_t user_id = 0;               // It is part of the default path of the tier ram.
  // Flags that override a setting, as typed: {"jobs", "8"}, {"bwlimit", "1.5G"}, {"engine", ...}.
  std::map<std::string, std::string> flags;

  // These detect the site and the project. Either may be left out, and neither may throw.
  std::function<bool(const std::string& path)> is_folder;
  std::function<std::vector<std::string>()> group_names;  // The user's groups.

  // If this is set, exactly the stored tiers are present, each with its stored path, `shared` and
  // `group`, whatever the files and the environment say. The other stored keys are a layer just
  // above the site's profile. The settings files that it names are read if they still exist.
  std::optional<RememberedSettings> remembered;
};

// Merges the layers, later ones winning: the defaults, the site's profile, the system's file, the
// project's work:stage.yaml, the user's file, --config or else $STAGE_CONFIG, flags.
// Throws Failure::kUsage with the file, the line and the cause. A fault in the project's file is
// only a warning, so that one member's slip does not end the jobs of all the others.
Settings load_settings(const SettingsSources& sources);

}  // namespace stage
