#include "io/pipeline/window.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <map>
#include <random>

#include "io/fs/bulk_file.h"

namespace stage {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr WindowSize kFirst{32, 1};
constexpr WindowSize kWidest{240, 4};

// Storage on which each request waits for `latency`, and then for its turn at one link.
struct SimulatedStorage {
  Duration latency{};
  Duration link_per_request{};
  Duration link_per_piece{};
  double jitter = 0;
};

// Keeps a window full for `span`. Returns the size that it had for most of the last half.
WindowSize usual_size(const SimulatedStorage& storage, Duration span, WindowSize widest = kWidest) {
  Window window(kFirst, widest);
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): the noise must repeat.
  std::uniform_real_distribution<double> factor(1 - storage.jitter, 1 + storage.jitter);
  std::multimap<Instant, Window::Start> in_flight;
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> pieces_by_size;
  Instant link_free;
  for (Instant now; now < Instant() + span;) {
    const auto [pieces, per_request] = window.size();
    EXPECT_LE(pieces, widest.pieces);
    while (in_flight.size() + per_request <= pieces) {
      const auto latency = std::chrono::duration_cast<Duration>(storage.latency * factor(random));
      link_free = std::max(link_free, now) + storage.link_per_request +
                  storage.link_per_piece * static_cast<int>(per_request);
      const Window::Start start = window.start(now, in_flight.size() + per_request);
      for (std::size_t i = 0; i < per_request; ++i)
        in_flight.emplace(std::max(link_free, now + latency), start);
    }
    const auto done = in_flight.extract(in_flight.begin());
    now = done.key();
    window.finish(done.mapped(), kPieceBytes, now);
    if (now > Instant() + span / 2) ++pieces_by_size[{pieces, per_request}];
  }
  const auto usual =
      std::ranges::max_element(pieces_by_size, {}, [](auto& at) { return at.second; });
  return {usual->first.first, usual->first.second};
}

TEST(Window, GrowsToTheWidestWhereRequestsOnlyWait) {
  EXPECT_EQ(usual_size({.latency = milliseconds(50), .jitter = 0.3}, seconds(8)).pieces, 240U);
}

TEST(Window, DoublesAfterEachRoundOfVerySlowRequests) {
  EXPECT_EQ(usual_size({.latency = seconds(2)}, seconds(11)).pieces, 240U);
}

TEST(Window, StaysAsItIsWhereTheLinkIsFull) {
  EXPECT_EQ(
      usual_size({.latency = milliseconds(5), .link_per_piece = milliseconds(2)}, seconds(40)),
      kFirst);
}

TEST(Window, StopsGrowingOnceTheLinkIsFull) {
  const SimulatedStorage storage{.latency = milliseconds(60), .link_per_piece = milliseconds(1)};
  // It takes 60 pieces to fill the link. The first round after a doubling may flatter that step.
  EXPECT_THAT(usual_size(storage, seconds(40)).pieces, ::testing::AnyOf(64U, 128U));
}

TEST(Window, MakesRequestsLargerWhereEachHasAPrice) {
  const SimulatedStorage storage{.latency = milliseconds(5), .link_per_request = milliseconds(2)};
  EXPECT_EQ(usual_size(storage, seconds(8)).pieces_per_request, 4U);
}

TEST(Window, KeepsASizeThatTheUserHasChosen) {
  EXPECT_EQ(usual_size({.latency = milliseconds(50)}, seconds(30), kFirst), kFirst);
}

TEST(Window, DoesNotGrowWhileItIsHalfEmpty) {
  Window window(kFirst, kWidest);
  for (Instant now; now < Instant() + seconds(5); now += milliseconds(1))
    window.finish(window.start(now, 16), kPieceBytes, now + milliseconds(50));
  EXPECT_EQ(window.size(), kFirst);
}

}  // namespace
}  // namespace stage
