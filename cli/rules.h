#pragma once

#include <string>
#include <vector>

#include "cli/print.h"
#include "core/runs/tracked.h"

namespace stage {

// The retention rules as flags, and back.

std::vector<Option> rule_options();
RetentionRules rules_from(const Arguments& arguments);
// From --metric and --mode.
BestRule best_rule_from(const Arguments& arguments);

// "--keep-last 3 --share", or "keep everything".
std::string describe_rules(const Tracked& tracked);
Json to_json(const Tracked& tracked);

}  // namespace stage
