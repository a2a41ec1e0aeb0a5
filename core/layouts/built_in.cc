// The layouts of built_in.yaml, each with the code of the check that it names.

#include <algorithm>

#include "core/layouts/layout.h"
#include "core/settings/settings_file.h"
#include "io/base/error.h"

namespace stage {

// CMake writes a line into layout_checks.inc for each check_NAME.cc of this folder.
#define STAGE_LAYOUT_CHECK(name) LayoutCheck name##_check();
#include "layout_checks.inc"
#undef STAGE_LAYOUT_CHECK

namespace {

constexpr std::string_view kBuiltInYaml =
#include "built_in_layouts.inc"
    ;

// Returns a check without code for a layout that names none.
LayoutCheck check_named(std::string_view wanted) {
#define STAGE_LAYOUT_CHECK(name) \
  if (wanted == #name) return name##_check();
#include "layout_checks.inc"
#undef STAGE_LAYOUT_CHECK
  return {};
}

std::vector<Layout> read_built_in_layouts() {
  std::vector<Layout> layouts;
  for (const auto& description : read_layout_descriptions(kBuiltInYaml, "the built-in layouts"))
    layouts.push_back(layout_from(description, false));
  return layouts;
}

}  // namespace

Layout layout_from(const LayoutDescription& description, bool is_user_defined) {
  return {description, check_named(description.check), is_user_defined};
}

const std::vector<Layout>& built_in_layouts() {
  static const std::vector<Layout> kLayouts = read_built_in_layouts();
  return kLayouts;
}

const Layout& built_in_layout(std::string_view name) {
  const auto found = std::ranges::find(built_in_layouts(), name, &Layout::name);
  STAGE_CHECK(found != built_in_layouts().end());
  return *found;
}

}  // namespace stage
