#include "cli/command.h"

#include <utility>

#include "io/error.h"

namespace stage {

void Arguments::add(const std::string& name, std::vector<std::string> values) {
  for (const std::string& value : values) {
    if (value.empty()) {
      throw Error(Failure::kUsage, name + " is empty", "check for an unset shell variable");
    }
  }
  values_[name] = std::move(values);
}

std::optional<std::string> Arguments::value(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  return required(name);
}

std::vector<std::string> Arguments::values(const std::string& name) const {
  return has(name) ? values_.at(name) : std::vector<std::string>();
}

std::vector<Option> with_reading_options(std::vector<Option> own) {
  own.insert(
      own.end(),
      {{"--engine", Option::kValue, "ENGINE", "auto, uring or threads"},
       {"--jobs", Option::kValue, "N", "Work on at most N files and N pieces at once"},
       {"--bwlimit", Option::kValue, "RATE", "Read at most this much a second, as in 200M"}});
  return own;
}

std::vector<Option> with_filter_options(std::vector<Option> own) {
  own.insert(own.end(), {{"--include", Option::kValues, "GLOB", "Take only what matches"},
                         {"--exclude", Option::kValues, "GLOB", "Leave out what matches"}});
  return own;
}

std::vector<Option> with_transfer_options(std::vector<Option> own) {
  own.insert(own.end(),
             {{"--verify", Option::kSwitch, "", "Read the copy back from storage"},
              {"--force", Option::kSwitch, "", "Take a source that is known to be damaged"},
              dry_run_option()});
  return with_reading_options(with_filter_options(std::move(own)));
}

Option dry_run_option() {
  return {"--dry-run", Option::kSwitch, "", "Print the plan, and change nothing"};
}

std::vector<Command> all_commands() {
  return {pull_command(), promote_command(), copy_command(), verify_command(),
          sums_command(), share_command(),   ls_command(),   config_command()};
}

Option source_option(std::string help) {
  return {"SOURCE", Option::kValues, "",
          std::move(help) + "; 'model' or 'ckpt' may come before it"};
}

std::string labelled_source(const Arguments& arguments) {
  const std::vector<std::string> words = arguments.values("SOURCE");
  const bool is_labelled = words.size() == 2 && (words[0] == "model" || words[0] == "ckpt");
  if (words.size() != 1 && !is_labelled) {
    throw Error(Failure::kUsage, "expected one SOURCE, and got " + std::to_string(words.size()),
                "name a destination with --to, and quote a path that has spaces");
  }
  return words.back();
}

}  // namespace stage
