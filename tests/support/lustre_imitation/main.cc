// A FUSE pass-through with the refusals and the latency of Lustre, for tests. It needs root, obeys
// the commands of control.h on its standard input, and unmounts when that ends.

#include <sys/mount.h>
#include <sys/resource.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <span>
#include <stdexcept>
#include <thread>

#include "caller.h"
#include "control.h"
#include "operations.h"

namespace imitation {
namespace {

constexpr unsigned kRequestsAtOnce = 1024;  // A gibibyte, in the largest requests of FUSE.
constexpr const char* kUsage =
    "usage: lustre_imitation BACKING MOUNT_POINT [--request-seconds=S] [--mib-seconds=S] "
    "[--link-seconds=S] [--cache-seconds=S] [--statfs-seconds=S] [--localflock] "
    "[--refuse-direct] [--hollow-fallocate] [--wide-inodes] [--quirk=NAME]... [--subtype=NAME]";

Options parse_options(std::span<char*> arguments) {
  if (arguments.size() < 3) throw std::invalid_argument{kUsage};
  Options options{.backing = std::filesystem::canonical(arguments[1]),
                  .mount_point = std::filesystem::canonical(arguments[2])};
  for (const std::string argument : arguments.subspan(3)) {
    const std::string value = argument.substr(argument.find('=') + 1);
    const auto seconds = [&] { return Seconds{std::stod(value)}; };
    if (argument.starts_with("--request-seconds=")) {
      options.delay_per_request = seconds();
    } else if (argument.starts_with("--mib-seconds=")) {
      options.delay_per_mib = seconds();
    } else if (argument.starts_with("--link-seconds=")) {
      options.link_per_mib = seconds();
    } else if (argument.starts_with("--cache-seconds=")) {
      options.cache_term = seconds();
    } else if (argument.starts_with("--statfs-seconds=")) {
      options.delay_per_statfs = seconds();
    } else if (argument == "--hollow-fallocate") {
      options.hollow_fallocate = true;
    } else if (argument == "--wide-inodes") {
      options.wide_inodes = true;
    } else if (argument == "--localflock") {
      options.local_flock = true;
    } else if (argument == "--refuse-direct") {
      options.refuse_direct = true;
    } else if (argument.starts_with("--quirk=")) {
      options.quirks.insert(quirk_named(value));
    } else if (argument.starts_with("--subtype=")) {
      options.subtype = value;
    } else {
      throw std::invalid_argument{kUsage};
    }
  }
  return options;
}

// Every file that the kernel remembers takes a descriptor.
void raise_descriptor_limit() {
  rlimit limit{};
  checked(getrlimit(RLIMIT_NOFILE, &limit));
  limit.rlim_cur = limit.rlim_max;
  checked(setrlimit(RLIMIT_NOFILE, &limit));
}

void negotiate(void* /*mount*/, fuse_conn_info* connection) {
  connection->want |= FUSE_CAP_ASYNC_DIO | FUSE_CAP_PARALLEL_DIROPS | FUSE_CAP_POSIX_ACL |
                      FUSE_CAP_DONT_MASK | FUSE_CAP_IOCTL_DIR;
  connection->want &= ~FUSE_CAP_HANDLE_KILLPRIV;  // Root's writes would keep setuid bits.
  connection->max_background = kRequestsAtOnce;
  connection->congestion_threshold = kRequestsAtOnce;
}

fuse_session* start_session(Mount& mount) {
  fuse_lowlevel_ops operations{.init = negotiate};
  add_name_operations(operations);
  add_attribute_operations(operations);
  add_file_operations(operations);

  std::string program = "lustre_imitation";
  std::string mount_options = "-oallow_other,default_permissions,subtype=" + mount.options.subtype;
  std::array words{program.data(), mount_options.data()};
  fuse_args arguments{.argc = words.size(), .argv = words.data()};
  fuse_session* session = fuse_session_new(&arguments, &operations, sizeof operations, &mount);
  if (session == nullptr || fuse_set_signal_handlers(session) != 0 ||
      fuse_session_mount(session, mount.options.mount_point.c_str()) != 0) {
    throw std::runtime_error{"cannot mount " + mount.options.mount_point.string()};
  }
  return session;
}

// Returns on a signal, or once someone else has unmounted.
void serve_requests(fuse_session* session) {
#if FUSE_USE_VERSION >= 312
  fuse_loop_config* config = fuse_loop_cfg_create();
  fuse_loop_cfg_set_max_threads(config, kRequestsAtOnce);
  fuse_session_loop_mt(session, config);
  fuse_loop_cfg_destroy(config);
#else
  fuse_loop_config config{.max_idle_threads = kRequestsAtOnce};
  fuse_session_loop_mt(session, &config);
#endif
}

// Either thread may end the process while the other is blocked, so no destructor may run.
[[noreturn]] void run(const Options& options) {
  if (geteuid() != 0) throw std::runtime_error{"only root can create files for other users"};
  keep_rights_across_callers();
  raise_descriptor_limit();
  Mount mount{options};
  fuse_session* session = start_session(mount);
  std::thread{[&] {
    obey_commands(mount, std::cin, std::cout);
    umount2(options.mount_point.c_str(), MNT_DETACH);
    std::_Exit(EXIT_SUCCESS);
  }}.detach();
  serve_requests(session);
  fuse_session_unmount(session);
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace
}  // namespace imitation

int main(int count, char** arguments) {
  try {
    imitation::run(imitation::parse_options({arguments, arguments + count}));
  } catch (const std::exception& error) {
    std::cerr << "lustre_imitation: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
