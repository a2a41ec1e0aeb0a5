#include "core/places/record_store.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <functional>

#include "support/direct.h"

namespace stage {
namespace {

struct Counter {
  static constexpr const char* kFormat = "counter";
  static Counter decode(const StoredRecord& stored) { return {stored.json.number("count")}; }
  void encode(nlohmann::ordered_json& json, const std::string& /*root*/) const {
    json["count"] = count;
  }

  std::uint64_t count = 0;
};

class RecordStoreTest : public testing::Test {
 protected:
  static RecordStore<Counter> counters(Context& context) { return {context, "counters"}; }

  static void add_to(Context& context, std::uint64_t amount) {
    counters(context).update("a.json", [&](Counter& counter) { counter.count += amount; });
  }

  static std::uint64_t count_in(Context& context) {
    return counters(context).find("a.json").value_or(Counter()).count;
  }

  // Each is a command of its own.
  void add(std::uint64_t amount) {
    Direct direct(site_);
    add_to(direct.context, amount);
  }
  std::uint64_t count() {
    Direct direct(site_);
    return count_in(direct.context);
  }

  static pid_t in_another_process(const std::function<void()>& work) {
    const pid_t child = ::fork();
    if (child != 0) return child;
    go_on_after(work, [](const Error&) { ::_exit(1); });
    ::_exit(0);
  }

  static int status_of(pid_t child) {
    int status = -1;
    ::waitpid(child, &status, WUNTRACED);
    return status;
  }

  // Adds 100 in a process that gets `signal` just before it would put its record in place.
  pid_t interrupted_updater(int signal) {
    return in_another_process([&] {
      site_.spy.before = [&](const Request& request) -> Spy::Answer {
        if (request.op == Op::kRename && std::string_view(request.other_name) == "a.json")
          std::ignore = ::raise(std::exchange(signal, 0));
        return {};
      };
      add(100);
    });
  }

  Sandbox site_;
};

TEST_F(RecordStoreTest, ManyProcessesThatUpdateAtOnceLoseNothing) {
  constexpr std::size_t kProcesses = 12;
  constexpr std::size_t kUpdatesEach = 10;
  std::vector<pid_t> children(kProcesses);
  for (pid_t& child : children) {
    child = in_another_process([&] {
      Direct direct(site_);
      for (std::size_t i = 0; i < kUpdatesEach; ++i) add_to(direct.context, 1);
    });
  }
  for (const pid_t child : children) EXPECT_EQ(status_of(child), 0);
  EXPECT_EQ(count(), kProcesses * kUpdatesEach);
}

TEST_F(RecordStoreTest, AKilledUpdaterDelaysNobody) {
  add(1);
  ASSERT_TRUE(WIFSIGNALED(status_of(interrupted_updater(SIGKILL))));
  const Instant start = Scheduler::now();
  add(1);
  EXPECT_LT(Scheduler::now() - start, std::chrono::seconds(4));
  EXPECT_EQ(count(), 2);
  EXPECT_TRUE(std::filesystem::is_empty(site_ / "home/.local/state/stage/updates"));
}

TEST_F(RecordStoreTest, ASuspendedUpdaterLosesItsTurnAndOverwritesNothing) {
  add(1);
  const pid_t sleeper = interrupted_updater(SIGSTOP);
  ASSERT_TRUE(WIFSTOPPED(status_of(sleeper)));
  const Instant start = Scheduler::now();
  add(1);
  EXPECT_LT(Scheduler::now() - start, std::chrono::seconds(15));
  EXPECT_EQ(count(), 2);
  ::kill(sleeper, SIGCONT);
  EXPECT_EQ(status_of(sleeper), 0);
  EXPECT_EQ(count(), 102);
}

TEST_F(RecordStoreTest, ADryRunSeesItsChangesAndWritesNothing) {
  Direct direct(site_);
  Context dry(direct.caller, direct.context.settings, direct.scheduler, direct.context.reporter,
              true);
  add_to(dry, 2);
  add_to(dry, 3);
  EXPECT_EQ(count_in(dry), 5);
  EXPECT_EQ(counters(dry).names(), std::vector<std::string>{"a.json"});
  counters(dry).remove("a.json");
  EXPECT_EQ(count_in(dry), 0);
  EXPECT_TRUE(std::filesystem::is_empty(site_ / "home"));
}

TEST_F(RecordStoreTest, WithAFullHomeAChangeHoldsUntilAnotherCommandWrites) {
  add(1);
  Direct direct(site_);
  site_.spy.before = [](const Request& request) {
    return request.op == Op::kWrite ? Spy::Answer(-EDQUOT) : std::nullopt;
  };
  EXPECT_THROW(add_to(direct.context, 10), Error);
  EXPECT_EQ(count_in(direct.context), 11);
  EXPECT_EQ(count(), 1);
  EXPECT_TRUE(std::filesystem::is_empty(site_ / "home/.local/state/stage/updates"));

  site_.spy = {};
  add(1);
  EXPECT_EQ(count_in(direct.context), 2);
}

}  // namespace
}  // namespace stage
