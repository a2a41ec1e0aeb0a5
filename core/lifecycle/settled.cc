#include "core/lifecycle/settled.h"

#include "core/places/record_file.h"

namespace stage {
namespace {

constexpr const char* kSettledSection = "settled";
constexpr const char* kPathIsThere = "there";  // Among the digests.

}  // namespace

Settled::Settled(Context& context, const Tracked& tracked) : context_(context), tracked_(tracked) {
  go_on_after(
      [&] {
        if (const auto json = read_record(UserState(context, kSettledSection).find(),
                                          record_name_for(tracked.path), "settled")) {
          for (std::string& digest : json->texts("series")) before_.insert(std::move(digest));
        }
      },
      [&](const Error& error) { context.reporter.detail(error.what()); });
}

// The time of tracking stands for the rules, since it changes with them.
std::string Settled::digest_of(const Series& series) const {
  Xxh128 digest;
  digest.add_number(tracked_.since.time_since_epoch().count())
      .add_text(series.run.path)
      .add_text(series.doubt);
  digest.add_text(series.order ? to_string(*series.order) : "");
  for (const std::string& name : series.pointed_at) digest.add_text(name);
  for (const Holding& holding : series.holdings) {
    const Checkpoint& checkpoint = holding.checkpoint;
    digest.add_text(checkpoint.path).add_number(holding.usage.fingerprint);
    if (checkpoint.item) digest.add_digest(checkpoint.item->header().id);
  }
  return digest.finish_hex();
}

bool Settled::has(const Series& series) {
  std::string digest = digest_of(series);
  if (!before_.contains(digest)) return false;
  now_.insert(std::move(digest));
  return true;
}

bool Settled::has_vanished(bool is_there) {
  if (is_there) now_.insert(kPathIsThere);
  return !is_there && before_.contains(kPathIsThere);
}

void Settled::save() const {
  if (now_ == before_ || context_.dry_run) return;
  nlohmann::ordered_json json = new_stored_json("settled");
  json["series"] = now_;
  go_on_after(
      [&] { UserState(context_, kSettledSection).write(record_name_for(tracked_.path), json); },
      [&](const Error& error) { context_.reporter.detail(error.what()); });
}

void Settled::forget(Context& context, const std::string& path) {
  context.keep_books("clear the cache of " + path, [&] {
    if (const std::optional<Folder> folder = UserState(context, kSettledSection).find())
      folder->remove_file(record_name_for(path));
  });
}

}  // namespace stage
