#include "core/items/version_name.h"

#include <climits>

#include "core/items/contents.h"
#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::size_t kIdDigits = 12;
constexpr std::size_t kMaxNameBytes = NAME_MAX - sizeof("@-99") - kIdDigits;

bool consists_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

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
      consists_of(id, "0123456789abcdef") &&
      (rest.empty() || (rest.front() == '-' && consists_of(rest.substr(1), "0123456789")));
  return is_version ? name.substr(0, at) : name;
}

void check_item_name(const std::string& name) {
  const auto refuse = [&](const std::string& why) {
    return Error(Failure::kUsage, "'" + name + "' cannot name an item: " + why,
                 "choose a name with --as");
  };
  if (name.empty()) throw refuse("it is empty");
  if (name.find('/') != std::string::npos) throw refuse("it has a slash");
  if (name == "." || name == ".." || name.starts_with(kStateFolder)) throw refuse("it is reserved");
  if (name != name_without_version(name)) throw refuse("it ends like the name of a version");
  if (name.size() > kMaxNameBytes) {
    throw refuse("it is longer than " + std::to_string(kMaxNameBytes) + " bytes");
  }
}

}  // namespace stage
