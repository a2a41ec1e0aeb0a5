#include "core/lifecycle/settled.h"

#include "core/lifecycle/verdicts.h"
#include "core/records/record_store.h"

namespace stage {
namespace {

struct SettledRecord {
  std::vector<std::string> series;

  static constexpr const char* kFormat = "settled";
  static SettledRecord decode(const StoredRecord& stored) { return {stored.json.texts("series")}; }
  void encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
    json["series"] = series;
  }
};

RecordStore<SettledRecord> settled_records(Context& context) { return {context, "settled"}; }

}  // namespace

SettledCache::SettledCache(Context& context, HoldIndex& holds, const Tracked& tracked)
    : context_(context), holds_(holds), tracked_(tracked) {
  go_on_after(
      [&] {
        if (const auto record = settled_records(context).find(record_name_for(tracked.path)))
          before_ = {record->series.begin(), record->series.end()};
      },
      [&](const Error& error) { context.reporter.detail(error.what()); });
}

// The time of tracking stands for the rules, since it changes with them.
std::string SettledCache::digest_of(const Series& series) const {
  Xxh128 digest;
  digest.add_number(tracked_.since.time_since_epoch().count())
      .add_text(series.run().path)
      .add_text(series.doubt);
  digest.add_text(series.order ? to_string(*series.order) : "");
  for (const std::string& name : series.pointed_at) digest.add_text(name);
  for (const SeriesEntry& entry : series.entries) {
    const Checkpoint& checkpoint = *entry.checkpoint;
    digest.add_text(checkpoint.path).add_number(entry.usage.fingerprint.value());
    if (checkpoint.item) digest.add_digest(checkpoint.item->header().id);
    if (!hold_on(context_, holds_, entry).empty()) digest.add_text("held");
  }
  return digest.finish_hex();
}

bool SettledCache::has(const Series& series) {
  std::string digest = digest_of(series);
  if (!before_.contains(digest)) return false;
  now_.insert(std::move(digest));
  return true;
}

void SettledCache::save() const {
  if (now_ == before_ || context_.dry_run) return;
  const SettledRecord record{{now_.begin(), now_.end()}};
  go_on_after([&] { settled_records(context_).put(record_name_for(tracked_.path), record); },
              [&](const Error& error) { context_.reporter.detail(error.what()); });
}

void SettledCache::forget(Context& context, const std::string& path) {
  context.update_records("clear the cache of " + path,
                         [&] { settled_records(context).remove(record_name_for(path)); });
}

}  // namespace stage
