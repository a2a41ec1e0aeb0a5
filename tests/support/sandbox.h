#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/tiers/context.h"
#include "support/fake_remote.h"
#include "support/scratch.h"
#include "support/spy_engine.h"

namespace stage {

struct CommandResult {
  int exit_code = 0;
  std::string out;
  std::string err;
};

// A site with the tiers home, work, scratch and fast, in which whole commands run in this process.
//
// So that thousands of commands fit in a test, syncs succeed without reaching a disk, and every
// ctime looks a minute old, which leaves no clock tick to wait for.
class Sandbox {
 public:
  static constexpr int kCtimeAgeSeconds = 60;

  Sandbox();

  const std::string& path() const { return root_.path(); }
  std::string operator/(const std::string& name) const { return root_ / name; }

  // Relative paths start at path().
  CommandResult run(const std::vector<std::string>& arguments);

  // Sets `remote`, and writes settings that call it `far`. It has one tier, work, which lasts.
  void add_remote(FakeRemote::Kind kind);

  Spy spy;
  std::unique_ptr<FakeRemote> remote;
  std::function<void(Caller&)> adjust_caller;  // Optional.
  std::function<std::unique_ptr<Engine>()> open_inner_engine = open_serial_engine;
  // Whether the file system calls itself Lustre and takes no rename flags. If not, it is ext4.
  bool is_lustre = false;
  std::optional<std::string> stop_reason;
  std::chrono::hours clock_offset{};

 private:
  ScratchFolder root_{ScratchFolder::kInMemory};
};

}  // namespace stage
