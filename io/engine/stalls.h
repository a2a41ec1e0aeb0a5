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

// Keeps one hung file system from stopping work on the others. A process has one, which sees the
// requests of all its schedulers, and does something only about those to file systems that are not
// on this machine.
//
// A request that only looks into a limited folder fails with ETIME once that folder has been silent
// for a few seconds. All further requests there then fail at once, until the first is answered. Any
// other request waits for as long as it takes, and the user is told what for.
class Stalls {
 public:
  Stalls();
  // If a request is still unanswered, closes the standard streams, so that their readers see the
  // end of them.
  ~Stalls();
  Stalls(const Stalls&) = delete;
  Stalls& operator=(const Stalls&) = delete;

  std::function<void(const std::string&)> tell_user;

  // `name` is what messages call the folder at the resolved `root`.
  void limit(const std::string& root, const std::string& name);
  // Lifts the limit for good from the folder that holds the resolved `path`.
  void need(const std::string& path);

  bool may_stall();  // False if every file system is on this machine.
  bool has_given_up() const { return !given_up_.empty(); }

  std::int64_t perform(Scheduler& scheduler, Request request);

 private:
  struct Copy;
  struct Area {
    std::string name;
    bool is_needed = false;
    bool was_told = false;
    std::uint64_t answers = 0;  // Since the last pause in its use.
    Instant last_answer;
    std::vector<Copy*> unanswered;
    std::vector<int> unclosed;  // An unanswered request may still use these descriptors.
  };

  Area& area_of(const std::string& path);
  unsigned ticks_to_wait_for(const Area& area) const;
  bool is_stalled(Scheduler& scheduler, Area& area);
  std::int64_t perform_in(Area& area, Scheduler& scheduler, Request& request,
                          const std::string& path);

  std::map<std::string, Area> areas_;  // By root.
  Area elsewhere_;
  std::vector<std::string> far_mounts_;
  Instant next_look_at_mounts_;
  std::unordered_map<int, std::string> paths_;  // By descriptor.
  std::list<std::unique_ptr<Copy>> given_up_;
};

}  // namespace stage
