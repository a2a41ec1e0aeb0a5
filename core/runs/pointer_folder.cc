#include "core/runs/pointer_folder.h"

#include <cerrno>
#include <set>

#include "core/records/record_file.h"
#include "core/tiers/state.h"

namespace stage {
namespace {

// Each folder has a link of this name to its save. Once the link dangles, the folder can be
// removed.
constexpr const char* kSaveLink = ".save";

// Tasks of one job may all be making the same link.
void make_link_once(const Folder& folder, const std::string& name, const std::string& target) {
  try {
    folder.make_link(name, target);
  } catch (const Error& error) {
    if (error.code() != EEXIST) throw;
  }
}

void remove_stale_folders(const Folder& section) {
  for (const std::string& name : section.names()) {
    const std::string link = join(name, kSaveLink);
    if (!section.status_of(link) || section.status_of(link, Links::kFollow)) continue;
    const Folder stale = section.open_folder(name);
    for (const std::string& entry : stale.names()) stale.remove_file(entry);
    section.remove_empty_folder(name);
  }
}

std::string make_in(Context& context, const Folder& section, const FoundCheckpoint& save,
                    const Inspection& inspection) {
  const std::uint32_t group = section.status().group;
  const Folder folder =
      make_lasting_folder(context, section, short_hash(save.path()), {0700, group});
  make_link_once(folder, kSaveLink, save.path());
  const std::string holder = parent_of(save.path());
  std::set<std::string> names(inspection.side_members.begin(), inspection.side_members.end());
  for (const std::string& member : save.members) {
    const std::string path = join(save.folder, member);
    if (is_within(path, holder)) names.insert(split_path(relative_to(path, holder)).front());
  }
  for (const std::string& name : names) make_link_once(folder, name, join(holder, name));
  for (const auto& [name, text] : inspection.side_files) {
    replace_file(folder, name, {0600, group}, [&text = text](const File& file) {
      file.write(0, std::as_bytes(std::span(text)));
    });
  }
  context.update_records("clear old folders in " + section.path(),
                         [&] { remove_stale_folders(section); });
  return folder.path();
}

}  // namespace

std::string folder_pointing_at(Context& context, const FoundCheckpoint& save,
                               const Inspection& inspection) {
  if (inspection.is_pointed_at) return parent_of(save.path());
  // Prefer the run's tier, since a job in a container may not see the user's home.
  std::string path;
  if (context.tier_of(save.folder) != nullptr) {
    go_on_after(
        [&] {
          path = make_in(context, TierState(context, save.folder).make(StateSection::kResume), save,
                         inspection);
        },
        [&](const Error& error) { context.reporter.detail(error.what()); });
  }
  if (path.empty()) path = make_in(context, UserState(context, "resume").make(), save, inspection);
  context.reporter.note("the trainer's pointer file does not name " + save.path() +
                        ", so stage made " + path + " to load that checkpoint from");
  return path;
}

}  // namespace stage
