#pragma once

#include <deque>
#include <string>

#include "core/tiers/context.h"
#include "io/engine/tasks.h"

namespace stage {

// A checkpoint that a watch has copied.
struct PromotedSave {
  std::string item;
  std::string path;  // What a loader takes.
  std::string run;
  std::optional<std::int64_t> step;
};

// Runs the command of `watch --on-promote` for one checkpoint after another, beside the copies.
class PromoteHook {
 public:
  PromoteHook(Context& context, std::string run, std::string command);

  // Leases the checkpoint, and returns at once. If too many are waiting, the oldest is skipped with
  // a warning.
  void add(const PromotedSave& save);

  // Ends the older half of the run's leases, so that the rules can make room for a newer
  // checkpoint. Those of earlier watches count too. Returns whether there were any.
  bool give_way();

  void wait_for_all() { task_.join(); }

 private:
  void run_waiting();

  Context& context_;
  const std::string run_;
  const std::string command_;
  std::deque<PromotedSave> waiting_;
  TaskGroup task_;
};

}  // namespace stage
