#include "cli/cli.h"

#include <algorithm>
#include <chrono>
#include <exception>
#include <new>

#include "cli/colour.h"
#include "cli/console.h"
#include "cli/locations.h"
#include "cli/parse.h"
#include "cli/print.h"
#include "cli/via.h"
#include "core/base/exit_code.h"
#include "core/commands/suggestions.h"
#include "core/records/record_file.h"
#include "core/settings/expansion.h"
#include "core/settings/keys.h"
#include "core/space/memory.h"
#include "core/tiers/read_settings.h"
#include "core/via/remote_command.h"
#include "io/engine/path_cache.h"
#include "io/engine/stalls.h"
#include "io/process/process.h"

namespace stage {
namespace {

void set_up_console(Console& console, const Arguments& arguments, const Caller& caller) {
  if (arguments.has("--quiet")) console.set_verbosity(Verbosity::kQuiet);
  if (arguments.has("--verbose")) console.set_verbosity(Verbosity::kVerbose);
  const std::optional<std::string> path = arguments.value("--log-file");
  if (!path) return;
  try {
    console.also_log_to(append_to_file(caller.absolute(*path), 0666 & ~caller.umask));
  } catch (const Error& error) {
    // A wrong path is for the user to mend, but a full disk must not stop the sweep that frees it.
    if (error.failure() != Failure::kNoRoom) throw;
    console.warn(std::string("going on without the log: ") + error.what());
  }
}

// Marks the tiers that the command must wait for even if they hang. These are the tiers of its
// arguments, of its destination and of the user's records.
void mark_needed_tiers(Context& context, const Command& command, const Arguments& arguments) {
  const Settings& settings = context.settings;
  std::vector<std::string> locations{user_state_root(context.caller)};
  for (const Option& option : command.options) {
    const bool takes_tier = option.value_name == "WHERE" || command.name == "ls";
    if (option.name == "--to" && !arguments.has("--to"))
      locations.push_back((command.name == "pull" ? settings.pull_to : settings.promote_to) + ":");
    if (!option.takes_location()) continue;
    for (const std::string& given : arguments.values(option.name))
      locations.push_back(takes_tier && settings.is_tier(given) ? given + ":" : given);
  }
  for (std::string location : locations) {
    const auto need = [&] {
      location = settings.location_of(location).value_or(location);
      const std::string prefix(location_prefix(location));
      if (prefix.empty()) return context.need(context.caller.absolute(location));
      if (const Tier* tier = settings.find_tier(prefix))
        context.need(tier->path + "/" + location.substr(prefix.size() + 1));
    };
    go_on_after(need, [](const Error&) {});  // The command itself reports a bad location.
  }
}

// Passes text on, and notes whether there was any. It takes colour if it leads to a terminal.
class NotingOutput final : public Output {
 public:
  NotingOutput(Output& out, bool allows_colour) : out_(out), allows_colour_(allows_colour) {}

  void write(std::string_view text) override {
    has_text_ = has_text_ || !text.empty();
    out_.write(text);
  }
  std::optional<std::size_t> terminal_columns() const override { return out_.terminal_columns(); }
  bool takes_colour() const override { return allows_colour_ && terminal_columns(); }
  bool has_text() const { return has_text_; }

 private:
  Output& out_;
  const bool allows_colour_;
  bool has_text_ = false;
};

// `out` takes the place of `inputs.out`.
int run_command(std::span<const std::string> words, CommandLine& line, ProgramInputs& inputs,
                Output& out, Console& console) {
  auto& [command, arguments, help] = line;
  if (!command) {
    out.write(help);
    return 0;
  }
  set_up_console(console, arguments, inputs.caller);
  std::map<std::string, std::string> flags;
  for (const SettingKey* key : flag_keys()) {
    if (const auto value = arguments.value(key->flag_name())) flags[key->name] = *value;
  }
  StallGuard* const stalls = inputs.caller.stalls;
  if (stalls != nullptr) stalls->tell_user = [&](const std::string& text) { console.note(text); };
  inputs.caller.limits.memory_left = [&caller = inputs.caller] { return memory_left(caller); };
  PathCache path_cache;
  const auto read = [&] {
    return read_settings(inputs.caller, arguments.value("--config"), flags, {}, &path_cache);
  };
  Settings settings = read();

  const std::unique_ptr<Engine> engine = inputs.open_engine(settings.engine);
  Scheduler scheduler(*engine, inputs.stop_reason, stalls, &path_cache);
  const bool dry_run = arguments.has("--dry-run");
  std::optional<Context> opened(std::in_place, inputs.caller, std::move(settings), scheduler,
                                console, dry_run);
  if (!arguments.has("--via") || inputs.is_remote_command)
    mark_needed_tiers(*opened, *command, arguments);
  // Reading the settings skips a tier that hangs. That tier may now be needed, so read them again.
  if (stalls != nullptr && stalls->has_given_up())
    opened.emplace(inputs.caller, read(), scheduler, console, dry_run);
  Context& context = *opened;
  for (const std::string& warning : context.settings.warnings) console.warn(warning);
  settle_locations(context, *command, arguments);
  // A pull is over in moments or soon writes. Other commands may look for long, and then again.
  if (command->name != "pull") path_cache.end();
  int exit_code = 0;
  const Invocation invocation{context, arguments, words, out, inputs.err, console, exit_code};
  try {
    if (inputs.is_remote_command || !run_elsewhere(*command, invocation)) command->run(invocation);
  } catch (const Error& error) {
    if (error.failure() != Failure::kNotFound || arguments.subject().empty() ||
        !command->suggests_locations)
      throw;
    throw with_suggestions(context, error, arguments.subject());
  }
  return exit_code;
}

// Runs `work`, and returns what it throws as an Error.
std::optional<Error> failure_in(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error(Failure::kIo, "out of memory",
                 "raise the limit on memory (ulimit -v), or lower --jobs");
  } catch (const std::exception& error) {
    return Error(Failure::kIo, error.what());
  }
}

// Goes by the words, since a command line that cannot be parsed may ask for JSON too.
bool asks_for_json(std::span<const std::string> words) {
  const auto end = std::ranges::find(words, "--");
  return std::find(words.begin(), end, "--json") != end;
}

// Runs a command that another `stage` has sent. `rest` is what follows kRemoteCommandFlag.
int run_remote_command(std::span<const std::string> rest, const ProgramInputs& here) {
  const RemoteCommand command = RemoteCommand::receive(rest, here.out);
  const std::unique_ptr<Output> terminal = command.senders_terminal(here.err);
  ProgramInputs inputs{.caller = here.caller,
                       .out = here.out,
                       .err = terminal ? *terminal : here.err,
                       .open_engine = here.open_engine,
                       .stop_reason = here.stop_reason,
                       .is_remote_command = true};
  command.apply_to(inputs.caller);
  return run(command.words, inputs);
}

}  // namespace

int run(std::span<const std::string> typed, ProgramInputs& inputs) {
  const std::vector<std::string> arguments = spelled_out(typed);
  NotingOutput out(inputs.out, allows_colour(inputs.caller));
  NotingOutput err(inputs.err, allows_colour(inputs.caller));
  Console console(err);
  CommandLine line;
  int exit_code = 0;
  std::optional<Error> failure = failure_in([&] {
    line = parse_command_line(arguments);
    exit_code = run_command(arguments, line, inputs, out, console);
  });
  if (failure) {
    console.fail(*failure);
    exit_code = exit_code_of(failure->failure());
  } else if (exit_code != 0) {
    failure.emplace(failure_of(exit_code),
                    "the command failed in its job or on its host; see the messages from there");
  }
  // A command that has printed a report has put the error into that.
  if (failure && !out.has_text() && asks_for_json(arguments)) {
    Json error = to_json(*failure, line.arguments.subject());
    error["exit_code"] = exit_code;
    failure_in([&] { print_json(out, {{"error", error}}); });
  }
  return exit_code;
}

int run_in_this_process(std::span<const std::string> arguments) {
  const std::uint32_t umask = prepare_process();
  StallGuard stalls;
  const std::unique_ptr<Output> out = standard_output();
  const std::unique_ptr<Output> err = standard_error();
  ProgramInputs inputs{
      .caller = Caller{.environment = process_environment(),
                       .user = current_user(),
                       .umask = umask,
                       .working_folder = working_folder(),
                       .program = program_path(),
                       .limits = process_limits(),
                       .now = [] { return Time(std::chrono::system_clock::now()); },
                       .stalls = &stalls},
      .out = *out,
      .err = *err,
      .open_engine = open_engine,
      .stop_reason = process_stop_reason};
  if (arguments.empty() || arguments[0] != kRemoteCommandFlag) return run(arguments, inputs);
  int exit_code = 0;
  const std::optional<Error> failure =
      failure_in([&] { exit_code = run_remote_command(arguments.subspan(1), inputs); });
  if (failure) Console(*err).fail(*failure);
  return failure ? exit_code_of(failure->failure()) : exit_code;
}

}  // namespace stage
