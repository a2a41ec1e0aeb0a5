#include "core/read_settings.h"

#include "io/error.h"
#include "io/text_file.h"

namespace stage {

Settings read_settings(const Caller& caller, const std::optional<std::string>& config_flag,
                       const std::map<std::string, std::string>& flags) {
  // The settings choose the engine, so they are read with the one that works everywhere.
  const std::unique_ptr<Engine> engine = open_thread_engine();
  Scheduler scheduler(*engine);
  const Folder disk = Folder::anywhere(scheduler);
  const auto read_file = [&](const std::string& path) -> std::optional<std::string> {
    const std::string absolute = caller.absolute(path);
    const std::optional<FileStatus> status = disk.status_of(absolute, Links::kFollow);
    if (!status) return std::nullopt;
    if (absolute == "/dev/null") return "";
    if (status->type != FileType::kFile || status->stamp.size > kSettingsFileMaxBytes) {
      throw Error(Failure::kUsage, absolute + " is not a small plain file, as settings must be");
    }
    return read_whole(disk.open_to_read(absolute, Links::kFollow), kSettingsFileMaxBytes);
  };
  return load_settings(
      {.environment = caller.environment,
       .read_file = read_file,
       .config_flag = config_flag ? std::optional(caller.absolute(*config_flag)) : std::nullopt,
       .flags = flags});
}

}  // namespace stage
