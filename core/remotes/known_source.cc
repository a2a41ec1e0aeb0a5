#include "core/remotes/known_source.h"

#include <algorithm>

#include "core/records/record_store.h"
#include "core/remotes/staging_folder.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::chrono::days kRecordLife{90};

struct HashedSource {
  static constexpr const char* kFormat = "hashed-source";

  static HashedSource decode(const StoredRecord& stored) {
    return {stored.json.digest("state"), stored.json.digest("id")};
  }

  void encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
    json["state"] = state.hex();
    json["id"] = id.hex();
  }

  Digest state;
  Digest id;
};

std::string record_name(const SourceSpec& spec) {
  return short_hash(spec.path + "\n" + spec.selection()) + ".json";
}

void clear_old_records(Context& context, const Folder& folder) {
  for (const std::string& name : folder.names()) {
    const auto status = name.ends_with(".json") ? folder.status_of(name) : std::nullopt;
    if (status && time_from_ns(status->stamp.mtime_ns) < context.caller.now() - kRecordLife) {
      folder.remove_file(name);
    }
  }
}

}  // namespace

std::optional<Digest> known_id(Context& context, Source& source) {
  if (std::ranges::count(source.contents().pieces(), kUnhashed) == 0) return source.contents().id();
  std::optional<Digest> id;
  go_on_after(
      [&] {
        const std::optional<HashedSource> record =
            RecordStore<HashedSource>(context, kRemotesSection).find(record_name(source.spec()));
        if (record && record->state == source.state()) id = record->id;
      },
      [&](const Error& error) { context.reporter.detail(error.what()); });
  return id;
}

Digest hashed_id(Source& source) {
  source.listing().hash(compare(source.contents(), source.contents()).unread, {});
  source.check_unchanged();
  return source.contents().id();
}

void remember_id(Context& context, const Source& source, const Digest& id) {
  if (!source.spec().origin.empty()) return;  // It lies here only for the moment.
  context.keep_books("remember the hash of " + source.spec().path, [&] {
    const RecordStore<HashedSource> store(context, kRemotesSection);
    store.put(record_name(source.spec()), {source.state(), id});
    if (const std::optional<Folder> folder = store.folder()) clear_old_records(context, *folder);
  });
}

}  // namespace stage
