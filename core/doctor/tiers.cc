#include <fmt/format.h>

#include "core/base/units.h"
#include "core/doctor/checkup.h"
#include "core/locations/destination.h"
#include "core/locations/lookup.h"
#include "core/space/quota.h"
#include "core/tiers/fitness.h"
#include "core/tiers/state.h"
#include "io/base/mounts.h"
#include "io/base/path.h"

namespace stage {
namespace {

std::string lifetime_of(const Tier& tier) {
  if (tier.purge_after) {
    return (tier.is_purge_assumed ? "assumed to be purged after " : "purged after ") +
           format_duration(*tier.purge_after);
  }
  return tier.lasting ? "keeps data long-term" : "not for long-term storage";
}

void examine_root(DoctorReport& report, const Tier& tier) {
  Context& context = report.context();
  report.note(tier.path + ", " + lifetime_of(tier) +
              (tier.ends ? ", ends on " + format_date(*tier.ends) : ""));
  if (tier.is_purge_assumed) report.note(describe_assumed_purge(tier));
  const FileStatus root = status_of_root(context, tier);
  const Mount mount = mount_of(root.device);
  if (!mount.type.empty()) report.note(mount.type + ", mounted with " + mount.options);
  report.note(fmt::format("owner {}, group {}, mode {:o}", user_name(root.owner),
                          group_name(root.group), root.mode));
}

void examine_writing(DoctorReport& report, const Tier& tier) {
  Context& context = report.context();
  const Folder root = context.disk.open_folder(context.root_of(tier));
  root.check_writable();
  check_fit(context, root, root.path());
  report.note(takes_direct_io(context, root) ? "direct I/O works"
                                             : "no direct I/O, so copies take more CPU time");
}

void examine_sharing(DoctorReport& report, const Tier& tier) {
  Context& context = report.context();
  const std::optional<std::uint32_t> group = sharing_group(context, tier);
  if (!group) return;
  report.note("shared with the group " + group_name(*group));
  for (const char* name : {"", kPulledFolder, kPromotedFolder}) {
    const std::string path = join(context.root_of(tier), name);
    const std::vector<std::string> closed = closed_folders(context, path, *group);
    if (closed.empty() || closed.back() != path) continue;
    report.fault("the group cannot enter " + path, "run: " + command_to_open(path, *group));
  }
}

void examine_quotas(DoctorReport& report, const Tier& tier) {
  Context& context = report.context();
  const std::string& root = context.root_of(tier);
  for (const Quota& quota : read_quotas(context, root, access_rule_in(context, root).group)) {
    const std::string files =
        quota.max_files ? fmt::format(", {} of {} files", quota.used.files, *quota.max_files) : "";
    const std::string text =
        fmt::format("{}: {} of {}{}", quota.source, format_size(quota.used.bytes),
                    quota.max_bytes ? format_size(*quota.max_bytes) : "no limit", files);
    if (shortfall(quota, {1, 1}) == Amount()) {
      report.note(text);
    } else {
      report.fault(text + ", which is full", "see what uses the space: stage status");
    }
  }
}

// CINECA lists what its purge has deleted in CLEAN_YYYYMMDD.log, and does not say where that lies.
void find_purge_log(DoctorReport& report, const Tier& tier) {
  Context& context = report.context();
  if (!tier.purge_after && tier.name != "home") return;
  const Folder root = context.disk.open_folder(context.root_of(tier));
  std::string newest;
  root.for_each_name([&](const std::string& name) {
    if (name.starts_with("CLEAN_") && name.ends_with(".log")) newest = std::max(newest, name);
  });
  if (!newest.empty()) report.note("the purge's newest log is " + root.path_of(newest));
}

void examine_tier(DoctorReport& report, const Tier& tier) {
  const auto look = [&](void (*examine)(DoctorReport&, const Tier&), const std::string& fix) {
    return report.look_at(tier.name, fix, [&] { examine(report, tier); });
  };
  const std::string keys = "tiers." + tier.name;
  const std::string other_path = "ask for access, or correct the setting '" + keys + ".path'";
  if (!look(examine_root, other_path)) return;
  if (look(examine_writing, other_path)) look(find_purge_log, other_path);
  look(examine_sharing, "ask to join the group, or set '" + keys + ".shared' to false");
  look(examine_quotas,
       "put the quota tool on your PATH, or correct '" + keys + ".quota' or 'quota_command'");
}

void examine_absent_tier(DoctorReport& report, const std::string& name,
                         const std::string& variable) {
  const Settings& settings = report.context().settings;
  const auto why = settings.unusable.find("tiers." + name);
  const std::string text = "absent" + (why == settings.unusable.end() ? "" : ": " + why->second);
  const bool has_stand_in = name == "fast" && settings.find_tier("scratch") != nullptr;
  if (name == settings.promote_to || (name == settings.pull_to && !has_stand_in)) {
    report.fault(text, fmt::format("set ${}, or the setting 'tiers.{}.path'", variable, name));
  } else {
    report.note(text + (name == settings.pull_to ? "; pull uses scratch" : ""));
  }
}

}  // namespace

void examine_tiers(DoctorReport& report) {
  const Settings& settings = report.context().settings;
  for (const Tier& tier : settings.tiers) {
    if (!tier.is_ram() || !is_absent_from_node(report.context(), tier)) examine_tier(report, tier);
  }
  for (const auto& absent : settings.absent_tiers) {
    report.look_at(absent.first, "see: stage config",
                   [&] { examine_absent_tier(report, absent.first, absent.second); });
  }
}

}  // namespace stage
