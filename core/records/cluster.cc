#include "core/records/cluster.h"

#include <algorithm>

#include "core/records/known_roots.h"
#include "io/base/path.h"
#include "policies/clusters.h"

namespace stage {
namespace {

constexpr const char* kClustersSection = "/clusters";
constexpr const char* kClustersFile = "clusters.json";
constexpr std::size_t kMaxKnownRoots = 256;
constexpr std::chrono::days kSoonestPurge{7};

RecordStore<KnownRoots> store_of_roots(Context& context) { return {context, kClustersSection}; }

// Reads the record of all clusters' roots. A damaged record is discarded if there is only one
// cluster, because it can then be made again.
KnownRoots read_known_roots(Context& context) {
  const RecordStore<KnownRoots> store = store_of_roots(context);
  try {
    return store.find(kClustersFile).value_or(KnownRoots());
  } catch (const Error& error) {
    if (error.failure() != Failure::kDamaged ||
        context.disk.status_of(join(user_state_root(context.caller), folder_of_cluster(1))))
      throw;
  }
  store.remove(kClustersFile);
  return {};
}

// Returns the tiers that identify a cluster. Node-local tiers do not, nor do tiers inside $HOME.
std::vector<const Tier*> tiers_of_cluster(Context& context) {
  const Tier* home = context.settings.find_tier("home");
  std::vector<const Tier*> tiers;
  for (const Tier& tier : context.settings.tiers) {
    if (tier.is_per_node()) continue;
    if (home == nullptr || !is_within(context.root_of(tier), context.root_of(*home)))
      tiers.push_back(&tier);
  }
  return tiers;
}

bool root_is_here(Context& context, const KnownRoot& root) {
  const std::optional<KnownRoot> seen = look_at_root(context, root.tier, root.path, &root);
  return seen && root.is_same_storage(*seen);
}

// The part of a tracked path's record that shows on which storage the path was tracked.
struct TrackedOrigin {
  std::string path;
  std::vector<std::string> tier_paths;
  std::int64_t since_ns = 0;

  static constexpr const char* kFormat = "tracked";
  static TrackedOrigin decode(const StoredRecord& stored) {
    TrackedOrigin place{stored.json.text("path"), {}, stored.json.signed_number("since_ns")};
    const StoredJson settings = stored.json.object("settings");
    for (const std::string& key : settings.keys()) {
      if (key.ends_with(".path") && key != "tiers.home.path" && key != "tiers.local.path")
        place.tier_paths.push_back(settings.text(key.c_str()));
    }
    return place;
  }
};

// Looks at the storage for choose_cluster(), and updates the record of roots.
class ClusterFinder final : public StorageFacts {
 public:
  ClusterFinder(Context& context, KnownRoots& known, bool trusts_empty)
      : context_(context), known_(known), trusts_empty_(trusts_empty) {}

  ClusterChoice choose() {
    ClusterFacts facts{.recorded = known_.roots,
                       .is_in_job = context_.caller.job().has_value(),
                       .trusts_empty = trusts_empty_};
    for (const Tier& tier : context_.settings.tiers)
      facts.tier_roots.insert(context_.root_of(tier));
    const std::optional<ClusterChoice> choice = choose_cluster(facts, *this);
    if (!choice) throw Error(*failure_);
    return *choice;
  }

  // Adds the present roots to the record as those of `cluster`, or brings them up to date.
  void record(unsigned cluster) {
    for (KnownRoot seen : present()) {
      const auto earlier = std::ranges::find_if(known_.roots, [&](const KnownRoot& root) {
        return root.cluster == cluster && root.path == seen.path;
      });
      const bool is_known = earlier != known_.roots.end();
      if (!is_known && known_.roots.size() >= kMaxKnownRoots && !trusts_empty_) continue;
      if (!(is_known && earlier->is_same_storage(seen)) &&
          ((is_known && earlier->has_lost_mount(seen)) || !(trusts_empty_ || has_entries(seen))))
        continue;
      if (seen.mark.empty()) seen.mark = new_mark(seen.path);
      seen.cluster = cluster;
      (is_known ? *earlier : known_.roots.emplace_back()) = std::move(seen);
    }
  }

 private:
  // Returns the answer to `question`, or false if it throws. The failure is remembered, except that
  // a folder which is closed to the user simply counts as absent.
  bool ask(const std::function<bool()>& question) {
    bool answer = false;
    go_on_after([&] { answer = question(); },
                [&](const Error& error) {
                  if (error.failure() != Failure::kDenied) failure_ = error;
                });
    return answer;
  }

  bool is_here(const KnownRoot& root) override {
    return ask([&] { return root_is_here(context_, root); });
  }

  const std::vector<KnownRoot>& present() override {
    if (present_) return *present_;
    present_.emplace();
    for (const Tier* tier : tiers_of_cluster(context_)) {
      ask([&] {
        std::optional<KnownRoot> seen = look_at_root(context_, tier->name, context_.root_of(*tier));
        if (!seen) return false;
        seen->is_purged = tier->purge_after.has_value();
        present_->push_back(*seen);
        return true;
      });
    }
    return *present_;
  }

  bool has_entries(const KnownRoot& seen) override {
    return ask([&] { return !context_.disk.open_folder(seen.path).names().empty(); });
  }

  // Such paths are in the first cluster's folder, and were tracked before any root was on record.
  bool has_unassigned_paths() override {
    if (!known_.roots.empty() && known_.unsorted_until_ns == 0) return false;
    unassigned_ = RecordStore<TrackedOrigin>(context_, "/tracked").all([&](const Error& error) {
      if (!is_bad_record(error)) throw Error(error);
    });
    for (const TrackedOrigin& place : unassigned_) {
      if (known_.roots.empty())
        known_.unsorted_until_ns = std::max(known_.unsorted_until_ns, place.since_ns);
    }
    std::erase_if(unassigned_,
                  [&](const auto& one) { return one.since_ns > known_.unsorted_until_ns; });
    return !unassigned_.empty();
  }

  bool has_unassigned_path_here() override {
    return std::ranges::any_of(unassigned_, [&](const auto& one) { return was_tracked_here(one); });
  }

  bool has_failed() const override { return failure_.has_value(); }

  // Whether `place` was tracked on this cluster. Tracking and each sweep leave a trash folder in
  // the tier, which is the evidence. If neither has happened for long, the purge may have taken
  // that folder, and then it is enough that the tracked path exists.
  bool was_tracked_here(const TrackedOrigin& place) {
    const auto is_there = [&](const std::string& path) {
      return ask([&] { return context_.disk.status_of(path).has_value(); });
    };
    bool has_tier_here = false;
    for (const std::string& tier_path : place.tier_paths) {
      if (!tier_path.starts_with('/')) continue;
      const std::string root = resolve_tier(context_.caller, context_.disk, tier_path, tier_path);
      for (const std::string& folder : own_state_folders(context_, root)) {
        if (is_there(join(folder, "trash"))) return true;
      }
      has_tier_here = has_tier_here || is_within(place.path, root);
    }
    const std::optional<FileStatus> swept =
        context_.disk.status_of(join(user_state_root(context_.caller), "sweeps/last.json"));
    const Time last = time_from_ns(std::max(place.since_ns, swept ? swept->stamp.mtime_ns : 0));
    return std::ranges::count(known_.roots, 0U, &KnownRoot::cluster) == 0 &&
           (!has_tier_here || last < context_.caller.now() - kSoonestPurge) && is_there(place.path);
  }

  // Leaves a mark in the tier at `root`, and returns it. Unless the user has vouched for the tiers,
  // only a tier that has a state folder already gets a mark.
  std::string new_mark(const std::string& root) {
    std::string mark;
    ask([&] {
      if (!trusts_empty_ && !context_.disk.status_of(join(root, kStateFolder))) return false;
      mark = leave_mark_in(context_, root);
      return true;
    });
    return mark;
  }

  Context& context_;
  KnownRoots& known_;
  const bool trusts_empty_;
  std::optional<std::vector<KnownRoot>> present_;
  std::vector<TrackedOrigin> unassigned_;
  std::optional<Error> failure_;
};

void record_storage(Context& context, bool trusts_empty) {
  const ClusterChoice before = this_cluster(context);
  if (context.dry_run || (!trusts_empty && (before.is_guess || context.has_recorded_roots))) return;
  ClusterChoice choice = before;
  const auto edit = [&](KnownRoots& known) {
    ClusterFinder finder(context, known, trusts_empty);
    // Another command may have put a cluster on record meanwhile.
    if (before.is_new || trusts_empty) choice = finder.choose();
    if (!choice.is_guess) finder.record(choice.number);
  };
  const auto save = [&] {
    const RecordStore<KnownRoots> store = store_of_roots(context);
    store.update(kClustersFile, edit);
    // The record may be unchanged, and its writer may have been killed before syncing its name.
    if (const std::optional<Folder> folder = store.folder()) folder->sync();
  };
  go_on_after(save, [&](const Error& error) {
    if (choice.is_new && choice.number > 0) throw Error(error);
    context.reporter.detail(error.what());
  });
  if (std::exchange(choice.is_new, false) && choice.number > 0) {
    context.reporter.note(
        "these tiers belong to another cluster, so stage keeps separate rules for them in " +
        join(user_state_root(context.caller), folder_of_cluster(choice.number)));
  }
  *context.caller.cluster = choice;
  context.has_recorded_roots = true;
}

// Whether the tier at `from` is now at `to`, and no longer at its old place. A copy of the tier
// that has another group belongs to another project, and is no move.
bool has_moved(Context& context, const KnownRoot& from, const KnownRoot& to) {
  if (from.tier != to.tier || from.path == to.path || !from.is_same_storage(to)) return false;
  if (!root_is_here(context, to)) return false;
  const std::string now = resolve_tier(context.caller, context.disk, from.path, from.path);
  if (now == to.path) return true;
  const bool is_gone =
      from.mark.empty() ? !root_is_here(context, from) : mark_in(context, now) != from.mark;
  return is_gone && (from.group == to.group || from.id.is_surely(to.id));
}

}  // namespace

ClusterChoice this_cluster(Context& context) {
  std::optional<ClusterChoice>& choice = *context.caller.cluster;
  if (choice && !choice->has_rivals) return *choice;
  KnownRoots known = read_known_roots(context);
  return *(choice = ClusterFinder(context, known, false).choose());
}

std::string folder_of_cluster(unsigned number) {
  return number == 0 ? "" : "cluster-" + std::to_string(number);
}

void record_tier_roots(Context& context) { record_storage(context, false); }

void adopt_storage(Context& context) { record_storage(context, true); }

std::vector<std::pair<std::string, std::string>> moved_tiers(Context& context) {
  const ClusterChoice cluster = this_cluster(context);
  if (cluster.is_guess) return {};
  std::vector<KnownRoot> roots = read_known_roots(context).roots;
  std::erase_if(roots, [&](const KnownRoot& root) { return root.cluster != cluster.number; });
  const std::size_t recorded = roots.size();

  for (const Tier* tier : tiers_of_cluster(context)) {
    const std::string& path = context.root_of(*tier);
    if (recorded == 0 || std::ranges::count(roots, path, &KnownRoot::path) > 0) continue;
    context.best_effort([&] {
      if (const auto seen = look_at_root(context, tier->name, path)) roots.push_back(*seen);
    });
  }
  std::vector<std::pair<std::string, std::string>> moves;
  for (std::size_t from = 0; from < recorded; ++from) {
    // If there are several copies of a tier, the one that was seen last counts.
    for (std::size_t to = roots.size(); to-- > 0;) {
      bool is_move = false;
      context.best_effort([&] { is_move = has_moved(context, roots[from], roots[to]); });
      if (!is_move) continue;
      moves.emplace_back(roots[from].path, roots[to].path);
      // Record the new root, because a sweep from cron has no other way to learn of it.
      if (to >= recorded) record_tier_roots(context);
      break;
    }
  }
  return moves;
}

}  // namespace stage
