#include "core/layouts/built_in.h"

#include <algorithm>
#include <array>

#include "core/layouts/contents.h"
#include "core/settings/settings_file.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::string_view kBuiltInYaml =
#include "built_in_layouts.inc"
    ;

constexpr std::array kChecks{
    Check{.name = "accelerate", .inspect = inspect_accelerate, .saves_in_place = true},
    Check{.name = "contents", .inspect = inspect_any_save},
    Check{.name = "dcp",
          .inspect = inspect_dcp_save,
          .recognises = has_dcp_metadata,
          .checks_marker = true,
          .saves_in_place = true},
    Check{.name = "deepspeed", .inspect = inspect_deepspeed_save, .checks_marker = true},
    Check{.name = "keras", .inspect = inspect_keras, .checks_marker = true, .saves_in_place = true},
    Check{.name = "lightning", .inspect = inspect_lightning, .reads_step = true},
    Check{.name = "megatron", .inspect = inspect_megatron, .checks_marker = true},
    Check{.name = "model",
          .inspect = inspect_model_save,
          .recognises = is_model,
          .checks_marker = true,
          .is_model = true},
    Check{.name = "nemo",
          .inspect = inspect_nemo,
          .find = find_nemo,
          .checks_marker = true,
          .reads_step = true},
    Check{.name = "orbax", .inspect = inspect_orbax, .checks_marker = true},
    Check{.name = "peft",
          .inspect = inspect_model_save,
          .recognises = is_adapter,
          .checks_marker = true,
          .saves_in_place = true,
          .is_model = true},
    Check{.name = "tensorflow",
          .inspect = inspect_tensorflow,
          .find = find_tensorflow,
          .checks_marker = true},
    Check{.name = "trainer", .inspect = inspect_trainer, .checks_marker = true}};

std::vector<Layout> read_built_in_layouts() {
  std::vector<Layout> layouts;
  for (const auto& description : read_layout_descriptions(kBuiltInYaml, "the built-in layouts"))
    layouts.push_back(layout_from(description, false));
  return layouts;
}

}  // namespace

Layout layout_from(const LayoutDescription& description, bool is_users) {
  const auto* check = std::ranges::find(kChecks, description.check, &Check::name);
  return {description, check != kChecks.end() ? *check : Check(), is_users};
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
