#include "core/commands/config_init.h"

#include "core/records/record_file.h"
#include "io/base/error.h"
#include "io/base/path.h"

namespace stage {

std::string settings_template() {
  return R"(## Settings of stage. Take the # from the lines that you want.
## `stage config` shows what is in force, and `stage doctor` what is wrong.

#names:                # For `stage pull model` and `stage promote ckpt`.
#  model: work:models/Llama-3.3-70B-Instruct
#  ckpt: scratch:runs/ft

#tiers:
#  fast:
#    path: $FAST
#    budget: 800GiB    # Beyond it, spare copies that you pulled make way.
#  work:
#    ends: 2099-06-30  # Before that day, sweeps copy your items away.
#    rescue_to: [home]
#  scratch:
#    path: $SCRATCH
#    purge_after: 40d  # The site's rule.
#    rescue_before: 7d
#    rescue_to: [work, fast]

#slurm:                # For --via slurm and the nightly sweep.
#  account: my_project
)";
}

std::string write_settings_template(Context& context) {
  const std::string& path = context.settings.user_file;
  if (path.empty()) {
    throw Error(Failure::kUsage, "cannot tell where your settings go, since $HOME is not set",
                "set $HOME or $XDG_CONFIG_HOME");
  }
  const Folder folder = make_own_folders(context, parent_of(path));
  const auto write = [](const File& file) { file.write(0, settings_template()); };
  if (!add_file(folder, name_of(path), {0600, folder.status().group}, write)) {
    throw Error(Failure::kUsage, path + " exists already",
                "edit that file, or see the template with: stage config init --dry-run");
  }
  return path;
}

}  // namespace stage
