#pragma once

#include <fuse_lowlevel.h>

#include <chrono>
#include <filesystem>
#include <mutex>
#include <string>

#include "ledger.h"
#include "node_table.h"
#include "quota.h"

namespace imitation {

using Seconds = std::chrono::duration<double>;

struct Options {
  std::filesystem::path backing;  // Canonical, and all on one file system.
  std::filesystem::path mount_point;
  Seconds delay_per_request{};
  Seconds delay_per_mib{};
  Seconds link_per_mib{};  // The same, but one request after another: a limit on bandwidth.
  Seconds cache_term{};    // How long the kernel may keep names and attributes.
  bool local_flock = false;
  bool refuse_direct = false;
};

// All that the requests of one mount share.
struct Mount {
  explicit Mount(const Options& chosen)
      : options{chosen}, nodes{Descriptor{open(chosen.backing.c_str(), O_PATH | O_DIRECTORY)}} {}

  // The top-level folder that holds `node`, or is `node`; "." for the root.
  std::string tier_of(const Node& node) const {
    const auto path = std::filesystem::read_symlink(node.handle.proc_path());
    return *path.lexically_relative(options.backing).begin();
  }

  Options options;
  NodeTable nodes;
  Quota quota;
  Ledger ledger;
  std::mutex link_mutex;
  std::chrono::steady_clock::time_point link_free_at;
};

}  // namespace imitation
