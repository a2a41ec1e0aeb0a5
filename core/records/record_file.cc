#include "core/records/record_file.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>
#include "core/records/cluster.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "io/fs/links.h"
#include "io/process/process_token.h"

namespace stage {

bool is_bad_record(const Error& error) {
  return error.failure() == Failure::kDamaged || error.failure() == Failure::kUsage;
}

bool is_bad_or_closed_record(const Error& error) {
  return is_bad_record(error) || error.failure() == Failure::kDenied;
}

std::string record_name_for(std::string_view path) { return hash(path).hex() + ".json"; }

std::string short_hash(std::string_view text) { return hash(text).hex().substr(0, 16); }

std::string path_key(std::string_view path) {
  constexpr std::size_t kMaxNames = 20;
  constexpr std::size_t kDigitsPerName = 4;
  std::string key;
  for (const std::string& name : split_path(path)) {
    if (key.size() < kMaxNames * kDigitsPerName) key += short_hash(name).substr(0, kDigitsPerName);
  }
  return key;
}

bool may_overlap(std::string_view key, std::string_view other_key) {
  return key.starts_with(other_key) || other_key.starts_with(key);
}

void tidy_by_sampling(std::size_t count, const std::function<bool(std::size_t)>& is_fresh) {
  constexpr std::size_t kFreshInARow = 16;
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937_64(hash(unique_suffix()).low));
  for (std::size_t at = 0, fresh = 0; at < count && fresh < kFreshInARow; ++at)
    fresh = is_fresh(order[at]) ? fresh + 1 : 0;
}

void remove_old_records(const std::optional<Folder>& folder, Time limit) {
  const std::vector<std::string> names = names_in(folder);
  tidy_by_sampling(names.size(), [&](std::size_t i) {
    const std::optional<FileStatus> status = folder->status_of(names[i]);
    if (status &&
        (status->type == FileType::kFolder || time_from_ns(status->stamp.mtime_ns) >= limit))
      return true;
    folder->remove_file(names[i]);
    return false;
  });
}

Folder make_own_folders(Context& context, const std::string& absolute_path) {
  const std::string path = resolve_path(context.disk, absolute_path).path;
  const std::string start = nearest_folder(context.disk, path);
  Folder folder = context.disk.open_folder(start);
  const std::uint32_t group = access_rule_in(context, start).group;
  for (const std::string& name : split_path(relative_to(path, start))) {
    folder = make_lasting_folder(context, folder, name, {0700, group});
  }
  return folder;
}

std::string user_state_root(const Caller& caller) {
  const std::string state = caller.variable("XDG_STATE_HOME");
  if (state.starts_with('/')) return join(state, "stage");
  const std::string home =
      caller.variable("HOME").starts_with('/') ? caller.variable("HOME") : home_of(caller.user.id);
  return home.starts_with('/') ? join(home, ".local/state/stage") : "";
}

const std::string& UserState::path() const {
  const std::string root = user_state_root(context_.caller);
  if (root.empty()) return path_;
  if (section_.starts_with('/')) return path_ = root + section_;
  return path_ = join(join(root, folder_of_cluster(this_cluster(context_).number)), section_);
}

std::optional<Folder> UserState::find() const {
  const std::string at = path();
  if (at.empty()) return std::nullopt;
  return context_.disk.find_folder(at, Links::kFollow);
}

Folder UserState::make() const {
  if (!path().empty() && !section_.starts_with('/')) record_tier_roots(context_);
  if (std::optional<Folder> folder = find()) return std::move(*folder);
  if (path_.empty()) {
    throw Error(Failure::kUsage, "stage has no folder in which to keep its own files",
                "set $HOME or $XDG_STATE_HOME");
  }
  return make_own_folders(context_, path_);
}

}  // namespace stage
