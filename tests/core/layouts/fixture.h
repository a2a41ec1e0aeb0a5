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
  stage::Run run(const std::string& path = "") const { return layouts().find_run(at(path)); }

  // "NAME" or "NAME@STEP" for each save, sorted.
  std::vector<std::string> saves(const std::string& path = "") const {
    std::vector<std::string> names;
    for (const Save& save : run(path).saves) {
      names.push_back(save.name + (save.key.step ? "@" + std::to_string(*save.key.step) : ""));
    }
    std::ranges::sort(names);
    return names;
  }

  std::optional<Save> save_at(const std::string& path) const {
    return layouts().find_save(at(path));
  }

  Inspection inspect(const std::string& path) const {
    return layouts().inspect(save_at(path).value());
  }

  // "complete", "STATE: WHY" or "no save".
  std::string verdict(const std::string& path) const {
    if (!save_at(path)) return "no save";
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
