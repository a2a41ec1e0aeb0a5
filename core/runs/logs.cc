#include "core/runs/logs.h"

#include <algorithm>
#include <array>

#include "core/formats/container.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::array kEndings{".log", ".out", ".err", "log.txt", "log.jsonl", "logs.jsonl"};
constexpr std::array kFolders{"logs/", "mlruns/", "wandb/"};

}  // namespace

bool is_log(std::string_view path) {
  const std::string name = name_of(path);
  if (name.starts_with("events.out.tfevents.")) return true;
  return std::ranges::any_of(kEndings, [&](const char* end) { return name.ends_with(end); }) ||
         (std::ranges::any_of(kFolders, [&](const char* top) { return path.starts_with(top); }) &&
          !may_be_container(name));
}

}  // namespace stage
