#include "cli/command.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <utility>

#include "core/base/text.h"
#include "core/base/units.h"
#include "core/settings/keys.h"
#include "io/base/error.h"

namespace stage {
namespace {

// Parses a duration that may be finer than a second.
Duration parse_interval(std::string_view text) {
  constexpr double kLongest = 1e9;
  double number = -1;
  const char* end = text.data() + text.size();
  const char* rest = std::from_chars(text.data(), end, number, std::chars_format::fixed).ptr;
  const std::string unit = lower_case(trim({rest, end}));
  const bool is_fine = number >= 0 && number <= kLongest && (unit == "ms" || unit == "s");
  if (!is_fine) return parse_duration(text);
  const std::chrono::duration<double> seconds(unit == "s" ? number : number / std::milli::den);
  return std::chrono::round<Duration>(seconds);
}

}  // namespace

void Arguments::add(const std::string& name, std::vector<std::string> values) {
  for (const std::string& value : values) {
    if (trim(value).empty()) {
      throw Error(Failure::kUsage, replace_all(name, "LABELLED_", "") + " is empty",
                  "check for an unset shell variable");
    }
  }
  values_[name] = std::move(values);
}

std::optional<std::string> Arguments::value(const std::string& name) const {
  if (!has(name) || values_.at(name).empty()) return std::nullopt;
  return required(name);
}

std::vector<std::string> Arguments::values(const std::string& name) const {
  return has(name) ? values_.at(name) : std::vector<std::string>();
}

std::string Arguments::subject() const {
  for (const char* name : {"LABELLED_SOURCE", "SOURCE", "LOCATION", "RUN", "PATH"}) {
    if (const std::vector<std::string> given = values(name); !given.empty()) return given.front();
  }
  return {};
}

std::optional<bool> Arguments::is_first_of(const std::string& name, const std::string& first,
                                           const std::string& second) const {
  if (!has(name)) return std::nullopt;
  const std::string word = lower_case(required(name));
  if (word == first || word == second) return word == first;
  throw Error(Failure::kUsage, name + " cannot be " + quote(word),
              "give " + first + " or " + second);
}

std::optional<Order> Arguments::order() const {
  const std::optional<bool> by_step = is_first_of("--order", "step", "time");
  if (!by_step) return std::nullopt;
  return *by_step ? Order::kStep : Order::kTime;
}

std::optional<std::int64_t> Arguments::step() const {
  if (!has("--step")) return std::nullopt;
  return static_cast<std::int64_t>(parse_count(required("--step")));
}

std::optional<Packing> Arguments::packing() const {
  if (!has("--compress")) return std::nullopt;
  const std::string word = lower_case(required("--compress"));
  if (word == "true" || word == "tensor") return Packing::kTensor;
  if (word == "zstd") return Packing::kZstd;
  if (word == "false" || word == "none") return Packing::kPlain;
  throw Error(Failure::kUsage, "--compress cannot be " + quote(word),
              "give it alone, or as --compress=zstd or --compress=none");
}

std::optional<bool> Arguments::bundles() const { return is_first_of("--bundle", "true", "false"); }

std::optional<Duration> Arguments::duration(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  const Duration parsed = parse_interval(trim(required(name)));
  if (parsed == Duration::zero())
    throw Error(Failure::kUsage, name + " must be above zero", "write it like 500ms or 30s");
  return parsed;
}

std::vector<Option> common_options() {
  return {
      {"--json", Option::kSwitch, "", "Print the result as one JSON document"},
      {"--quiet", Option::kSwitch, "", "Report only warnings and errors"},
      {"--verbose", Option::kSwitch, "", "Report each step, and the details of an error"},
      {"--config", Option::kValue, "FILE", "Read this settings file too; it overrides the others"},
      {"--log-file", Option::kValue, "FILE", "Append every message to this file"}};
}

std::vector<Option> with_reading_options(std::vector<Option> own) {
  for (const SettingKey* key : flag_keys()) {
    own.push_back(
        {key->flag_name(), Option::kValue, key->rules.flag.value_name, key->rules.flag.help});
  }
  return own;
}

std::vector<Option> with_filter_options(std::vector<Option> own) {
  own.insert(own.end(), {{"--include", Option::kValues, "GLOB",
                          "Take only the files that match, as in '*.json'"},
                         {"--exclude", Option::kValues, "GLOB", "Leave out the files that match"}});
  return own;
}

std::vector<Option> with_transfer_options(std::vector<Option> own) {
  own.insert(own.end(),
             {{"--bundle", Option::kSwitchOrValue, "",
               "Store small files together in a few tar files; --bundle=false keeps them apart"},
              {"--verify", Option::kSwitch, "", "Read the copy back from storage, and check it"},
              {"--force", Option::kSwitch, "", "Copy the source even if it is damaged"},
              {"--nodes", Option::kValue, "N", "Spread the copy over N nodes of a Slurm job"},
              dry_run_option()});
  return with_reading_options(with_filter_options(std::move(own)));
}

Option dry_run_option() {
  return {"--dry-run", Option::kSwitch, "", "Show what would be done, and change nothing"};
}

Option compress_option(const std::string& what) {
  return {
      "--compress", Option::kSwitchOrValue, "",
      "Compress " + what + ". --compress=zstd writes .zst files, and --compress=none plain ones"};
}

std::vector<Option> with_choice_options(std::vector<Option> own) {
  own.insert(own.end(),
             {{"--best", Option::kSwitch, "",
               "Take the best checkpoint of a run, or of all runs in a folder"},
              {"--metric", Option::kValue, "NAME",
               "The metric that --best compares (default: the trainer's own)"},
              {"--mode", Option::kValue, "min|max", "Whether a lower or a higher metric is better"},
              {"--step", Option::kValue, "N", "Take the checkpoint of this step"},
              {"--order", Option::kValue, "step|time",
               "Whether the highest step or the last one written is the newest, if they differ. "
               "The run remembers your choice"}});
  return own;
}

std::vector<CommandGroup> command_groups() {
  return {{"In a job", {pull_command(), latest_command(), promote_command()}},
          {"See what you have",
           {ls_command(), status_command(), show_command(), log_command(), du_command()}},
          {"Keep checkpoints safe",
           {track_command(), untrack_command(), sweep_command(), schedule_command(),
            watch_command(), daemon_command(), pin_command(), unpin_command()}},
          {"Remove and recover", {rm_command(), restore_command(), forget_command()}},
          {"Work as a team", {tag_command(), share_command(), takeover_command()}},
          {"Copy and check any data", {copy_command(), verify_command(), sums_command()}},
          {"Set up", {doctor_command(), config_command(), bench_command()}}};
}

std::vector<Command> all_commands() {
  std::vector<Command> commands;
  for (CommandGroup& group : command_groups())
    std::ranges::move(group.commands, std::back_inserter(commands));
  return commands;
}

std::vector<Option> with_source(std::string help, std::vector<Option> own) {
  own.insert(
      own.begin(),
      {{"SOURCE", Option::kRequired, "",
        std::move(help) + ". The word 'model' or 'ckpt' may come before it, and changes nothing"},
       {"LABELLED_SOURCE", Option::kValue}});
  return own;
}

std::string labelled_source(const Arguments& arguments) {
  const std::string& first = arguments.required("SOURCE");
  const std::optional<std::string> second = arguments.value("LABELLED_SOURCE");
  if (second && lower_case(first) != "model" && lower_case(first) != "ckpt") {
    throw Error(Failure::kUsage, "expected one SOURCE, and got 2",
                "name a destination with --to, and quote a path that has spaces");
  }
  return second.value_or(first);
}

}  // namespace stage
