#pragma once

#include "core/settings/keys.h"
#include "core/settings/settings.h"

namespace stage {

// The cluster and the project, as far as they are known.
struct SiteChoice {
  Layer profile;            // Goes just above the defaults.
  Layer choices;            // `site` and `project` as they were settled; goes on top.
  Environment environment;  // With $STAGE_PROJECT, if there is a project.
};

// Takes `site` and `project` from the interpreted layers `given`, or else from the machine.
SiteChoice choose_site(const Layer& defaults, const Layer& given, const SettingsSources& sources);

}  // namespace stage
