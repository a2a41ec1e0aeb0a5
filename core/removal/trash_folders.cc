#include "core/removal/trash_folders.h"

#include <string_view>
#include <utility>

#include <set>
#include "core/records/anchors.h"
#include "core/records/record_file.h"
#include "core/records/rename_log.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

constexpr std::string_view kProjectLinkPrefix = "%project-1-";  // The 1 is a version.

// Returns the highest folder from `folder` up to `root` that is in `project`, as `folder` is.
std::string top_of_project(const Context& context, std::string folder, const std::string& root,
                           std::uint32_t project) {
  while (folder != root && context.disk.open_folder(parent_of(folder)).project() == project)
    folder = parent_of(folder);
  return folder;
}

}  // namespace

std::vector<Folder> trash_folders(Context& context, const TierState& state) {
  std::vector<Folder> folders;
  std::optional<Folder> of_tier = state.find(StateSection::kTrash);
  if (!of_tier) return folders;
  std::set<std::string> tops;
  for (const std::string& name : of_tier->names()) {
    const std::string way = name.starts_with(kProjectLinkPrefix) ? of_tier->read_link(name) : "";
    if (way.empty() || !is_tidy_relative(way)) continue;
    const std::string top = join(state.root(), way);
    tops.insert({top, RenameLog::read(context).present_path(top, Time::min())});
  }
  for (const std::string& top : tops) {
    if (!is_within(top, state.root()) || resolve_path(context.disk, top).path != top) continue;
    if (std::optional<Folder> folder = state.private_in(top).find(StateSection::kTrash))
      folders.push_back(std::move(*folder));
  }
  folders.push_back(std::move(*of_tier));
  return folders;
}

Folder make_trash_folder(Context& context, const TierState& state, const Folder& parent) {
  Folder of_tier = state.make(StateSection::kTrash);
  const std::uint32_t project = parent.project();
  if (project == of_tier.project() || !is_within(parent.path(), state.root())) return of_tier;
  const std::string top = top_of_project(context, parent.path(), state.root(), project);
  if (top == state.root()) return of_tier;
  const std::string way = relative_to(top, state.root());
  const std::string link = std::string(kProjectLinkPrefix) + short_hash(way);
  // The link comes first, so that nothing ever lies in a trash that cannot be found.
  if (!of_tier.status_of(link)) of_tier.make_link(link, way);
  of_tier.sync();
  // By its anchor, a sweep notices if the top is renamed.
  context.update_records("prepare to follow renames of " + top, [&] { Anchors(context).add(top); });
  return state.private_in(top).make(StateSection::kTrash);
}

}  // namespace stage
