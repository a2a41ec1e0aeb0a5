#include "caller.h"

#include <linux/securebits.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>

#include "posix.h"

namespace imitation {

void keep_rights_across_callers() { checked(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP)); }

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
