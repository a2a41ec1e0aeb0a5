#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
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

// A flag ("--to") or a positional argument ("SOURCE"). A kRest takes every word after "--".
struct Option {
  enum Kind : std::uint8_t {
    kSwitch,
    kSwitchOrValue,
    kValue,
    kOptionalValue,
    kValues,
    kRequired,
    kRest
  };

  std::string name;
  Kind kind = kSwitch;
  std::string value_name;  // "WHERE"
  std::string help;        // Without one, it is not shown.

  bool is_flag() const { return name.starts_with("--"); }
  bool needs_value() const { return is_flag() && (kind == kValue || kind == kValues); }
  bool takes_location() const {
    return is_flag() ? value_name == "WHERE" || value_name == "LOCATION"
                     : name != "TIER" && name != "ACTION";
  }
};

// What was typed, by the option's name. No value is empty.
class Arguments {
 public:
  void add(const std::string& name, std::vector<std::string> values);

  bool has(const std::string& name) const { return values_.contains(name); }
  std::optional<std::string> value(const std::string& name) const;
  std::vector<std::string> values(const std::string& name) const;
  const std::string& required(const std::string& name) const { return values_.at(name).back(); }

  // Throws Failure::kUsage unless the value is `first` or `second`. Returns whether it is the
  // first.
  std::optional<bool> is_first_of(const std::string& name, const std::string& first,
                                  const std::string& second) const;
  std::optional<Order> order() const;
  std::optional<Packing> packing() const;  // By --compress.
  // As in the settings, or in "ms". Never zero.
  std::optional<Duration> duration(const std::string& name) const;
  Filter filter() const { return {values("--include"), values("--exclude")}; }

  // The words of the kRest option, which may be empty ones.
  const std::vector<std::string>& rest() const { return rest_; }
  void set_rest(std::vector<std::string> words) { rest_ = std::move(words); }

 private:
  std::map<std::string, std::vector<std::string>> values_;
  std::vector<std::string> rest_;
};

struct Invocation {
  Context& context;
  const Arguments& arguments;
  std::span<const std::string> words;  // The whole command line, for another process to run.
  Output& out;
  Output& err;  // For what another process said. Our own messages go to the reporter.
  Console& console;
  int& exit_code;  // For a command that ends with the code of a child. 0 unless it is set.

  bool wants_json() const { return arguments.has("--json"); }
};

// Each command parses its arguments, calls core, and prints the result. It fails by throwing.
struct Command {
  // What --via does: sends the command there, is left to the command, or is not taken.
  enum class Via : std::uint8_t { kSends, kItsOwn, kNone };

  std::string name;
  std::string summary;
  std::string example;
  std::vector<Option> options;
  void (*run)(const Invocation&) = nullptr;
  Via via = Via::kSends;
};

inline constexpr const char* kSummary =
    "Move models and checkpoints between the storage tiers of a cluster";
inline constexpr const char* kExample = "MODEL=$(stage pull Llama-3.3-70B-Instruct)";

// Those of every command. They may stand before it or after it.
std::vector<Option> common_options();

// Options that several commands share, added to `own`.
std::vector<Option> with_reading_options(std::vector<Option> own);
std::vector<Option> with_filter_options(std::vector<Option> own);
std::vector<Option> with_transfer_options(std::vector<Option> own);  // Both, and more.
Option dry_run_option();
Option order_option();
Option compress_option(const std::string& what);

// In the order of the help.
std::vector<Command> all_commands();
std::vector<Command> task_commands();  // The help leaves these out.

Command pull_command();
Command promote_command();
Command copy_command();
Command verify_command();
Command sums_command();
Command share_command();
Command latest_command();
Command forget_command();
Command ls_command();
Command status_command();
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
Command complete_command();  // For the shells. The help leaves it out.

// For "[model|ckpt] SOURCE": the label only makes a job script read better.
std::vector<Option> with_source(std::string help, std::vector<Option> own);
std::string labelled_source(const Arguments& arguments);

}  // namespace stage
