#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "support/sandbox.h"
#include "support/simulated_disk.h"

namespace stage {

// A Sample that is cheap to copy. GoogleTest copies each parameter many times at every start.
class SharedSample {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor)
  SharedSample(Sample sample) : sample_(std::make_shared<const Sample>(std::move(sample))) {}
  const Sample& operator*() const { return *sample_; }

 private:
  std::shared_ptr<const Sample> sample_;
};

// A command that writes or deletes, and what it promises whichever fault it meets.
struct Scenario {
  // A path that must either hold `tree` whole or not exist. `fate` says what the command does to
  // it.
  struct ExpectedTree {
    enum Fate : std::uint8_t {
      kStays,
      kAppears,
      kGoes,
      kNeverAppears,
      kIsMended,  // It exists throughout, and is whole only at the end.
    };

    bool is_remote() const { return path.starts_with("far:"); }
    std::string remote_path() const { return path.substr(path.find(':') + 1); }

    std::string path;   // In the sandbox, or a location on its remote.
    SharedSample tree;  // A lone file has its bytes under the empty path.
    Fate fate = kStays;
    bool is_packed = false;   // Or bundled.
    bool is_derived = false;  // The command computes it, so no copy of it need survive.
    // A pull that cannot read it may leave it alone, and print a new version beside it instead.
    bool may_get_a_version = false;
  };

  std::string name;
  std::function<void(Sandbox&)> set_up;
  std::vector<std::string> command;
  std::vector<ExpectedTree> trees;  // Each content must survive at one of its paths, or in a trash.
  int exit_code = 0;
  unsigned thinning = 1;  // The quick form of a local sweep tries this many times fewer cases.
  // Optional. Returns those of its further promises that are broken. With `is_done`, they include
  // those of a command that has succeeded.
  std::function<std::vector<std::string>(Sandbox&, bool is_done)> check;
  bool renames_locally = true;  // Without a rename or a link, no answer to one can be lost.
};

inline void PrintTo(const Scenario& scenario, std::ostream* out) { *out << scenario.name; }

std::vector<Scenario> all_scenarios();
// The scenarios that move a tag, or clean up in a shared tier.
std::vector<Scenario> team_scenarios();
// The scenarios that push to or fetch from a FakeRemote of each kind. The first tree of each is the
// source, and the last is the copy.
std::vector<Scenario> remote_scenarios();
Scenario scenario_named(const std::string& name);
// A sweep sends the item of a tier that ends to a remote.
Scenario rescue_to_a_remote();
// A sweep has to rescue the second save of a run, and to drop its copy of the first.
Scenario rescue_beside_an_older_copy();

// This pull has so many files that a local disk is synced as a whole. Not every case can be tried.
Scenario pull_of_many_files();

// Whether $STAGE_LONG is set. The tests then try every case, and not only a seeded share.
bool is_long_form();

// Runs a scenario on a simulated disk, any number of times. Its checks return the broken promises.
class ScenarioRunner {
 public:
  using BrokenPromises = std::vector<std::string>;

  ScenarioRunner(const Scenario& scenario, bool on_lustre);

  // Runs the command from the start. `faults` may fail its requests and falsify their results.
  // `at_each_point` is as in FakeRemote.
  CommandResult run(const Spy& faults = {},
                    const std::function<void(const FakeRemote::Point&)>& at_each_point = {});

  bool is_whole(const Scenario::ExpectedTree& expected);

  // Whether the last run printed a new version in place of the path of `expected`.
  bool got_a_version(const Scenario::ExpectedTree& expected) const;

  BrokenPromises check_any_moment() { return check(false); }
  BrokenPromises check_end();
  // Runs the command again, cuts the power unless that has been done, and sweeps.
  BrokenPromises check_rerun();

  Sandbox site;
  std::unique_ptr<SimulatedDisk> disk;

 private:
  BrokenPromises check(bool is_done);
  bool is_there(const Scenario::ExpectedTree& expected) const;

  const Scenario& scenario_;
  Spy faults_;
  std::string printed_;  // The first line that the command's last run printed.
};

}  // namespace stage
