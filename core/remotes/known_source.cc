#include "core/remotes/known_source.h"

#include <algorithm>

#include "core/places/record_file.h"
#include "core/remotes/depot.h"
#include "io/error.h"

namespace stage {
namespace {

constexpr const char* kFormat = "hashed-source";
constexpr std::chrono::days kRecordLife{90};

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
        const std::optional<StoredJson> record = read_record(
            UserState(context, kRemotesSection).find(), record_name(source.spec()), kFormat);
        if (record && record->digest("state") == source.state()) id = record->digest("id");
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
    nlohmann::ordered_json record = new_stored_json(kFormat);
    record["state"] = source.state().hex();
    record["id"] = id.hex();
    const UserState state(context, kRemotesSection);
    state.write(record_name(source.spec()), record);
    clear_old_records(context, state.make());
  });
}

}  // namespace stage
