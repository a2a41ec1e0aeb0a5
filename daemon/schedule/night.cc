#include "daemon/schedule/night.h"

#include "core/records/cluster.h"
#include "daemon/schedule/record.h"
#include "daemon/schedule/way.h"
#include "io/base/error.h"
#include "io/process/relay.h"

namespace stage {
namespace {

// Five hours of CPU time where the limit is ten minutes. The rest waits for the next night.
constexpr unsigned kRoundsMax = 30;
constexpr std::size_t kRoundOutputMaxBytes = 256 << 10;
constexpr int kStoppedCode = 75;

struct Round {
  int exit_code = 0;
  std::string out;
  std::string err;
  bool was_signalled = false;

  // Whoever stops a sweep by a signal wants it to stay stopped.
  bool ran_out_of_cpu_time() const {
    return exit_code == kStoppedCode && !was_signalled &&
           err.find("stopped early: the limit on CPU time") != std::string::npos;
  }
};

Round run_round(const Caller& caller, const std::vector<std::string>& words) {
  Round round;
  Relay sweep(words, caller.environment, caller.umask);
  const Relay::Listener listener{
      .on_out =
          [&](std::string_view text) { append_to_tail(round.out, text, kRoundOutputMaxBytes); },
      .on_err =
          [&](std::string_view text) { append_to_tail(round.err, text, kRoundOutputMaxBytes); },
      .on_signal =
          [&](int /*signal*/) {
            round.was_signalled = true;
            sweep.terminate();
          }};
  round.exit_code = sweep.follow(listener).value_or(1);
  if (round.exit_code > 128) {
    round.err += "stage: error: the sweep was killed by signal " +
                 std::to_string(round.exit_code - 128) + "\n";
  }
  return round;
}

// If the record cannot be read, it is safer to sweep.
std::optional<Schedule> retired_at(Context& context, const std::string& place) {
  std::optional<Schedule> retired;
  go_on_after([&] { retired = read_retired(context, place); },
              [&](const Error& error) { context.reporter.warn(error.what()); });
  return retired;
}

}  // namespace

int run_night(Context& context, const std::string& place, std::vector<std::string> words,
              Output& out, Output& err) {
  if (const std::optional<Schedule> retired = retired_at(context, place)) {
    Node node(context, std::nullopt);
    find_way(retired->way, "the schedule's record").remove(node);
    forget_retired(context, place);
    return 0;
  }
  words.insert(words.begin(), context.caller.program);
  Night night{.start = context.caller.now()};
  Round round;
  do {
    context.scheduler.check_stop();
    round = run_round(context.caller, words);
  } while (++night.rounds < kRoundsMax && round.ran_out_of_cpu_time());
  if (round.exit_code == 0 && this_cluster(context).number > 0 && !read_schedule(context)) {
    round.exit_code = 1;
    round.err +=
        "stage: error: the tiers are not those for which this sweep was scheduled; check that they "
        "are mounted, or if they are new, track your paths and run: stage schedule install\n";
  }
  night.exit_code = round.exit_code;
  night.messages = round.err;
  context.keep_books("record this night's sweep", [&] { write_last_night(context, night); });
  go_on_after([&] { err.write(round.err); }, [](const Error&) {});  // They are on record.
  out.write(round.out);
  return round.exit_code;
}

}  // namespace stage
