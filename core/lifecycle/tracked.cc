#include "core/lifecycle/tracked.h"

#include <algorithm>
#include <array>

#include "core/items/manifest.h"
#include "core/places/record_file.h"
#include "core/text.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr const char* kTrackedSection = "tracked";

constexpr std::array kRules{std::pair{"keep_last", &RetentionRules::last},
                            std::pair{"keep_best", &RetentionRules::best},
                            std::pair{"keep_every", &RetentionRules::every_steps},
                            std::pair{"keep_daily", &RetentionRules::daily},
                            std::pair{"keep_weekly", &RetentionRules::weekly},
                            std::pair{"keep_monthly", &RetentionRules::monthly},
                            std::pair{"keep_within_seconds", &RetentionRules::within_seconds},
                            std::pair{"max_bytes", &RetentionRules::max_bytes}};

nlohmann::ordered_json encode(const std::map<std::string, std::string>& texts) {
  auto json = nlohmann::ordered_json::object();
  for (const auto& [key, text] : texts) json[key] = escape_name(text);
  return json;
}

std::map<std::string, std::string> decode_texts(const StoredJson& json) {
  std::map<std::string, std::string> texts;
  for (const std::string& key : json.keys()) texts[key] = json.text(key.c_str());
  return texts;
}

Tracked decode(const StoredJson& json) {
  Tracked tracked{.path = json.text("path"),
                  .share = json.flag("share"),
                  .since = time_from_ns(json.signed_number("since_ns")),
                  .surroundings = Surroundings{
                      RememberedSettings{decode_texts(json.object("settings"))},
                      decode_texts(json.object("variables")), decode_texts(json.object("mounts"))}};
  if (!tracked.path.starts_with('/') || !is_tidy_relative(tracked.path.substr(1)))
    throw json.damaged("its path is not resolved");
  for (const auto& [key, rule] : kRules) tracked.rules.*rule = json.number(key);
  if (json.has("metric")) tracked.best.metric = json.text("metric");
  if (json.has("mode"))
    tracked.best.mode = json.text("mode") == "min" ? MetricMode::kMin : MetricMode::kMax;
  if (json.has("compress")) tracked.packing = read_packing(json, "compress");
  return tracked;
}

}  // namespace

std::vector<Tracked> read_tracked(Context& context, const Problem& unreadable) {
  std::vector<Tracked> all;
  const std::optional<Folder> folder = UserState(context, kTrackedSection).find();
  for (const std::string& name : names_in(folder)) {
    if (!name.ends_with(".json")) continue;
    go_on_after(
        [&] {
          if (const auto json = read_record(folder, name, "tracked")) all.push_back(decode(*json));
        },
        unreadable);
  }
  std::ranges::sort(all, {}, &Tracked::path);
  return all;
}

std::vector<Tracked> read_tracked(Context& context) {
  return read_tracked(context, [](const Error&) {});
}

void write_tracked(Context& context, const Tracked& tracked) {
  nlohmann::ordered_json json = new_stored_json("tracked");
  json["path"] = escape_name(tracked.path);
  for (const auto& [key, rule] : kRules) json[key] = tracked.rules.*rule;
  if (tracked.best.metric) json["metric"] = escape_name(*tracked.best.metric);
  if (tracked.best.mode) json["mode"] = to_string(*tracked.best.mode);
  json["share"] = tracked.share;
  if (tracked.packing) json["compress"] = to_string(*tracked.packing);
  json["since_ns"] = tracked.since.time_since_epoch().count();
  json["settings"] = encode(tracked.surroundings.settings.values);
  json["variables"] = encode(tracked.surroundings.variables);
  json["mounts"] = encode(tracked.surroundings.mounts);
  UserState(context, kTrackedSection).write(record_name_for(tracked.path), json);
}

bool remove_tracked(Context& context, const std::string& path) {
  const std::optional<Folder> folder = UserState(context, kTrackedSection).find();
  if (context.dry_run) return folder && folder->status_of(record_name_for(path));
  return remove_record(folder, record_name_for(path));
}

std::optional<Stamp> stamp_of_tracked(Context& context) {
  const std::optional<Folder> folder = UserState(context, kTrackedSection).find();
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
