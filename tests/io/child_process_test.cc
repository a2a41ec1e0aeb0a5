// The options of ChildProcess that run_child() does not use: input, and signals that are passed on.

#include "io/process/child_process.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "io/base/error.h"
#include "io/base/sanitizers.h"

namespace stage {
namespace {

using ::testing::ElementsAre;
using ::testing::Property;
using ::testing::Throws;

constexpr ChildProcess::Options kForwarded{ChildProcess::Streams::kInherited,
                                           ChildProcess::Signals::kForward};

class ChildProcessTest : public ::testing::Test {
 protected:
  ChildProcess start(const std::string& script,
                     const ChildProcess::Options& options = ChildProcess::Options::relayed(027)) {
    return {scheduler_, {"/bin/sh", "-c", script}, {{"PATH", "/usr/bin:/bin"}}, options};
  }

  std::unique_ptr<Engine> engine_ = open_thread_engine();
  Scheduler scheduler_{*engine_};
  std::string out_;
  std::string err_;
  ChildProcess::Listener listener_{.on_out = [this](std::string_view text) { out_ += text; },
                                   .on_err = [this](std::string_view text) { err_ += text; }};
};

TEST_F(ChildProcessTest, PassesMoreThanAPipeHoldsInBothDirections) {
  const std::string text(3 << 20, 'x');
  ChildProcess child = start("head -c 3145728; umask >&2; exit 3");
  child.send_input(text);
  EXPECT_TRUE(child.follow(listener_));
  EXPECT_TRUE(out_ == text);
  EXPECT_EQ(err_, "0027\n");
  EXPECT_EQ(child.failure(), "");
  EXPECT_EQ(child.exit_status(), 3);
}

TEST_F(ChildProcessTest, CanBeFollowedAgainAfterTheListenerWasDone) {
  ChildProcess child = start("while read -r line; do echo \"got $line\"; done");
  for (const std::string word : {"one", "two"}) {
    child.send_input(word + "\n");
    listener_.is_done = [&] { return out_.ends_with(word + "\n"); };
    EXPECT_FALSE(child.follow(listener_));
  }
  EXPECT_EQ(out_, "got one\ngot two\n");
  child.terminate();
  listener_.is_done = {};
  EXPECT_TRUE(child.follow(listener_));
  EXPECT_EQ(child.exit_status(), kSignalBase + SIGTERM);
}

TEST_F(ChildProcessTest, EndsWithTheProcessEvenIfAnotherHoldsItsPipes) {
  ChildProcess child = start("exec 3<&0; cat <&3 & echo done");
  EXPECT_TRUE(child.follow(listener_));
  EXPECT_EQ(out_, "done\n");
}

TEST_F(ChildProcessTest, ARelayedChildIgnoresKeysAndTheListenerGetsOurSignals) {
  ChildProcess child = start("kill -INT $$; echo alive; read -r line; exit $line");
  std::vector<int> signals;
  listener_.on_out = [](std::string_view /*text*/) { ::kill(::getpid(), SIGUSR2); };
  listener_.on_signal = [&](int signal) {
    signals.push_back(signal);
    child.send_input("5\n");
  };
  EXPECT_TRUE(child.follow(listener_));
  EXPECT_THAT(signals, ElementsAre(SIGUSR2));
  EXPECT_EQ(child.exit_status(), 5);
}

TEST_F(ChildProcessTest, AChildThatIsTerminatedAtOnceDoesNotRunOn) {
  ChildProcess child = start("exec sleep 999");
  child.terminate();
  EXPECT_TRUE(child.follow(listener_));
  EXPECT_EQ(child.exit_status(), kSignalBase + SIGTERM);
}

TEST_F(ChildProcessTest, ForwardsOurSignalsToTheUsersCommand) {
  ChildProcess child = start("exec sleep 999", kForwarded);
  child.check_started();
  ::kill(::getpid(), SIGUSR2);
  child.wait();
  EXPECT_EQ(child.failure(), "was killed by signal " + std::to_string(SIGUSR2));
}

TEST_F(ChildProcessTest, AProgramThatIsAbsentEndsAtOnceWithTheReason) {
  ChildProcess tool(scheduler_, {"no-such-tool"}, {}, ChildProcess::Options::relayed(077));
  EXPECT_TRUE(tool.follow(listener_));
  EXPECT_EQ(tool.failure(), kNotInstalled);
  EXPECT_EQ(tool.exit_status(), kCannotRun);

#ifndef STAGE_THREAD_SANITIZER  // It turns vfork() into fork(), so the child's errno is lost.
  const ChildProcess command(scheduler_, {"./no-such-command"}, {}, kForwarded);
  EXPECT_THAT([&] { command.check_started(); }, Throws<Error>(Property(&Error::code, ENOENT)));
#endif
}

}  // namespace
}  // namespace stage
