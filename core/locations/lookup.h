#pragma once

#include <string>

#include "core/locations/location.h"
#include "core/tiers/own_names.h"
#include "policies/name_matches.h"

namespace stage {

// What a location was found to mean.
struct LookupResult {
  ResolvedLocation place;  // It may be absent if the user gave a path or an entry of `names:`.
  std::string origin;      // The path that the items first came from. It may be gone.
  // If the name was promoted, this is the source of that promote, and `origin` is the promoted
  // item.
  std::string promoted_from;
};

// Finds what a user means by `location`. A bare name may be a tag. Any other is looked up in
// `names:`, as a path, among items, and in each tier's folders of models. Throws
// Failure::kNotFound, saying where it looked, if nothing fits. Throws Failure::kUsage, listing the
// matches, if unrelated things fit.
LookupResult look_up(Context& context, const std::string& location, Prefer prefer);

// As look_up(), but also throws if the result does not exist.
ResolvedLocation look_up_existing(Context& context, const std::string& location, Prefer prefer);

// Throws Failure::kUsage if the bare name `location` was found to mean `path`, but is also the name
// of something else in the current folder. For commands that change what they are given, where a
// wrong guess would remove, open or leave unprotected what the user did not mean.
void refuse_name_in_current_folder(Context& context, const std::string& location,
                                   const std::string& path);

}  // namespace stage
