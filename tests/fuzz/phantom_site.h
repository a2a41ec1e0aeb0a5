#pragma once

#include <string>

#include "core/tiers/context.h"
#include "io/engine/scheduler.h"
#include "support/silent_reporter.h"

namespace stage::fuzz {

// An engine that makes no system call. Every folder exists, is the user's and lists `listed`, and
// every file is `bytes`. Only a name with a colon is absent.
class PhantomEngine final : public Engine {
 public:
  std::string_view name() const override { return "phantom"; }
  void exchange(std::span<Request* const> batch, std::vector<Request*>& done,
                Timeout timeout) override;

  std::string bytes;
  std::string listed = "record.json";
  bool are_files_a_teammates = false;

 private:
  std::int64_t answer(const Request& request);
};

// What the parsers that read storage need: the usual tiers, two remotes and a name, on that engine.
class PhantomSite final : private SilentReporter {
 public:
  explicit PhantomSite(std::string bytes = {});

  Folder folder() const { return context.disk.open_folder("/work"); }
  File file() const { return folder().open_to_read("record.json"); }

  PhantomEngine engine;
  Scheduler scheduler{engine};
  Context context;
};

// The settings of a user whose own file, and whose project's, have these bytes.
Settings settings_with(const std::string& users_file, const std::string& projects_file = {});

}  // namespace stage::fuzz
