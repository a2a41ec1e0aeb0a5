#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "io/engine/request.h"
#include "io/engine/scheduler.h"

namespace stage {

// Keeps one hung file system from stopping work on the others. A process has one guard, which sees
// the requests of all its schedulers. Requests to local file systems pass straight through.
//
// A read-only request below a folder given to limit() fails with ETIME once that folder has been
// silent for a few seconds. Further requests there then fail at once, until the first is answered.
// Any other request waits for as long as it takes, and the user is told what it waits for.
class StallGuard {
 public:
  StallGuard();
  // If a request is still unanswered, this closes the standard streams, so that a shell or a pipe
  // that reads them is not kept waiting.
  ~StallGuard();
  StallGuard(const StallGuard&) = delete;
  StallGuard& operator=(const StallGuard&) = delete;

  std::function<void(const std::string&)> tell_user;

  // Limits the wait for the folder at the resolved path `root`, which messages call `name`.
  void limit(const std::string& root, const std::string& name);
  // Removes that limit for good from the folder that holds the resolved `path`.
  void need(const std::string& path);

  bool may_stall();  // False if every file system is on this machine.
  bool has_given_up() const { return !given_up_.empty(); }

  std::int64_t perform(Scheduler& scheduler, Request request);

 private:
  struct OwnedRequest;
  // A folder whose requests are timed together, usually the root of a tier.
  struct WatchedFolder {
    std::string name;
    // The command cannot do without this folder, so its requests have no time limit.
    bool is_needed = false;
    bool was_told = false;
    std::uint64_t answers = 0;  // Counted since the folder was last idle for a second.
    Instant last_answer;
    std::vector<OwnedRequest*> unanswered;
    std::vector<int> unclosed;  // An unanswered request may still use these descriptors.
  };

  WatchedFolder& area_of(const std::string& path);
  unsigned ticks_to_wait_for(const WatchedFolder& area) const;
  bool is_stalled(Scheduler& scheduler, WatchedFolder& area);
  std::int64_t perform_in(WatchedFolder& area, Scheduler& scheduler, Request& request,
                          const std::string& path);

  std::map<std::string, WatchedFolder> areas_;  // Keyed by the folder's path.
  WatchedFolder elsewhere_;
  std::vector<std::string> network_mounts_;
  Instant next_look_at_mounts_;
  std::unordered_map<int, std::string> paths_;  // The path of each open descriptor.
  std::list<std::unique_ptr<OwnedRequest>> given_up_;
};

}  // namespace stage
