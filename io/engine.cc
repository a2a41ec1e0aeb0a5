#include "io/engine.h"

#include "io/error.h"

namespace stage {

std::unique_ptr<Engine> open_engine(std::string_view name) {
  if (name == "threads") return open_thread_engine();
  if (name == "uring") return open_uring_engine();
  STAGE_CHECK(name == "auto");
  try {
    return open_uring_engine();
  } catch (const Error&) {
    return open_thread_engine();
  }
}

}  // namespace stage
