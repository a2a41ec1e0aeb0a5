#include "core/records/rename_log.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "core/base/escape.h"

namespace stage {
namespace {

constexpr const char* kRenamesSection = "renames";
constexpr const char* kRenamesFile = "log.json";
constexpr std::size_t kMaxLoggedRenames = 2'000;
constexpr std::size_t kMaxFormerPaths = 32;

}  // namespace

RenameLog RenameLog::read(Context& context) {
  const RecordStore<RenameLog> store(context, kRenamesSection);
  RenameLog log;
  go_on_after([&] { log = store.find(kRenamesFile).value_or(RenameLog()); },
              context.warn_of_errors());
  return log;
}

void RenameLog::add(Context& context, const std::vector<Rename>& renames) {
  const Time now = context.caller.now();
  RecordStore<RenameLog>(context, kRenamesSection).update(kRenamesFile, [&](RenameLog& log) {
    const Time noticed =
        log.entries.empty() ? now : std::max(now, log.entries.back().noticed + Time::duration(1));
    for (const Rename& rename : renames) log.entries.push_back({rename, noticed});
    if (log.entries.size() > kMaxLoggedRenames)
      log.entries.erase(log.entries.begin(), log.entries.end() - kMaxLoggedRenames);
  });
}

std::string RenameLog::present_path(std::string path, Time then) const {
  std::vector<Rename> together;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].noticed < then) continue;
    together.push_back(entries[i].rename);
    if (i + 1 == entries.size() || entries[i + 1].noticed != entries[i].noticed)
      path = renamed(std::exchange(together, {}), path);
  }
  return path;
}

std::set<std::string> RenameLog::paths_until_now(const std::string& path) const {
  std::set<std::string> paths{path};
  for (const Entry& entry : std::views::reverse(entries)) {
    const std::array back{Rename{entry.rename.to, entry.rename.from}};
    for (const std::string& later : std::set(paths)) {
      if (paths.size() < kMaxFormerPaths) paths.insert(renamed(back, later));
    }
  }
  return paths;
}

RenameLog RenameLog::decode(const StoredRecord& stored) {
  RenameLog log;
  for (const StoredJson& one : stored.json.objects("renames")) {
    log.entries.push_back({Rename{one.resolved_path("from"), one.resolved_path("to")},
                           time_from_ns(one.signed_number("time_ns"))});
  }
  return log;
}

void RenameLog::encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
  for (const auto& [rename, noticed] : entries) {
    json["renames"].push_back({{"from", escape_name(rename.from)},
                               {"to", escape_name(rename.to)},
                               {"time_ns", noticed.time_since_epoch().count()}});
  }
}

}  // namespace stage
