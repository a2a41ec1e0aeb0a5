#include "core/records/history.h"

#include "core/base/escape.h"
#include "core/base/stored_json.h"
#include "core/records/record_file.h"
#include "core/tiers/create.h"
#include "core/tiers/state.h"
#include "core/tiers/trust.h"
#include "io/base/path.h"
#include "io/fs/text_file.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr const char* kHistorySection = "history";
constexpr std::chrono::days kOwnLogsKeptFor{400};
constexpr std::chrono::days kSharedLogsKeptFor{90};
constexpr std::size_t kMaxEventBytes = 64 << 10;
constexpr std::size_t kMaxEvents = 1'000'000;
constexpr std::size_t kLogsAtOnce = 16;

Event decode_event(const StoredJson& json, std::uint32_t user) {
  json.expect_format("action");
  return {time_from_ns(json.signed_number("time_ns")), user,
          Step{.verb = json.text("action"),
               .path = json.text("path"),
               .bytes = json.number("bytes"),
               .reason = json.text("reason"),
               .to = json.text_or_empty("to"),
               .source = json.text_or_empty("source"),
               .copy = json.text_or_empty("copy")},
          json.text_or_empty("failure")};
}

void remove_logs_before(const std::optional<Folder>& folder, Time limit) {
  for (const std::string& name : names_in(folder)) {
    if (name < date_of(limit) && name.ends_with(".jsonl")) folder->remove_file(name);
  }
}

// `root` is that of the shared tier that has `folder`, or empty for the user's own records. A
// teammate's log can tell only of that tier, and only in the name of the file's owner.
void read_logs(Context& context, const std::optional<Folder>& folder, const std::string& root,
               std::vector<Event>& events) {
  const std::vector<std::string> names = names_in(folder);
  const auto read = [&](const std::string& name) {
    const std::optional<StoredFile> log = find_stored(*folder, name);
    if (!log || (!root.empty() && log->owner == context.caller.user.id)) return;
    LineReader lines(log->file, kMaxEventBytes);
    while (const std::optional<std::string_view> line = lines.next()) {
      if (events.size() >= kMaxEvents)
        throw Error(Failure::kIo, "the history is too long to read in full");
      const StoredJson json(*line, log->file.path());
      Event event = decode_event(json, log->owner);
      if (!root.empty() && !is_within(event.step.path, root)) continue;
      events.push_back(std::move(event));
    }
  };
  // The newest are read first, in case there are too many.
  for_each_index(context.scheduler, names.size(), kLogsAtOnce, [&](std::size_t i) {
    go_on_after([&] { read(names[names.size() - 1 - i]); },
                [&](const Error& error) { context.reporter.warn(error.what()); });
  });
}

}  // namespace

void History::perform(const Steps& steps) {
  for (const Step& step : steps) perform(step);
}

void History::perform(const Step& step) {
  if (context_.dry_run) return;
  context_.scheduler.check_stop();
  context_.reporter.detail(describe(context_, step));
  try {
    step.carry_out();
  } catch (const Error& error) {
    record(step, error.what());
    throw;
  }
  record(step);
}

void History::record(const Step& step, const std::string& failure) {
  if (context_.dry_run) return;
  nlohmann::ordered_json json = new_stored_json("action");
  json["time_ns"] = context_.caller.now().time_since_epoch().count();
  json["action"] = step.verb;
  json["path"] = escape_name(step.path);
  json["bytes"] = step.bytes;
  json["reason"] = escape_name(step.reason);
  for (const auto& [key, text] : {std::pair{"to", &step.to},
                                  {"source", &step.source},
                                  {"copy", &step.copy},
                                  {"failure", &failure}}) {
    if (!text->empty()) json[key] = escape_name(*text);
  }
  context_.update_records("write to stage's history",
                          [&] { append_to("", json.dump(-1, ' ', true) + "\n"); });
  const Tier* tier = step.concerns_group && failure.empty() ? context_.tier_of(step.path) : nullptr;
  if (tier == nullptr || !tier->shared) return;
  json.erase("source");  // It may name a private folder.
  context_.best_effort(
      [&] { append_to(context_.root_of(*tier), json.dump(-1, ' ', true) + "\n"); });
}

void History::append_to(const std::string& root, const std::string& line) {
  Log& log = logs_[root];
  if (std::exchange(log.has_failed, true)) return;
  if (!log.file) {
    const std::optional<TierState> tier =
        root.empty() ? std::nullopt : std::optional(TierState(context_, root));
    const Folder folder =
        tier ? tier->make(StateSection::kHistory) : UserState(context_, kHistorySection).make();
    log.file =
        folder.create_file(date_of(context_.caller.now()) + "-" + unique_suffix() + ".jsonl", 0600);
    if (tier) give_access(*log.file, tier->file_permissions());
    folder.sync();
  }
  log.file->write(log.size, line);
  log.file->sync();
  log.size += line.size();
  log.has_failed = false;
}

void History::clear_old(Context& context) {
  const Time now = context.caller.now();
  remove_logs_before(UserState(context, kHistorySection).find(), now - kOwnLogsKeptFor);
  for (const Tier* tier : shared_tiers(context)) {
    context.best_effort([&] {
      remove_logs_before(TierState(context, context.root_of(*tier)).find(StateSection::kHistory),
                         now - kSharedLogsKeptFor);
    });
  }
}

std::vector<Event> read_history(Context& context) {
  std::vector<Event> events;
  read_logs(context, UserState(context, kHistorySection).find(), "", events);
  for (const Tier* tier : shared_tiers(context)) {
    const std::string& root = context.root_of(*tier);
    go_on_after(
        [&] {
          read_logs(context, TierState(context, root).find(StateSection::kHistory), root, events);
        },
        context.warn_of_errors());
  }
  return events;
}

}  // namespace stage
