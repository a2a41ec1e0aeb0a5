// Fails each request of a command in turn, once and from then on.

#include <fcntl.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <span>
#include <system_error>
#include <tuple>

#include <fmt/ranges.h>
#include <filesystem>
#include "core/base/text.h"
#include "support/scenarios.h"

namespace stage {
namespace {

using ::testing::AnyOf;
using ::testing::Combine;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ValuesIn;

constexpr unsigned kQuickShare = 80;
constexpr int kFewChances = 20;
constexpr unsigned kMostQuickTurns = 4;  // On average, however many requests a command makes.

struct Fault {
  enum Kind : std::uint8_t {
    kRefused,      // The request is not carried out.
    kMisreported,  // A rename or link is carried out, but its answer is lost and the retry fails.
    kInterrupted,
    kShort,
    kStop,
  };

  // Which requests meet the fault. Renames with flags and syncs of a whole file system do not occur
  // on Lustre, so they are tried on ext4.
  enum Aim : std::uint8_t { kAnyOnLustre, kRenamesOnExt4, kSyncsOnExt4 };

  const char* name;
  Kind kind;
  int code = 0;
  Aim aim = kAnyOnLustre;

  bool is_harmless() const { return kind == kInterrupted || kind == kShort; }
  int exit_code() const {
    if (kind == kStop) return 75;
    return code == ENOSPC || code == EDQUOT ? 5 : 1;
  }
};

void PrintTo(const Fault& fault, std::ostream* out) { *out << fault.name; }

constexpr std::array kFaults{Fault{"EIO", Fault::kRefused, EIO},
                             Fault{"ESTALE", Fault::kRefused, ESTALE},
                             Fault{"ENOSPC", Fault::kRefused, ENOSPC},
                             Fault{"EDQUOT", Fault::kRefused, EDQUOT},
                             Fault{"EINTR", Fault::kInterrupted, EINTR},
                             Fault{"short", Fault::kShort},
                             Fault{"renamed_EIO", Fault::kMisreported, EIO},
                             Fault{"renamed_ENOENT", Fault::kMisreported, ENOENT},
                             Fault{"stop", Fault::kStop}};

// The quick form tries one fault of each kind and exit code.
constexpr std::array kQuickFaults{kFaults[0], kFaults[3], kFaults[4],
                                  kFaults[5], kFaults[7], kFaults[8]};

// The faults that the quick form tries on the commands that use a remote.
constexpr std::array kCommonFaults{kFaults[0], kFaults[2], kFaults[8]};

constexpr std::array kFaultsOfRenames{
    Fault{"EIO", Fault::kRefused, EIO, Fault::kRenamesOnExt4},
    Fault{"ENOSPC", Fault::kRefused, ENOSPC, Fault::kRenamesOnExt4},
    Fault{"renamed_EIO", Fault::kMisreported, EIO, Fault::kRenamesOnExt4}};

// The faults that the quick form tries on the commands of a team.
constexpr std::array kFaultsOfTeams{kFaults[0], kFaults[6], kFaults[8]};

constexpr std::array kFaultsOfSyncs{Fault{"EIO", Fault::kRefused, EIO, Fault::kSyncsOnExt4},
                                    Fault{"ENOSPC", Fault::kRefused, ENOSPC, Fault::kSyncsOnExt4}};

bool takes_room(const Request& request) {
  if (request.op == Op::kOpen) return (request.flags & O_CREAT) != 0;
  if (request.op == Op::kClose) return (::fcntl(request.fd, F_GETFL) & O_ACCMODE) == O_WRONLY;
  return ::testing::Value(
      request.op, AnyOf(Op::kWrite, Op::kSync, Op::kSyncFileSystem, Op::kMakeFolder,
                        Op::kMakeSymlink, Op::kLink, Op::kRename, Op::kAllocate, Op::kResize));
}

bool can_meet(const Request& request, const Fault& fault) {
  if (request.op == Op::kCompute) return false;
  if (fault.aim == Fault::kRenamesOnExt4) return request.op == Op::kRename;
  if (fault.aim == Fault::kSyncsOnExt4)
    return request.op == Op::kSync || request.op == Op::kSyncFileSystem;
  if (fault.kind == Fault::kMisreported)
    return request.op == Op::kRename || request.op == Op::kLink;
  if (fault.kind == Fault::kInterrupted) return !request.must_block;
  if (fault.kind == Fault::kShort)
    return (request.op == Op::kRead || request.op == Op::kWrite) && request.size > 1;
  return (fault.code != ENOSPC && fault.code != EDQUOT) || takes_room(request);
}

// Injects a fault into the request number `turn` among those that can meet it. With `lasts`, all
// later ones get the fault too.
class Injector {
 public:
  Injector(Sandbox& site, const Fault& fault, int turn, bool lasts)
      : site_(site), fault_(fault), turn_(turn), lasts_(lasts) {}

  Spy spy() {
    return {.before = [this](Request& request) { return before(request); },
            .after = [this](Request& request) { after(request); }};
  }

  int chances() const { return chances_; }
  const std::string& victim() const { return victim_; }

 private:
  Spy::Answer before(Request& request) {
    if (!can_meet(request, fault_)) return {};
    const int chance = chances_++;
    if (chance < turn_ || (chance > turn_ && !lasts_)) return {};
    if (chance == turn_)
      victim_ = fmt::format("op {} on {}", int(request.op), path_behind(request.fd, request.name));
    if (fault_.kind == Fault::kShort) request.size -= request.size / 2;
    if (fault_.kind == Fault::kStop) site_.stop_reason = "told to";
    if (fault_.kind == Fault::kMisreported) misreported_.insert(&request);
    if (fault_.kind == Fault::kRefused || fault_.kind == Fault::kInterrupted) return -fault_.code;
    return {};
  }

  void after(Request& request) {
    if (misreported_.erase(&request) > 0 && request.result == 0) request.result = -fault_.code;
  }

  Sandbox& site_;
  const Fault& fault_;
  const int turn_;
  const bool lasts_;
  int chances_ = 0;
  std::string victim_;
  std::set<const Request*> misreported_;
};

class AFailure : public ::testing::TestWithParam<std::tuple<Scenario, Fault>> {
 protected:
  const Scenario& scenario = std::get<Scenario>(GetParam());
  const Fault& fault = std::get<Fault>(GetParam());

  int count_chances(ScenarioRunner& runner) const {
    Injector never(runner.site, fault, INT_MAX, false);
    EXPECT_EQ(runner.run(never.spy()).exit_code, scenario.exit_code);
    return never.chances();
  }

  void try_one(ScenarioRunner& runner, int turn, bool lasts) const {
    Injector injector(runner.site, fault, turn, lasts);
    const CommandResult result = runner.run(injector.spy());
    SCOPED_TRACE(fmt::format("{} {}; exit {}:\n{}", lasts ? "from" : "only at", injector.victim(),
                             result.exit_code, result.err));
    const std::string cause =
        fault.kind == Fault::kStop ? "told to" : std::generic_category().message(fault.code);
    if (result.exit_code != scenario.exit_code) {
      EXPECT_FALSE(fault.is_harmless());
      EXPECT_THAT(result.err, HasSubstr(cause));
      if (scenario.name.starts_with("pull") && fault.kind != Fault::kMisreported) {
        EXPECT_EQ(result.exit_code, fault.exit_code());
        EXPECT_EQ(result.out, "");
      }
    }
    for (const Scenario::ExpectedTree& tree : scenario.trees) {
      if (!runner.got_a_version(tree)) continue;
      EXPECT_THAT(result.err, HasSubstr(cause));
    }
    // What a command reports as done must outlast a power cut, unless it has warned of the fault.
    const bool is_done = result.exit_code == 0 && (scenario.command.front() != "sweep" ||
                                                   result.err.find(cause) == std::string::npos);
    for (const bool survives : {false, true}) {
      runner.disk->cut_power(runner.disk->now(), [=] { return survives; });
      EXPECT_THAT(is_done ? runner.check_end() : runner.check_any_moment(), IsEmpty())
          << (survives ? "with no power cut" : "after a power cut");
    }
    // The same again with no power cut before the rerun, which must not take what it finds for
    // durable.
    runner.run(Injector(runner.site, fault, turn, lasts).spy());
    EXPECT_THAT(runner.check_rerun(), IsEmpty());
  }
};

TEST_P(AFailure, AtAnyRequestKeepsThePromisesAndARerunFinishes) {
  const std::size_t descriptors = count_open_descriptors();
  std::mt19937 random(GTEST_FLAG_GET(random_seed));
  ScenarioRunner runner(scenario, fault.aim == Fault::kAnyOnLustre);
  const int chances = count_chances(runner);
  ASSERT_TRUE(chances > 0 || scenario.exit_code != 0);
  const bool tries_all = is_long_form() || chances <= kFewChances;
  const unsigned share =
      std::max(kQuickShare * scenario.thinning, static_cast<unsigned>(chances) / kMostQuickTurns);
  int failures = 0;
  for (int turn = 0; turn < chances && !HasFailure(); ++turn) {
    for (const bool lasts : {false, true}) {
      if (lasts && fault.kind == Fault::kStop) continue;
      if (!tries_all && turn > 0 && random() % share != 0) continue;
      try_one(runner, turn, lasts);
      ++failures;
    }
  }
  EXPECT_EQ(count_open_descriptors(), descriptors);
  RecordProperty("failures", failures);
}

std::string name_of_case(const ::testing::TestParamInfo<AFailure::ParamType>& test) {
  return std::get<Scenario>(test.param).name + "_" + std::get<Fault>(test.param).name;
}

std::vector<Scenario> scenarios_for_renames() {
  std::vector<Scenario> all = all_scenarios();
  if (is_long_form()) std::ranges::move(team_scenarios(), std::back_inserter(all));
  return all;
}

std::vector<AFailure::ParamType> cases_with_remotes() {
  const auto faults = is_long_form() ? std::span<const Fault>(kFaults) : kCommonFaults;
  std::vector<AFailure::ParamType> cases;
  for (const Scenario& scenario : remote_scenarios()) {
    for (const Fault& fault : faults) {
      if (scenario.renames_locally || fault.kind != Fault::kMisreported)
        cases.emplace_back(scenario, fault);
    }
  }
  return cases;
}

INSTANTIATE_TEST_SUITE_P(Scenarios, AFailure,
                         Combine(ValuesIn(all_scenarios()),
                                 is_long_form() ? ValuesIn(kFaults) : ValuesIn(kQuickFaults)),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(Remotes, AFailure, ValuesIn(cases_with_remotes()), name_of_case);
INSTANTIATE_TEST_SUITE_P(RemoteRescues, AFailure,
                         Combine(::testing::Values(rescue_to_a_remote()),
                                 is_long_form() ? ValuesIn(kFaults) : ValuesIn(kCommonFaults)),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(Teams, AFailure,
                         Combine(ValuesIn(team_scenarios()),
                                 is_long_form() ? ValuesIn(kFaults) : ValuesIn(kFaultsOfTeams)),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(Renames, AFailure,
                         Combine(ValuesIn(scenarios_for_renames()), ValuesIn(kFaultsOfRenames)),
                         name_of_case);
INSTANTIATE_TEST_SUITE_P(WholeSyncs, AFailure,
                         Combine(::testing::Values(pull_of_many_files()), ValuesIn(kFaultsOfSyncs)),
                         name_of_case);

// With no room for a rename, an entry is deleted where it lies.
TEST(AFullTier, KeepsNothingInTheCommonTrashThatAKilledCommandBeganToDelete) {
  const Scenario empty = scenario_named("empty_the_common_trash");
  ScenarioRunner runner(empty, true);
  const std::string trash = runner.site / "fast/.stage/trash";
  int removed = 0;
  runner.run({.before = [&](const Request& request) -> Spy::Answer {
    if (request.op == Op::kCompute) return {};
    if (removed > 1) return -EIO;
    if (request.op == Op::kRename && path_behind(request.fd) == trash) return -ENOSPC;
    if (request.op == Op::kRemove && path_behind(request.fd).starts_with(trash)) ++removed;
    return {};
  }});
  ASSERT_EQ(removed, 2);
  runner.disk->cut_power(runner.disk->now(), [] { return true; });  // As a kill leaves it.
  EXPECT_THAT(runner.check_rerun(), IsEmpty());
  // A deletion counts as killed once its entry is an hour old, which the entry's name tells.
  const std::filesystem::path entry = *std::filesystem::directory_iterator(trash);
  std::vector<std::string> fields = split(entry.filename().string(), ".");
  fields.at(2) = std::to_string(std::stoll(fields.at(2)) - 7200);
  std::filesystem::rename(entry, fmt::format("{}/{}", trash, fmt::join(fields, ".")));
  EXPECT_EQ(runner.site.run({"sweep"}).exit_code, 0);
  EXPECT_THAT(get_tree(trash), IsEmpty());
}

}  // namespace
}  // namespace stage
