#include "core/records/plan.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "core/base/escape.h"
#include "core/base/units.h"
#include "core/records/record_file.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr const char* kSection = "history";
constexpr std::chrono::days kKeptFor{400};

}  // namespace

std::string date_of(Time time) {
  return fmt::format(
      "{:%F}",
      fmt::gmtime(std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count()));
}

std::string describe(Context& context, const Step& step) {
  return fmt::format("{} {}{}{}: {}", step.verb, context.describe(step.path),
                     step.bytes > 0 ? " (" + format_size(step.bytes) + ")" : "",
                     step.to.empty() ? "" : " to " + step.to, step.reason);
}

std::vector<std::string> plan_lines(Context& context, const Step& step) {
  std::vector<std::string> lines{describe(context, step)};
  if (step.members == std::vector{step.path}) return lines;
  for (const std::string& member : step.members) lines.push_back("  " + context.describe(member));
  return lines;
}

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
  record(step, "");
}

// Each process has a file of its own, since appends from several nodes are not safe on NFS.
void History::record(const Step& step, const std::string& failure) {
  if (has_failed_) return;
  nlohmann::ordered_json json = new_stored_json("action");
  json["time_ns"] = context_.caller.now().time_since_epoch().count();
  json["action"] = step.verb;
  json["path"] = escape_name(step.path);
  json["bytes"] = step.bytes;
  json["reason"] = escape_name(step.reason);
  if (!step.to.empty()) json["to"] = escape_name(step.to);
  if (!failure.empty()) json["failure"] = escape_name(failure);
  const std::string line = json.dump(-1, ' ', true) + "\n";
  has_failed_ = true;
  context_.update_records("keep a record of what is done", [&] {
    if (!file_) {
      const Folder folder = UserState(context_, kSection).make();
      file_ = folder.create_file(date_of(context_.caller.now()) + "-" + unique_suffix() + ".jsonl",
                                 0600);
      folder.sync();
    }
    file_->write(size_, line);
    file_->sync();
    size_ += line.size();
    has_failed_ = false;
  });
}

void History::clear_old(Context& context) {
  const std::optional<Folder> folder = UserState(context, kSection).find();
  if (!folder) return;
  const std::string oldest = date_of(context.caller.now() - kKeptFor);
  for (const std::string& name : folder->names()) {
    if (name < oldest && name.ends_with(".jsonl")) folder->remove_file(name);
  }
}

}  // namespace stage
