#include "cli/command.h"

#include <charconv>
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
  return {{"--json", Option::kSwitch, "", "Print the result as one JSON document"},
          {"--quiet", Option::kSwitch, "", "Report only warnings and errors"},
          {"--verbose", Option::kSwitch, "", "Report each step"},
          {"--config", Option::kValue, "FILE", "Read these settings last"},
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
  own.insert(own.end(), {{"--include", Option::kValues, "GLOB", "Take only what matches"},
                         {"--exclude", Option::kValues, "GLOB", "Leave out what matches"}});
  return own;
}

std::vector<Option> with_transfer_options(std::vector<Option> own) {
  own.insert(own.end(),
             {{"--bundle", Option::kSwitchOrValue, "",
               "Store the small files in tar shards; =false for plain ones"},
              {"--verify", Option::kSwitch, "", "Read the copy back from storage"},
              {"--force", Option::kSwitch, "", "Take a source that is known to be damaged"},
              {"--nodes", Option::kValue, "N", "Spread the copy over N nodes of a Slurm job"},
              dry_run_option()});
  return with_reading_options(with_filter_options(std::move(own)));
}

Option dry_run_option() {
  return {"--dry-run", Option::kSwitch, "", "Print the plan, and change nothing"};
}

Option compress_option(const std::string& what) {
  return {"--compress", Option::kSwitchOrValue, "",
          "Pack " + what + "; =zstd for .zst files, =none for plain ones"};
}

Option order_option() {
  return {"--order", Option::kValue, "step|time",
          "Which is newest where they disagree; the run remembers it"};
}

std::vector<Command> all_commands() {
  return {pull_command(),     promote_command(), latest_command(), forget_command(),
          copy_command(),     verify_command(),  sums_command(),   share_command(),
          ls_command(),       show_command(),    log_command(),    du_command(),
          status_command(),   tag_command(),     track_command(),  untrack_command(),
          pin_command(),      unpin_command(),   sweep_command(),  schedule_command(),
          watch_command(),    daemon_command(),  rm_command(),     restore_command(),
          takeover_command(), config_command(),  doctor_command(), bench_command()};
}

std::vector<Option> with_source(std::string help, std::vector<Option> own) {
  own.insert(own.begin(), {{"SOURCE", Option::kRequired, "",
                            std::move(help) + "; 'model' or 'ckpt' may come before it"},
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
