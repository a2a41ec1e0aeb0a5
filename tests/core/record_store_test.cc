#include "core/records/record_store.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <sstream>

#include "io/process/process.h"
#include "support/direct.h"

namespace stage {
namespace {

constexpr const char* kOrder = "STAGE_TEST_UPDATER";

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
  static RecordStore<Counter> counters(Context& context) { return {context, "/counters"}; }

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

  // Starts a process that adds 1, `times` times. It gets `signal` just before it would first put a
  // record in place. It runs this program anew, since a fork would go by its parent's name.
  pid_t start_updater(std::size_t times, int signal = 0) const {
    std::string order = fmt::format("{}={} {} {}", kOrder, times, signal, site_ / "home");
    std::string program = "/proc/self/exe";
    std::string filter = "--gtest_filter=RecordStoreTest.*";
    std::string brief = "--gtest_brief=1";
    const std::array<char*, 4> words{program.data(), filter.data(), brief.data(), nullptr};
    const std::array<char*, 2> variables{order.data(), nullptr};
    pid_t child = 0;
    EXPECT_EQ(::posix_spawn(&child, words[0], nullptr, nullptr, words.data(), variables.data()), 0);
    return child;
  }

  // The other end of start_updater().
  static void SetUpTestSuite() {
    const Environment environment = process_environment();
    if (!environment.contains(kOrder)) return;
    std::size_t times = 0;
    int signal = 0;
    Caller caller{.user = current_user(),
                  .now = [] { return Time(std::chrono::system_clock::now()); }};
    std::istringstream(environment.at(kOrder)) >> times >> signal >> caller.environment["HOME"];
    const Spy spy{.before = [&](const Request& request) -> Spy::Answer {
      if (request.op == Op::kRename && std::string_view(request.other_name) == "a.json")
        std::ignore = ::raise(std::exchange(signal, 0));
      return {};
    }};
    SpyEngine engine(open_serial_engine(), spy);
    Scheduler scheduler(engine);
    SilentReporter reporter;
    Context context(caller, {}, scheduler, reporter, false);
    for (; times > 0; --times) go_on_after([&] { add_to(context, 1); }, [](auto&) { ::_exit(1); });
    ::_exit(0);
  }

  static int status_of(pid_t child) {
    int status = -1;
    ::waitpid(child, &status, WUNTRACED);
    return status;
  }

  Sandbox site_;
};

TEST_F(RecordStoreTest, ManyProcessesThatUpdateAtOnceLoseNothing) {
  constexpr std::size_t kProcesses = 12;
  constexpr std::size_t kUpdatesEach = 10;
  std::vector<pid_t> children(kProcesses);
  for (pid_t& child : children) child = start_updater(kUpdatesEach);
  for (const pid_t child : children) EXPECT_EQ(status_of(child), 0);
  EXPECT_EQ(count(), kProcesses * kUpdatesEach);
}

TEST_F(RecordStoreTest, AKilledUpdaterDelaysNobody) {
  add(1);
  ASSERT_TRUE(WIFSIGNALED(status_of(start_updater(1, SIGKILL))));
  const Instant start = Scheduler::now();
  add(1);
  EXPECT_LT(Scheduler::now() - start, std::chrono::seconds(4));
  EXPECT_EQ(count(), 2);
  EXPECT_TRUE(std::filesystem::is_empty(site_ / "home/.local/state/stage/updates"));
}

TEST_F(RecordStoreTest, ASuspendedUpdaterLosesItsTurnAndOverwritesNothing) {
  add(1);
  const pid_t sleeper = start_updater(1, SIGSTOP);
  ASSERT_TRUE(WIFSTOPPED(status_of(sleeper)));
  const Instant start = Scheduler::now();
  add(1);
  EXPECT_LT(Scheduler::now() - start, std::chrono::seconds(15));
  EXPECT_EQ(count(), 2);
  ::kill(sleeper, SIGCONT);
  EXPECT_EQ(status_of(sleeper), 0);
  EXPECT_EQ(count(), 3);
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
