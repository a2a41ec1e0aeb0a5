#pragma once

#include "io/engine/scheduler.h"
#include "io/fs/folder.h"
#include "support/scratch.h"
#include "support/spy_engine.h"

namespace stage {

// An empty folder, opened through a SpyEngine. A base for fixtures.
struct SpiedFolder {
  ScratchFolder scratch{ScratchFolder::kOnDisk};
  Spy spy;
  SpyEngine engine{open_engine("auto"), spy};
  std::optional<std::string> stop_reason;
  Scheduler scheduler{engine, [this] { return stop_reason; }};
  Folder root = Folder::anywhere(scheduler).open_folder(scratch.path());

  // The spy's parts may refer to a test's variables, which are gone when `root` is closed.
  ~SpiedFolder() { spy = {}; }

  // From now on, each request of this kind fails.
  void fail(Op op, int code) {
    spy.before = [op, code](const Request& request) {
      return request.op == op ? Spy::Answer(-code) : std::nullopt;
    };
  }
};

}  // namespace stage
