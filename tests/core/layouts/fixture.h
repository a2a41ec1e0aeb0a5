#pragma once

#include <gmock/gmock.h>

#include <algorithm>

#include "core/layouts/layouts.h"
#include "core/layouts/memory_view.h"
#include "core/layouts/samples.h"

namespace stage {

// A run at /run.
class LayoutsTest : public ::testing::Test {
 protected:
  static std::string at(const std::string& path) { return join("/run", path); }

  void write(const sample::Files& files) {
    for (const auto& [path, content] : files) view_.write(at(path), content);
  }

  void start_with(const sample::Files& files) {
    view_ = {};
    view_.make_folder(at(""));
    write(files);
  }

  void describe(const std::string& yaml) {
    settings_ = load_settings(
        {.environment = {{"HOME", "/home"}}, .read_file = [&](const std::string& path) {
           return path.starts_with("/home") ? yaml : "";
         }});
    layouts_.emplace(view_, settings_);
  }

  const Layouts& layouts() const { return *layouts_; }
  FolderScan run(const std::string& path = "") const { return layouts().find_run(at(path)); }

  // "NAME" or "NAME@STEP" for each save, sorted.
  std::vector<std::string> checkpoints(const std::string& path = "") const {
    std::vector<std::string> names;
    for (const FoundCheckpoint& checkpoint : run(path).saves) {
      names.push_back(checkpoint.name +
                      (checkpoint.key.step ? "@" + std::to_string(*checkpoint.key.step) : ""));
    }
    std::ranges::sort(names);
    return names;
  }

  std::optional<FoundCheckpoint> checkpoint_at(const std::string& path) const {
    return layouts().find_save(at(path));
  }

  Inspection inspect(const std::string& path) const {
    return layouts().inspect(checkpoint_at(path).value());
  }

  // "complete", "STATE: WHY" or "no checkpoint".
  std::string verdict(const std::string& path) const {
    if (!checkpoint_at(path)) return "no checkpoint";
    const Inspection inspection = inspect(path);
    return std::string(to_string(inspection.state)) +
           (inspection.faults.empty() ? "" : ": " + inspection.why());
  }

  MemoryView view_;

 private:
  Settings settings_;
  std::optional<Layouts> layouts_{std::in_place, view_, settings_};
};

}  // namespace stage
