#include "core/records/record_file.h"

#include "core/records/cluster.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {

bool is_bad_record(const Error& error) {
  return error.failure() == Failure::kDamaged || error.failure() == Failure::kUsage;
}

std::string record_name_for(std::string_view path) { return hash(path).hex() + ".json"; }

std::string short_hash(std::string_view text) { return hash(text).hex().substr(0, 16); }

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
      caller.variable("HOME").starts_with('/') ? caller.variable("HOME") : caller.user.home;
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
    throw Error(Failure::kUsage, "there is no place for your records",
                "set $HOME or $XDG_STATE_HOME");
  }
  return make_own_folders(context_, path_);
}

}  // namespace stage
