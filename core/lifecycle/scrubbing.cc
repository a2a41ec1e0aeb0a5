#include "core/lifecycle/scrubbing.h"

#include <algorithm>
#include <map>
#include <memory>

#include "core/base/escape.h"
#include "core/records/record_store.h"
#include "core/transfer/repair.h"
#include "io/base/path.h"
#include "policies/scrub.h"

namespace stage {
namespace {

constexpr const char* kScrubbedSection = "scrubbed";
constexpr double kNightlyShare = 1.0 / 30;
constexpr std::chrono::hours kShortestNight{20};
constexpr std::chrono::days kFreshFor{7};
constexpr std::chrono::days kLongestCopy{1};

// When each item of a tier was last read, by the short hash of its path.
struct ScrubRecord {
  static constexpr const char* kFormat = "scrubbed";

  std::map<std::string, Time> read;

  static ScrubRecord decode(const StoredRecord& stored) {
    ScrubRecord record;
    const StoredJson items = stored.json.object("read_ns");
    for (const std::string& key : items.keys())
      record.read[key] = time_from_ns(items.signed_number(key.c_str()));
    return record;
  }

  void encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
    for (const auto& [key, time] : read) json["read_ns"][key] = time.time_since_epoch().count();
  }
};

// Keeps the ScrubRecord of one tier during a sweep.
class ScrubLog {
 public:
  ScrubLog(Context& context, const std::string& root)
      : context_(context), store_(context, kScrubbedSection), name_(record_name_for(root)) {
    go_on_after([&] { before_ = store_.find(name_).value_or(ScrubRecord()).read; },
                [&](const Error& error) { context.reporter.detail(error.what()); });
  }

  Time last_scrub() const {
    Time last;
    for (const auto& item : before_) last = std::max(last, item.second);
    return last;
  }

  // When the item was last scrubbed, or else published. Items that this is not called for are
  // dropped from the record.
  Time last_read(const ItemRecord& record) {
    const auto found = before_.find(short_hash(record.path));
    return found == before_.end() ? record.time
                                  : std::max(record.time, now_.insert(*found).first->second);
  }

  void add(const std::string& path) {
    now_[short_hash(path)] = context_.caller.now();
    context_.update_records("remember what was verified", [&] { store_.put(name_, {now_}); });
  }

 private:
  Context& context_;
  const RecordStore<ScrubRecord> store_;
  const std::string name_;
  std::map<std::string, Time> before_;
  std::map<std::string, Time> now_;
};

// Whether a changed file has rotted, and was not edited. Rot changes neither a file's size nor its
// mtime. An edit does, and only the user may undo it.
bool has_rotted(Context& context, Item& item, const std::string& path,
                const Differences& by_stamps) {
  if (std::ranges::count(by_stamps.changed, path) + std::ranges::count(by_stamps.unread, path) == 0)
    return true;
  const Entry& listed = *item.contents().find(path);
  const std::optional<FileStatus> file =
      context.disk.status_of(join(item.path(), listed.stored_path()));
  const std::optional<FileStatus> manifest =
      context.disk.status_of(join(join(item.path(), kStateFolder), kManifestFile));
  if (!file || !manifest || file->type != FileType::kFile || file->stamp.size != listed.stamp.size)
    return false;
  const auto before_manifest =
      time_from_ns(manifest->stamp.mtime_ns) - time_from_ns(file->stamp.mtime_ns);
  return before_manifest.count() >= 0 && before_manifest < kLongestCopy;
}

void scrub(Context& context, const ItemRecord& record, ScrubLog& log) {
  std::optional<Item> item = find_own_item(context, record);
  if (!item) throw StalePlanError(record.path, "another process has just removed it");
  const Differences by_stamps = item->inspect(Reading::kNone);
  const Differences found = item->inspect(Reading::kEverything);
  Differences damage{.missing = found.missing};
  std::ranges::copy_if(
      found.changed, std::back_inserter(damage.changed),
      [&](const std::string& path) { return has_rotted(context, *item, path, by_stamps); });
  if (!find_own_item(context, record))
    throw StalePlanError(record.path, "another process has just removed it");
  log.add(record.path);
  if (damage.changed != found.changed || !found.extra.empty()) {
    context.reporter.warn(record.path + " was edited after it was copied (" + found.describe() +
                          "); to discard the edits, run: stage verify --repair " +
                          shell_quote(record.path));
    return;
  }
  if (damage.agree()) return;
  const Differences left = repair(context, *item, damage, {}).remaining;
  if (!left.agree()) {
    throw Error(
        Failure::kDamaged,
        record.path + " is damaged (" + left.describe() + "), and no known copy has those files",
        "if you have another copy, run: stage verify --repair " + shell_quote(record.path) +
            " --from ANOTHER_COPY");
  }
  context.reporter.warn("repaired " + record.path + " from another copy (" + damage.describe() +
                        ")");
}

}  // namespace

Steps plan_scrub(Context& context, CopyIndex& copies, const Tier& tier,
                 std::optional<double> share) {
  const auto log = std::make_shared<ScrubLog>(context, context.root_of(tier));
  const Time now = context.caller.now();
  if (share == 0.0 || (!share && log->last_scrub() > now - kShortestNight)) return {};
  std::vector<ItemRecord> records;
  std::vector<ScrubCandidate> candidates;
  for (const ItemRecord& record : copies.records()) {
    if (record.kind == ItemKind::kCopy || context.tier_of(record.path) != &tier ||
        copies.is_leaving(record.path) || !copies.is_own(record))
      continue;
    records.push_back(record);
    candidates.push_back({record.size.bytes, log->last_read(record)});
  }
  Steps steps;
  for (const std::size_t i : choose_to_scrub(candidates, share.value_or(kNightlyShare))) {
    if (!share && candidates[i].last_read > now - kFreshFor) break;
    steps.push_back(
        {.verb = "verify",
         .path = records[i].path,
         .bytes = records[i].size.bytes,
         .reason = "it was last read on " + date_of(candidates[i].last_read),
         .carry_out = [&context, log, record = records[i]] { scrub(context, record, *log); }});
  }
  return steps;
}

}  // namespace stage
