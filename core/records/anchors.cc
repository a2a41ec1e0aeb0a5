#include "core/records/anchors.h"

#include <fmt/format.h>

#include <deque>
#include <map>
#include <set>

#include "core/base/escape.h"
#include "io/base/path.h"
#include "io/engine/tasks.h"

namespace stage {
namespace {

constexpr std::size_t kMaxEntriesSearched = 50'000;
// A folder with more names than this probably holds a data set. It is searched only if it is one of
// the starting folders.
constexpr std::size_t kMaxNamesSearched = 2'000;

}  // namespace

Anchor Anchor::decode(const StoredRecord& stored) {
  const StoredJson& json = stored.json;
  return {json.resolved_path("path"), FileId::decode(json, ""), json.number_or_zero("generation"),
          json.time_if_any("lost_ns")};
}

void Anchor::encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
  json["path"] = escape_name(path);
  id.encode(json, "");
  if (generation != 0) json["generation"] = generation;
  if (lost_since) json["lost_ns"] = lost_since->time_since_epoch().count();
}

void Anchors::add(const std::string& path) const {
  const Anchor anchor{path, FileId::of(context_.disk.status_of(path))};
  if (!anchor.id.is_set() || path == context_.root_above(path)) return;
  if (find(anchor.id) != anchor) return put(anchor);
  store_.sync();
}

void Anchors::add_parents_of(const std::string& path) const {
  const Anchor parent{parent_of(path), FileId::of(context_.disk.status_of(parent_of(path)))};
  const std::string root = context_.root_above(path);
  if (root == "/" || path == root || parent.path == root || !parent.id.is_set() || find(parent.id))
    return;
  add_parents_of(parent.path);
  put(parent);
}

std::vector<Anchor> Anchors::near(const std::string& path) const {
  std::vector<Anchor> anchors = store_.labelled(stage::near(path), context_.log_errors());
  std::erase_if(anchors, [&](const Anchor& one) {
    return !one.id.is_set() || !(is_within(one.path, path) || is_within(path, one.path));
  });
  return anchors;
}

std::string Anchors::name_for(const FileId& id) {
  return fmt::format("file-{}-{}.json", id.inode, id.birth_ns);
}

std::string Anchors::name_for(std::uint64_t sample) {
  return fmt::format("save-{:016x}.json", sample);
}

std::optional<Anchor> Anchors::find_named(const std::string& name) const {
  try {
    return store_.find(name);
  } catch (const Error& error) {
    if (!is_bad_record(error)) throw;
    context_.reporter.detail(error.what());
    return std::nullopt;
  }
}

std::vector<std::string> search_for(Context& context, const std::vector<Anchor>& lost,
                                    const std::vector<std::string>& near) {
  std::vector<std::string> found(lost.size());
  std::multimap<std::uint64_t, std::size_t> wanted;
  std::deque<std::string> folders;
  std::set<std::string> queued;
  const auto add = [&](const std::string& folder) {
    if (queued.insert(folder).second) folders.push_back(folder);
  };
  for (const std::string& folder : near) add(folder);
  for (std::size_t i = 0; i < lost.size(); ++i) {
    wanted.emplace(lost[i].id.inode, i);
    const std::string& path = lost[i].path;
    const std::string top =
        context.tier_of(path) != nullptr ? context.root_above(path) : parent_of(path);
    for (std::string above = path; above != top;) add(above = parent_of(above));
  }
  const std::set<std::string> first = queued;

  std::size_t entries = 0;
  const auto look_in = [&](const std::string& path) {
    const std::optional<Folder> folder = context.disk.find_folder(path);
    const std::vector<std::string> names = names_in(folder);
    if (names.size() > kMaxNamesSearched && !first.contains(path)) return;
    entries += names.size();
    for_each_index(context.scheduler, names.size(), context.depth(), [&](std::size_t i) {
      const auto status = is_own_name(names[i]) ? std::nullopt : folder->status_of(names[i]);
      if (!status) return;
      const std::string entry = join(path, names[i]);
      const auto [begin, end] = wanted.equal_range(status->stamp.inode);
      for (auto at = begin; at != end; ++at) {
        if (!lost[at->second].id.matches(FileId::of(status))) continue;
        found[at->second] = entry;
        wanted.erase(at);
        break;
      }
      if (status->type == FileType::kFolder && context.tier_of(path) != nullptr) add(entry);
    });
  };
  for (; !folders.empty() && !wanted.empty(); folders.pop_front()) {
    const std::string& path = folders.front();
    if (entries > kMaxEntriesSearched && !first.contains(path)) break;
    context.best_effort([&] { look_in(path); });
  }
  return found;
}

}  // namespace stage
