#include "support/sandbox.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <cerrno>

#include "cli/cli.h"

namespace stage {
namespace {

constexpr int kLustreMagic = 0x0BD00BD0;

class TextOutput final : public Output {
 public:
  explicit TextOutput(std::string& text) : text_(text) {}
  void write(std::string_view text) override { text_ += text; }

 private:
  std::string& text_;
};

// With `has_no_tmp`, temporary folders go to $TMPDIR, which lies in the sandbox.
Spy quick_file_system(bool is_lustre, bool has_no_tmp) {
  const auto before = [=](const Request& request) -> Spy::Answer {
    if (has_no_tmp && request.op == Op::kOpen && request.name == std::string_view("/tmp"))
      return -EACCES;
    if (request.op == Op::kSync || request.op == Op::kSyncFileSystem) return 0;
    if (is_lustre && request.op == Op::kRename && request.flags != 0) return -EINVAL;
    return {};
  };
  const auto after = [is_lustre](const Request& request) {
    if (request.op == Op::kStat)
      static_cast<struct statx*>(request.data)->stx_ctime.tv_sec -= Sandbox::kCtimeAgeSeconds;
    if (request.op != Op::kStatFileSystem) return;
    static_cast<struct statfs*>(request.data)->f_type = is_lustre ? kLustreMagic : EXT4_SUPER_MAGIC;
  };
  return {.before = before, .after = after};
}

}  // namespace

Sandbox::Sandbox() {
  for (const char* tier : {"home", "work", "scratch", "fast", "local"}) put_tree(root_ / tier, {});
}

void Sandbox::add_remote(FakeRemote::Kind kind) {
  remote = std::make_unique<FakeRemote>(kind);
  if (kind == FakeRemote::kFileSystem) remote->put("/work", {});
  put_file(root_ / "home/.config/stage/config.yaml",
           kind == FakeRemote::kFileSystem
               ? "remotes: {far: {ssh: far.invalid, tiers: {work: /work}, lasting: true}}\n"
               : "remotes: {far: {rclone: 'fake:b', tiers: {work: work}, lasting: true}}\n");
}

CommandResult Sandbox::run(const std::vector<std::string>& arguments) {
  CommandResult result;
  TextOutput out(result.out);
  TextOutput err(result.err);
  const Spy file_system = quick_file_system(is_lustre, remote != nullptr);
  ProgramInputs inputs{
      .caller = {.environment = {{"HOME", root_ / "home"},
                                 {"WORK", root_ / "work"},
                                 {"SCRATCH", root_ / "scratch"},
                                 {"FAST", root_ / "fast"},
                                 {"TMPDIR", root_ / "local"}},
                 .user = current_user(),
                 .working_folder = path(),
                 .now = [this] { return Time(std::chrono::system_clock::now() + clock_offset); }},
      .out = out,
      .err = err,
      .open_engine =
          [&](std::string_view /*name*/) {
            return std::make_unique<SpyEngine>(
                std::make_unique<SpyEngine>(open_inner_engine(), file_system), spy);
          },
      .stop_reason = [this] { return stop_reason; }};
  if (remote)
    inputs.caller.open_transport = std::bind_front(&FakeRemote::open_transport, remote.get());
  if (adjust_caller) adjust_caller(inputs.caller);
  const mode_t umask = ::umask(0);  // As prepare_process() does.
  result.exit_code = stage::run(arguments, inputs);
  ::umask(umask);
  return result;
}

}  // namespace stage
