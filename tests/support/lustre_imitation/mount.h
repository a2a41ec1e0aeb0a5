#pragma once

#include <fuse_lowlevel.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <mutex>
#include <set>
#include <string>

#include "ledger.h"
#include "node_table.h"
#include "open_files.h"
#include "projects.h"
#include "quirks.h"
#include "quota.h"
#include "traffic.h"

namespace imitation {

using Seconds = std::chrono::duration<double>;

struct Options {
  std::filesystem::path backing;  // Canonical, and all on one file system.
  std::filesystem::path mount_point;
  Seconds delay_per_request{};
  Seconds delay_per_mib{};
  Seconds link_per_mib{};  // The same, but one request after another: a limit on bandwidth.
  Seconds cache_term{};    // How long the kernel may keep names and attributes.
  Seconds delay_per_statfs{};
  bool local_flock = false;
  bool refuse_direct = false;
  bool hollow_fallocate = false;  // It succeeds as on ldiskfs: see Projects::preallocate.
  bool wide_inodes = false;       // Their numbers need more than 32 bits.
  std::set<Quirk> quirks;
  std::string subtype = "lustre_imitation";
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

  bool has(Quirk quirk) const { return options.quirks.contains(quirk); }

  ino_t shown_inode(ino_t inode) const {
    constexpr ino_t kHighBits = ino_t{0x2000004} << 32;
    return options.wide_inodes ? inode | kHighBits : inode;
  }

  void refuse_if(Quirk quirk, int code) const {
    if (has(quirk)) refuse(code);
  }

  void require_a_name(const Descriptor& handle) const {
    if (has(Quirk::kStaleHandles) && handle.status().st_nlink == 0) refuse(ESTALE);
  }

  Options options;
  NodeTable nodes;
  OpenFiles open_files;
  Quota quota;
  Projects projects;
  Ledger ledger;
  Traffic traffic;
  std::atomic<unsigned> answers_to_ring_workers = 0;
  std::mutex link_mutex;
  std::chrono::steady_clock::time_point link_free_at;
};

}  // namespace imitation
