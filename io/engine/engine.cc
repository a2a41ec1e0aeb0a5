#include "io/engine/engine.h"

#include "io/base/error.h"
#include "io/base/mounts.h"

namespace stage {

std::unique_ptr<Engine> open_engine(std::string_view name) {
  if (name == "threads") return open_thread_engine();
  if (name == "uring") return open_uring_engine();
  STAGE_CHECK(name == "auto");
  // Lustre before 2.16 ignores io_uring's request not to wait. Reads then block the submitting
  // thread, and a direct read can loop for ever (LU-15399).
  if (kernel_has_lustre()) return open_thread_engine();
  try {
    return open_uring_engine();
  } catch (const Error&) {
    return open_thread_engine();
  }
}

}  // namespace stage
