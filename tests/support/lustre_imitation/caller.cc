#include "caller.h"

#include <linux/securebits.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>

#include <fstream>
#include <string>

#include "posix.h"

namespace imitation {

void keep_rights_across_callers() { checked(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP)); }

bool is_from_ring_worker(fuse_req_t request) {
  std::string name;
  std::ifstream{"/proc/" + std::to_string(fuse_req_ctx(request)->pid) + "/comm"} >> name;
  return name.starts_with("iou-wrk");
}

ActingAsCaller::ActingAsCaller(fuse_req_t request) {
  checked(unshare(CLONE_FS));  // Threads share one umask otherwise.
  const fuse_ctx& caller = *fuse_req_ctx(request);
  umask(caller.umask);
  setfsgid(caller.gid);
  setfsuid(caller.uid);
}

ActingAsCaller::~ActingAsCaller() {
  setfsuid(geteuid());
  setfsgid(getegid());
}

}  // namespace imitation
