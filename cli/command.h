#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/exit_code.h"
#include "core/tiers/context.h"
#include "io/base/error.h"
#include "io/base/output.h"
#include "policies/checkpoints.h"
#include "policies/filter.h"

namespace stage {

class Console;

// Declares a flag such as "--to", or a positional argument such as "SOURCE".
struct Option {
  enum Kind : std::uint8_t {
    kSwitch,
    kSwitchOrValue,
    kValue,
    kOptionalValue,
    kValues,
    kRequired,
    kRequiredValues,
    kRest
  };

  std::string name;
  Kind kind = kSwitch;
  std::string value_name;  // What the help calls a flag's value, such as "WHERE".
  std::string help;        // An option without help is hidden.

  bool is_flag() const { return name.starts_with("--"); }
  bool is_required() const { return kind == kRequired || kind == kRequiredValues; }
  bool is_list() const {
    return !is_flag() && (kind == kRest || kind == kValues || kind == kRequiredValues);
  }
  bool needs_value() const { return is_flag() && (kind == kValue || kind == kValues); }
  bool takes_location() const {
    return is_flag() ? value_name == "WHERE" || value_name == "LOCATION"
                     : name != "TIER" && name != "ACTION" && name != "TAG" && name != "USER";
  }
};

struct ShortFlag {
  char letter;
  std::string_view name;
};

inline constexpr std::array kShortFlags{ShortFlag{'n', "--dry-run"}, ShortFlag{'q', "--quiet"},
                                        ShortFlag{'v', "--verbose"}};

// The values that the user typed, keyed by the option's name. No value is empty.
class Arguments {
 public:
  void add(const std::string& name, std::vector<std::string> values);

  bool has(const std::string& name) const { return values_.contains(name); }
  std::optional<std::string> value(const std::string& name) const;
  std::vector<std::string> values(const std::string& name) const;
  const std::string& required(const std::string& name) const { return values_.at(name).back(); }

  // The location that the command is about, as it was given, or the empty string.
  std::string subject() const;
  // Returns whether the option's value is `first`, or nothing if the option is absent. Throws
  // Failure::kUsage unless the value is `first` or `second`.
  std::optional<bool> is_first_of(const std::string& name, const std::string& first,
                                  const std::string& second) const;
  std::optional<Order> order() const;
  std::optional<std::int64_t> step() const;
  std::optional<Packing> packing() const;  // The value of --compress.
  std::optional<bool> bundles() const;     // The value of --bundle.
  // Parses a duration as the settings do, but also accepts "ms". Throws Failure::kUsage for zero.
  std::optional<Duration> duration(const std::string& name) const;
  Filter filter() const { return {values("--include"), values("--exclude")}; }

  // The words after "--". Unlike values, they may be empty.
  const std::vector<std::string>& rest() const { return rest_; }
  void set_rest(std::vector<std::string> words) { rest_ = std::move(words); }

 private:
  std::map<std::string, std::vector<std::string>> values_;
  std::vector<std::string> rest_;
};

// What a command's `run` function is given.
struct Invocation {
  Context& context;
  const Arguments& arguments;
  std::span<const std::string> words;  // The whole command line, for another process to run.
  Output& out;
  Output& err;  // Only for another process's output. Our own messages go to the reporter.
  Console& console;
  int& exit_code;  // Lets a command end with a child's exit code. It is 0 unless set.

  bool wants_json() const { return arguments.has("--json"); }
};

// Declares a command. Its `run` function parses the arguments, calls core and prints the result. It
// fails by throwing.
struct Command {
  // Says whether --via sends the whole command elsewhere, is handled by the command itself, or is
  // refused.
  enum class Via : std::uint8_t { kSends, kItsOwn, kNone };

  std::string name;
  std::string summary;  // One line for the list of commands. A command without one is hidden.
  std::string about;    // A few sentences for the command's own help.
  std::string example;
  std::vector<Option> options;
  void (*run)(const Invocation&) = nullptr;
  Via via = Via::kSends;
  bool suggests_locations = true;  // Whether a location that is not found gets the nearest ones.
};

inline constexpr const char* kSummary =
    "Move models and checkpoints between the storage tiers of a cluster";
inline constexpr const char* kExample = "MODEL=$(stage pull Llama-3.3-70B-Instruct)";

// The options that every command takes. They may stand before or after the command's name.
std::vector<Option> common_options();

// These append a group of options that several commands share to a command's `own` options.
std::vector<Option> with_reading_options(std::vector<Option> own);
std::vector<Option> with_filter_options(std::vector<Option> own);
std::vector<Option> with_transfer_options(std::vector<Option> own);  // Includes both groups.
Option dry_run_option();
std::vector<Option> with_choice_options(std::vector<Option> own);  // --best, --step and so on.
Option compress_option(const std::string& what);

// The commands that serve one task.
struct CommandGroup {
  std::string task;
  std::vector<Command> commands;
};

// These return the user's commands, in the order of the help.
std::vector<CommandGroup> command_groups();
std::vector<Command> all_commands();
std::vector<Command> task_commands();  // Hidden commands that stage runs on other nodes.

Command pull_command();
Command promote_command();
Command copy_command();
Command verify_command();
Command sums_command();
Command share_command();
Command latest_command();
Command forget_command();
Command ls_command();
Command show_command();
Command log_command();
Command du_command();
Command status_command();
Command tag_command();
Command takeover_command();
Command track_command();
Command untrack_command();
Command pin_command();
Command unpin_command();
Command sweep_command();
Command schedule_command();
Command watch_command();
Command daemon_command();
Command rm_command();
Command restore_command();
Command config_command();
Command doctor_command();
Command bench_command();
Command complete_command();  // A hidden command for shell completion.

// These declare and read the argument "[model|ckpt] SOURCE". The label has no effect, and only
// makes a job script read better.
std::vector<Option> with_source(std::string help, std::vector<Option> own);
std::string labelled_source(const Arguments& arguments);

}  // namespace stage
