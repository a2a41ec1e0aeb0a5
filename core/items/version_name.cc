#include "core/items/version_name.h"

#include <climits>

#include "core/base/text.h"
#include "core/items/contents.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::size_t kIdDigits = 12;
constexpr std::size_t kMaxNameBytes = NAME_MAX - sizeof("@-99") - kIdDigits;

}  // namespace

std::string version_name(const std::string& name, const Digest& id, int attempt) {
  const std::string version = name + "@" + id.hex().substr(0, kIdDigits);
  return attempt == 1 ? version : version + "-" + std::to_string(attempt);
}

std::string name_without_version(const std::string& name) {
  const std::size_t at = name.rfind('@');
  if (at == std::string::npos || at == 0 || name.size() - at - 1 < kIdDigits) return name;
  const std::string_view id = std::string_view(name).substr(at + 1, kIdDigits);
  const std::string_view rest = std::string_view(name).substr(at + 1 + kIdDigits);
  const bool is_version =
      has_only(id, kHexDigits) &&
      (rest.empty() || (rest.front() == '-' && has_only(rest.substr(1), kDecimalDigits)));
  return is_version ? name.substr(0, at) : name;
}

void check_item_name(const std::string& name) {
  const auto refuse = [&](const std::string& why) {
    return Error(Failure::kUsage, "'" + name + "' cannot be the name of a copy: " + why,
                 "choose a name with --as");
  };
  if (name.empty()) throw refuse("it is empty");
  if (name.find('/') != std::string::npos) throw refuse("it has a slash");
  if (name == "." || name == ".." || name.starts_with(kStateFolder)) throw refuse("it is reserved");
  if (name != name_without_version(name))
    throw refuse("it ends in @ID, which stage uses for versions");
  if (name.size() > kMaxNameBytes) {
    throw refuse("it is longer than " + std::to_string(kMaxNameBytes) + " bytes");
  }
}

}  // namespace stage
