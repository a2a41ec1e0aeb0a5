#include "core/settings/assignment.h"

#include <fmt/core.h>

#include <utility>

#include "core/base/text.h"
#include "io/base/error.h"

namespace stage {

std::string Assignment::key() const {
  if (section == KeySection::kTop) return field;
  return fmt::format("{}.{}{}{}", kKeySectionNames.at(static_cast<std::size_t>(section)), subject,
                     field.empty() ? "" : ".", field);
}

void Assignment::refuse(std::string_view cause, std::string remedy) const {
  const std::string where = origin.starts_with("--") ? origin : origin + ": " + key();
  throw Error(Failure::kUsage, fmt::format("{}: {}", where, cause), std::move(remedy));
}

void require_value(bool condition, std::string_view text, std::string_view cause,
                   std::string_view remedy) {
  if (condition) return;
  throw Error(Failure::kUsage, fmt::format("{} {}", quote(text), cause), std::string(remedy));
}

Layer stack_layers(std::initializer_list<Layer> layers) {
  Layer all;
  for (const Layer& layer : layers) all.insert(all.end(), layer.begin(), layer.end());
  return all;
}

const Assignment* find_field(const FieldMap& fields, std::string_view field) {
  const auto found = fields.find(field);
  return found == fields.end() ? nullptr : &found->second;
}

}  // namespace stage
