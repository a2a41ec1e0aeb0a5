#include "core/runs/tracked.h"

#include <algorithm>
#include <array>

#include "core/base/escape.h"
#include "core/items/manifest.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::array kRules{std::pair{"keep_last", &RetentionRules::last},
                            std::pair{"keep_best", &RetentionRules::best},
                            std::pair{"keep_every", &RetentionRules::every_steps},
                            std::pair{"keep_daily", &RetentionRules::daily},
                            std::pair{"keep_weekly", &RetentionRules::weekly},
                            std::pair{"keep_monthly", &RetentionRules::monthly},
                            std::pair{"keep_within_seconds", &RetentionRules::within_seconds},
                            std::pair{"max_bytes", &RetentionRules::max_bytes}};

RecordStore<Tracked> tracked_records(Context& context) { return {context, "tracked"}; }

// Sorts the records, and gives those that inherit the rules of the path around them.
std::vector<Tracked> with_inherited_rules(Context& context, std::vector<Tracked> stored) {
  std::ranges::sort(stored, {}, &Tracked::path);
  std::vector<Tracked> all;
  for (Tracked& one : stored) {
    if (one.inherits) {
      const Tracked* around = tracked_holding(all, one.path);
      if (around == nullptr) continue;
      one.rules = around->rules;
      one.best = around->best;
      one.packing = around->packing;
      one.share =
          around->share && is_same_project(context, around->shell_settings, one.shell_settings);
      one.since = std::max(one.since, around->since);
    }
    all.push_back(std::move(one));
  }
  return all;
}

}  // namespace

Tracked Tracked::decode(const StoredRecord& stored) {
  const StoredJson& json = stored.json;
  Tracked tracked{.path = json.resolved_path("path"),
                  .share = json.flag("share"),
                  .since = time_from_ns(json.signed_number("since_ns")),
                  .shell_settings = ShellSettings::decode(json),
                  .inherits = json.flag("inherits"),
                  .is_carried = json.flag("carried")};
  for (const auto& [key, rule] : kRules) tracked.rules.*rule = json.number(key);
  if (json.has("metric")) tracked.best.metric = json.text("metric");
  if (json.has("mode"))
    tracked.best.mode = json.text("mode") == "min" ? MetricMode::kMin : MetricMode::kMax;
  if (json.has("compress")) tracked.packing = read_packing(json, "compress");
  return tracked;
}

void Tracked::encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
  json["path"] = escape_name(path);
  for (const auto& [key, rule] : kRules) json[key] = inherits ? 0 : rules.*rule;
  if (best.metric) json["metric"] = escape_name(*best.metric);
  if (best.mode) json["mode"] = to_string(*best.mode);
  json["share"] = share;
  if (packing) json["compress"] = to_string(*packing);
  if (inherits) json["inherits"] = true;
  if (is_carried) json["carried"] = true;
  json["since_ns"] = since.time_since_epoch().count();
  shell_settings.encode(json);
}

std::vector<Tracked> read_tracked(Context& context, const Problem& unreadable) {
  return with_inherited_rules(context, tracked_records(context).all(unreadable));
}

std::vector<Tracked> read_tracked(Context& context) {
  return read_tracked(context, [](const Error&) {});
}

std::vector<Tracked> read_tracked_near(Context& context, const std::string& path,
                                       const Problem& unreadable) {
  return with_inherited_rules(context, tracked_records(context).labelled(near(path), unreadable));
}

std::vector<Tracked> read_tracked_near(Context& context, const std::string& path) {
  return read_tracked_near(context, path, [](const Error&) {});
}

std::vector<Tracked> read_a_few_tracked(Context& context) {
  constexpr std::size_t kFew = 4;
  const RecordStore<Tracked> store = tracked_records(context);
  const std::optional<Folder> folder = store.folder();
  std::vector<Tracked> few;
  for (const ListedRecord& listed : store.list_in(folder)) {
    std::optional<Tracked> one = store.find_in(folder, listed.name);
    if (one && !one->inherits) few.push_back(std::move(*one));
    if (few.size() == kFew) break;
  }
  return few;
}

bool is_tracked(Context& context, const std::string& path) {
  return tracked_holding(read_tracked_near(context, path), path) != nullptr;
}

void mend_labels_of_tracked(Context& context) { tracked_records(context).mend_labels(); }

void write_tracked(Context& context, const Tracked& tracked) {
  tracked_records(context).put(record_name_for(tracked.path), tracked);
}

bool remove_tracked(Context& context, const std::string& path) {
  return tracked_records(context).remove(record_name_for(path));
}

void keep_in_project(Context& context, const std::string& run, const ShellSettings& project) {
  const std::vector<Tracked> all = read_tracked_near(context, run);
  const Tracked* holder = tracked_holding(all, run);
  if (holder == nullptr || is_same_project(context, holder->shell_settings, project)) return;
  Tracked own = *holder;
  own.path = run;
  own.inherits = holder->inherits || holder->path != run;
  own.share = false;
  own.since = context.caller.now();
  own.shell_settings = project;
  write_tracked(context, own);
}

void untrack_with_run(Context& context, const std::string& run, bool keeps_project) {
  const std::optional<Tracked> own = tracked_records(context).find(record_name_for(run));
  if (own && (own->inherits ? !keeps_project : own->is_carried)) remove_tracked(context, run);
}

std::optional<Stamp> stamp_of_tracked(Context& context) {
  const std::optional<Folder> folder = tracked_records(context).folder();
  return folder ? std::optional(folder->status().stamp) : std::nullopt;
}

const Tracked* tracked_holding(const std::vector<Tracked>& all, const std::string& path) {
  const Tracked* innermost = nullptr;
  for (const Tracked& tracked : all) {
    if (is_within(path, tracked.path)) innermost = &tracked;
  }
  return innermost;
}

}  // namespace stage
