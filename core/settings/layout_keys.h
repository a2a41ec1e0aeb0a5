#pragma once

#include <array>
#include <string_view>

#include "core/settings/keys.h"
#include "core/settings/settings.h"

// The keys under `layouts:`. Each function throws Failure::kUsage.
namespace stage {

// What `check` may name. core/layouts/built_in.cc has the code of each.
inline constexpr auto kLayoutChecks = std::to_array<std::string_view>(
    {"accelerate", "contents", "dcp", "deepspeed", "keras", "lightning", "megatron", "model",
     "nemo", "orbax", "peft", "tensorflow", "trainer"});

bool is_layout_list(std::string_view field);

// These check one value, and rewrite it in its usual spelling.
void read_layout_patterns(Assignment& value);
void read_layout_signs(Assignment& value);
void read_layout_step(Assignment& value);
void read_layout_markers(Assignment& value);
void read_layout_files(Assignment& value);
void read_layout_check(Assignment& value);
void read_layout_name(Assignment& value);

// From the winning assignments of one layout, by field. Requires: there is one.
LayoutDescription resolve_layout(const FieldMap& fields);

}  // namespace stage
