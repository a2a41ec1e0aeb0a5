#pragma once

#include "core/settings/assignment.h"
#include "core/settings/settings.h"

namespace stage {

// The cluster and the project that a command runs in, as far as they are known.
struct SiteChoice {
  Layer profile;            // The site's profile, which goes just above the defaults.
  Layer choices;            // The chosen `site` and `project`, which go above all other layers.
  Environment environment;  // It has $STAGE_PROJECT if, and only if, there is a project.
  std::string account;      // The project, if the site takes that as a Slurm account.
};

// Takes `site` and `project` from the interpreted layers `given`. Detects whichever they leave
// open.
SiteChoice choose_site(const Layer& defaults, const Layer& given, const SettingsSources& sources);

}  // namespace stage
