#include "core/tiers/context.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "io/base/error.h"
#include "io/base/path.h"
#include "io/engine/stalls.h"
#include "io/fs/links.h"

namespace stage {
namespace {

std::string without_dots(const std::string& path) {
  std::string tidy = "/";
  for (const std::string& name : split_path(path))
    tidy = name == ".." ? parent_of(tidy) : join(tidy, name);
  return tidy;
}

// Resolves `path` as far as possible. Calls `expect` with the best guess at the result so far,
// first at the start and then after each link, before any request goes to that place.
std::string resolve_step_by_step(const Folder& disk, std::string path,
                                 const std::function<void(const std::string&)>& expect) {
  const std::string given = std::exchange(path, without_dots(path));
  const auto follow = [&](const std::string& at, const Link& link) {
    if (!is_within(path, at)) return;
    const std::string& to = link.target;
    path = without_dots((to.starts_with('/') ? to : join(parent_of(at), to)) + "/" +
                        relative_to(path, at));
    expect(path);
  };
  expect(path);
  // A failure is ignored here, because the code that uses the path will meet it again.
  go_on_after([&] { path = resolve_path(disk, "/", given, follow).path; }, [](const Error&) {});
  return path;
}

}  // namespace

std::string resolve_tier(const Caller& caller, const Folder& disk, const std::string& path,
                         const std::string& name) {
  return resolve_step_by_step(disk, path, [&](const std::string& root) {
    if (caller.stalls != nullptr) caller.stalls->limit(root, name);
  });
}

std::string Caller::variable(std::string_view name) const {
  const auto found = environment.find(name);
  return found == environment.end() ? std::string() : found->second;
}

std::optional<std::string> Caller::job() const {
  if (const std::string id = variable("SLURM_JOB_ID"); !id.empty()) {
    return "slurm:" + variable("SLURM_CLUSTER_NAME") + ":" + id;
  }
  if (const std::string id = variable("PBS_JOBID"); !id.empty()) return "pbs:" + id;
  return std::nullopt;
}

std::string Caller::absolute(const std::string& path) const {
  if (path.empty()) {
    throw Error(Failure::kUsage, "a path is empty", "check for an unset shell variable");
  }
  if (path.starts_with('/')) return path;
  // The shell does not expand "~" inside quotes, or after the "=" of a flag.
  if (path == "~" || path.starts_with("~/")) {
    const std::string home = variable("HOME");
    if (home.starts_with('/')) return home + path.substr(1);
    throw Error(Failure::kUsage, "cannot find " + path + ": $HOME is empty or not an absolute path",
                "set $HOME, or write the full path");
  }
  if (working_folder.empty()) {
    throw Error(Failure::kNotFound,
                "cannot find " + path + ": the current folder was removed, or is not on this node",
                "change to another folder, or give an absolute path");
  }
  return join(working_folder, path);
}

Context::Context(const Caller& the_caller, Settings the_settings, Scheduler& the_scheduler,
                 Reporter& the_reporter, bool is_dry_run)
    : caller(the_caller),
      settings(std::move(the_settings)),
      scheduler(the_scheduler),
      reporter(the_reporter),
      disk(Folder::anywhere(the_scheduler)),
      dry_run(is_dry_run) {
  for (const Tier& tier : settings.tiers)
    tier_roots_.push_back(resolve_tier(caller, disk, tier.path, "the tier " + tier.name));
}

void Context::need(const std::string& path) const {
  if (caller.stalls == nullptr || !caller.stalls->may_stall()) return;
  resolve_step_by_step(disk, path, [&](const std::string& way) { caller.stalls->need(way); });
}

const std::string& Context::root_of(const Tier& tier) {
  return tier_roots_.at(&tier - settings.tiers.data());
}

const Tier* Context::tier_of(const std::string& path) {
  const Tier* best = nullptr;
  for (const Tier& tier : settings.tiers) {
    if (!is_within(path, root_of(tier))) continue;
    if (best == nullptr || root_of(tier).size() > root_of(*best).size()) best = &tier;
  }
  // A temporary folder inside a purged tier is purged with it.
  if (best == nullptr || !best->is_per_node() || root_of(*best) == "/") return best;
  const Tier* around = tier_of(parent_of(root_of(*best)));
  return around != nullptr && around->purge_after ? around : best;
}

std::string Context::root_above(const std::string& path) {
  const Tier* tier = tier_of(path);
  return tier != nullptr ? root_of(*tier) : "/";
}

std::string Context::describe(const std::string& path) {
  const Tier* tier = tier_of(path);
  return tier == nullptr ? path : tier->name + ":" + relative_to(path, root_of(*tier));
}

void Context::tune_for(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    if (caller.stalls != nullptr) caller.stalls->need(path);
  }
  if (pipeline_) return;
  std::optional<std::chrono::microseconds> latency;
  for (const std::string& path : paths) {
    const Folder folder = disk.enter_folder(nearest_folder(disk, path));
    latency = std::max(latency, std::optional(measure_latency(folder)));
  }
  tune(latency);
}

void Context::tune_for_tiers(const std::vector<const Tier*>& tiers,
                             const std::function<void(const Tier&, const Error&)>& problem) {
  if (pipeline_) return;
  std::optional<std::chrono::microseconds> latency;
  for (const Tier* tier : tiers) {
    const auto measure = [&] {
      const Folder root = disk.enter_folder(root_of(*tier));
      latency = std::max(latency, std::optional(measure_latency(root)));
    };
    go_on_after(measure, [&](const Error& error) { problem(*tier, error); });
  }
  tune(latency);
}

void Context::tune(std::optional<std::chrono::microseconds> latency) {
  TuningChoices chosen{.jobs = settings.jobs};
  if (settings.request_bytes)
    chosen.pieces_per_request = static_cast<unsigned>(*settings.request_bytes / kPieceBytes);
  const Tuning tuning = choose_tuning(caller.limits, latency, chosen);
  reporter.detail(fmt::format("engine {}, {} CPUs, latency {} us: {} files and {} pieces at once",
                              scheduler.engine().name(), tuning.hashers,
                              latency ? latency->count() : 0, tuning.files, tuning.window.pieces));
  pipeline_ = std::make_unique<Pipeline>(scheduler, tuning, settings.bwlimit_bytes_per_second);
}

Pipeline& Context::pipeline() {
  tune_for({});
  return *pipeline_;
}

void Context::update_records(const std::string& what, const std::function<void()>& write) const {
  if (dry_run) return;
  go_on_after(
      write, [&](const Error& error) { reporter.warn("could not " + what + ": " + error.what()); });
}

Problem Context::log_errors() const {
  return [this](const Error& error) { reporter.detail(error.what()); };
}

Problem Context::warn_of_errors() const {
  return [this](const Error& error) { reporter.warn(error.what()); };
}

std::string nearest_folder(const Folder& disk, std::string path) {
  while (path != "/") {
    const std::optional<FileStatus> status = disk.status_of(path, Links::kFollow);
    if (status && status->type == FileType::kFolder) break;
    path = parent_of(path);
  }
  return path;
}

}  // namespace stage
