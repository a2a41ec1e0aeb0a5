#pragma once

#include <string>
#include <vector>

#include "cli/print.h"
#include "core/runs/tracked.h"

namespace stage {

// The flags that give a run its retention rules: their help, how they are read, and how the rules
// are printed.

std::vector<Option> rule_options();
RetentionRules rules_from(const Arguments& arguments);
// Reads --metric and --mode.
BestRule best_rule_from(const Arguments& arguments);
// The same for a command with --best. Returns nothing if that flag is absent.
std::optional<BestRule> best_rule_if_asked(const Arguments& arguments);

// Returns the flags that would set these rules, such as "--keep-last 3", or "keep everything".
std::string describe_rules(const Tracked& tracked);
Json to_json(const Tracked& tracked);

}  // namespace stage
