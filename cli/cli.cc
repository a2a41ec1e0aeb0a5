#include "cli/cli.h"

#include <chrono>
#include <exception>

#include "cli/console.h"
#include "cli/parse.h"
#include "core/read_settings.h"
#include "io/process.h"

namespace stage {
namespace {

void set_up(Console& console, const Arguments& arguments, const Caller& caller) {
  if (arguments.has("--quiet")) console.set_verbosity(Verbosity::kQuiet);
  if (arguments.has("--verbose")) console.set_verbosity(Verbosity::kVerbose);
  if (const std::optional<std::string> path = arguments.value("--log-file")) {
    console.also_log_to(append_to_file(caller.absolute(*path), 0666 & ~caller.umask));
  }
}

int run_command(const Command& command, const Arguments& arguments, World& world,
                Console& console) {
  set_up(console, arguments, world.caller);
  std::map<std::string, std::string> flags;
  for (const std::string key : {"engine", "jobs", "bwlimit"}) {
    if (const std::optional<std::string> value = arguments.value("--" + key)) flags[key] = *value;
  }
  Settings settings = read_settings(world.caller, arguments.value("--config"), flags);
  for (const std::string& warning : settings.warnings) console.warn(warning);

  const std::unique_ptr<Engine> engine = world.open_engine(settings.engine);
  Scheduler scheduler(*engine, world.stop_reason);
  Context context(world.caller, std::move(settings), scheduler, console,
                  arguments.has("--dry-run"));
  int exit_code = 0;
  command.run({context, arguments, world.out, console, exit_code});
  return exit_code;
}

}  // namespace

int run(std::span<const std::string> arguments, World& world) {
  Console console(world.err);
  try {
    const CommandLine line = parse_command_line(arguments);
    if (line.command) return run_command(*line.command, line.arguments, world, console);
    world.out.write(line.help);
    return 0;
  } catch (const Error& error) {
    console.fail(error);
    return exit_code_of(error.failure());
  } catch (const std::exception& error) {
    console.fail(Error(Failure::kIo, error.what()));
    return exit_code_of(Failure::kIo);
  }
}

int run_in_this_process(std::span<const std::string> arguments) {
  const std::uint32_t umask = prepare_process();
  const std::unique_ptr<Output> out = standard_output();
  const std::unique_ptr<Output> err = standard_error();
  World world{.caller = {.environment = process_environment(),
                         .user = current_user(),
                         .umask = umask,
                         .working_folder = working_folder(),
                         .program = program_path(),
                         .allowance = process_allowance(),
                         .now = [] { return Time(std::chrono::system_clock::now()); }},
              .out = *out,
              .err = *err,
              .open_engine = open_engine,
              .stop_reason = process_stop_reason};
  return run(arguments, world);
}

}  // namespace stage
