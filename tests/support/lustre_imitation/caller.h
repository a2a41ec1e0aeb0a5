#pragma once

#include <fuse_lowlevel.h>

namespace imitation {

// Lets threads keep root's rights while they act as a caller: the kernel has already checked the
// caller's own, supplementary groups included. Call it before any thread starts.
void keep_rights_across_callers();

// Whether the request comes from one of the kernel's threads that work for an io_uring.
bool is_from_ring_worker(fuse_req_t request);

// While it lives, this thread creates files with the request's user, group and umask. The backing
// file system then applies setgid folders and default ACLs by itself.
class ActingAsCaller {
 public:
  explicit ActingAsCaller(fuse_req_t request);
  ActingAsCaller(const ActingAsCaller&) = delete;
  ActingAsCaller& operator=(const ActingAsCaller&) = delete;
  ~ActingAsCaller();
};

}  // namespace imitation
