#include "cli/rules.h"

#include <array>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/base/units.h"
#include "core/items/form.h"

namespace stage {
namespace {

// A flag that sets one number of the RetentionRules. Its `value_name` also says how it is parsed.
struct RetentionFlag {
  const char* name;
  std::string_view value_name;
  const char* help;
  std::uint64_t RetentionRules::* rule;
};

constexpr std::array kRetentionFlags{
    RetentionFlag{"--keep-last", "N", "Keep the N newest checkpoints", &RetentionRules::last},
    RetentionFlag{"--keep-best", "N", "Keep the N best checkpoints", &RetentionRules::best},
    RetentionFlag{"--keep-every", "STEPS", "Keep checkpoints whose step is a multiple of STEPS",
                  &RetentionRules::every_steps},
    RetentionFlag{"--keep-daily", "N",
                  "Keep one checkpoint a day, for the last N days that have any",
                  &RetentionRules::daily},
    RetentionFlag{"--keep-weekly", "N", "Keep one checkpoint a week, likewise",
                  &RetentionRules::weekly},
    RetentionFlag{"--keep-monthly", "N", "Keep one checkpoint a month, likewise",
                  &RetentionRules::monthly},
    RetentionFlag{"--keep-within", "DURATION",
                  "Keep checkpoints that are at most this much older than the newest, as in 7d",
                  &RetentionRules::within_seconds},
    RetentionFlag{"--max-size", "SIZE",
                  "Drop the oldest checkpoints of a run that is larger than this, as in 2T",
                  &RetentionRules::max_bytes}};

std::uint64_t parse_rule(const RetentionFlag& flag, const std::string& text) {
  if (flag.value_name == "SIZE") {
    // A slip of the unit would drop nearly everything.
    refuse_thousands_point(text);
    if (is_digit(text.back()) && parse_size(text) < kUnitlessBytesMin)
      throw Error(Failure::kUsage, quote(text) + " has no unit",
                  "write " + text + "G, or " + text + "B");
    return parse_size(text);
  }
  if (flag.value_name != "DURATION") return parse_count(text);
  // In restic's --keep-within, which users may know, m stands for months.
  const std::string lower = lower_case(text);
  if (lower.ends_with('m') && lower.find_first_of("hd") == std::string::npos)
    throw Error(Failure::kUsage, quote(text) + " could be minutes or months",
                "write months as days, such as 30d, and minutes like 30min");
  return static_cast<std::uint64_t>(parse_duration(text).count());
}

}  // namespace

std::vector<Option> rule_options() {
  std::vector<Option> options;
  for (const RetentionFlag& flag : kRetentionFlags)
    options.push_back({flag.name, Option::kValue, std::string(flag.value_name), flag.help});
  options.insert(
      options.end(),
      {{"--metric", Option::kValue, "NAME",
        "The metric that --keep-best compares (default: the trainer's own)"},
       {"--mode", Option::kValue, "min|max", "Whether a lower or a higher metric is better"}});
  return options;
}

RetentionRules rules_from(const Arguments& arguments) {
  RetentionRules rules;
  for (const RetentionFlag& flag : kRetentionFlags) {
    const std::optional<std::string> text = arguments.value(flag.name);
    if (!text) continue;
    try {
      rules.*flag.rule = parse_rule(flag, std::string(trim(*text)));
    } catch (const Error& error) {
      throw error.reworded(flag.name + (": " + std::string(error.what())));
    }
    if (rules.*flag.rule == 0)
      throw Error(Failure::kUsage, std::string(flag.name) + " must be above zero",
                  "to switch a rule off, leave it out");
  }
  return rules;
}

BestRule best_rule_from(const Arguments& arguments) {
  BestRule rule{.metric = arguments.value("--metric")};
  if (const std::optional<bool> is_min = arguments.is_first_of("--mode", "min", "max")) {
    rule.mode = *is_min ? MetricMode::kMin : MetricMode::kMax;
  }
  return rule;
}

std::optional<BestRule> best_rule_if_asked(const Arguments& arguments) {
  BestRule rule = best_rule_from(arguments);
  if (arguments.has("--best")) return rule;
  if (rule.metric || rule.mode)
    throw Error(Failure::kUsage, "--metric and --mode need --best", "add --best");
  return std::nullopt;
}

std::string describe_rules(const Tracked& tracked) {
  std::vector<std::string> words;
  for (const RetentionFlag& flag : kRetentionFlags) {
    const std::uint64_t value = tracked.rules.*flag.rule;
    if (value == 0) continue;
    words.emplace_back(flag.name);
    if (flag.value_name == "DURATION") {
      words.push_back(format_duration(std::chrono::seconds(value)));
    } else {
      words.push_back(flag.value_name == "SIZE" ? format_size(value) : std::to_string(value));
    }
  }
  if (words.empty()) words.emplace_back("keep everything");
  if (tracked.best.metric) words.push_back("--metric " + shell_quote(*tracked.best.metric));
  if (tracked.best.mode) words.push_back("--mode " + std::string(to_string(*tracked.best.mode)));
  if (tracked.share) words.emplace_back("--share");
  if (tracked.packing) {
    const bool is_plain = tracked.packing == Packing::kPlain;
    words.push_back("--compress=" + std::string(is_plain ? "none" : to_string(*tracked.packing)));
  }
  return join_list(words, " ");
}

Json to_json(const Tracked& tracked) {
  Json json{{"path", tracked.path}};
  for (const RetentionFlag& flag : kRetentionFlags) {
    const std::uint64_t value = tracked.rules.*flag.rule;
    json[replace_all(std::string_view(flag.name).substr(2), "-", "_")] =
        value > 0 ? Json(value) : Json();
  }
  json["metric"] = or_null(tracked.best.metric);
  json["mode"] = tracked.best.mode ? Json(to_string(*tracked.best.mode)) : Json();
  json["share"] = tracked.share;
  json["packing"] = tracked.packing ? Json(to_string(*tracked.packing)) : Json();
  return json;
}

}  // namespace stage
