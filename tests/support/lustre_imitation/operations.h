#pragma once

#include <fuse_lowlevel.h>

#include <system_error>
#include <thread>

#include "mount.h"

namespace imitation {

void add_name_operations(fuse_lowlevel_ops& operations);
void add_attribute_operations(fuse_lowlevel_ops& operations);
void add_file_operations(fuse_lowlevel_ops& operations);

inline Mount& mount_of(fuse_req_t request) {
  return *static_cast<Mount*>(fuse_req_userdata(request));
}

inline const Node& node_of(fuse_req_t request, fuse_ino_t id) {
  const Node& node = mount_of(request).nodes.at(id);
  mount_of(request).require_a_name(node.handle);
  return node;
}

// The attributes that the mount shows: the real ones, with times in whole seconds.
inline struct stat shown_status(const Mount& mount, struct stat status) {
  status.st_ino = mount.shown_inode(status.st_ino);
  status.st_atim.tv_nsec = status.st_mtim.tv_nsec = status.st_ctim.tv_nsec = 0;
  if (mount.has(Quirk::kFixedModes))
    status.st_mode = (status.st_mode & S_IFMT) | (S_ISDIR(status.st_mode) ? 0755 : 0644);
  return status;
}

// Makes a libfuse callback of `kHandler`, which either replies or refuses. For requests that a
// Lustre client answers without asking a server.
template <auto kHandler, typename... Arguments>
void at_once(fuse_req_t request, Arguments... arguments) {
  try {
    kHandler(request, arguments...);
  } catch (const std::system_error& error) {
    fuse_reply_err(request, error.code().value());
  }
}

// The same, after the set delay per request.
template <auto kHandler, typename... Arguments>
void delayed(fuse_req_t request, Arguments... arguments) {
  std::this_thread::sleep_for(mount_of(request).options.delay_per_request);
  at_once<kHandler>(request, arguments...);
}

}  // namespace imitation
