#include "core/remotes/parents.h"

#include <vector>

#include "core/items/manifest.h"
#include "core/locations/lookup.h"
#include "core/remotes/remote_folder.h"
#include "core/transfer/copy_targets.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::size_t kLooksAtOnce = 4;

void check_is_no_version(Context& context, const RemotePlace& folder) {
  if (!folder.transport->find_file(join(folder.path, manifest_path()))) return;
  std::optional<RemoteFolder> item = RemoteFolder::find_usable_item(context, folder);
  if (item && item->header().kind != ItemKind::kCopy) throw never_changes(folder.location());
}

}  // namespace

void check_lies_in_no_version(Context& context, const RemotePlace& place) {
  std::vector<RemotePlace> above;
  for (RemotePlace at = place.parent(); at.path != "/"; at = at.parent()) {
    if (at.path == at.root()) break;
    above.push_back(at);
  }
  for_each_index(context.scheduler, above.size(), kLooksAtOnce, [&](std::size_t i) {
    try {
      check_is_no_version(context, above[i]);
    } catch (const Error& error) {
      // Only a refused login has no errno. A folder that is closed to us is no item of ours.
      if (error.failure() != Failure::kDenied || error.code() == 0) throw;
    }
  });
}

void make_remote_folder(const RemotePlace& place) {
  Transport& transport = *place.transport;
  if (!transport.is_file_system()) return;
  if (place.path == place.root()) {
    throw Error(Failure::kNotFound,
                "the folder of the tier " + place.tier + " is missing: " + place.location(),
                "check that the host has it mounted, and that `stage config` shows the right path");
  }
  const RemotePlace parent = place.parent();
  // A search for manifests leaves out the other files, of which there may be many.
  if (!transport.list(parent.path, {.depth = 1, .file_name = kManifestFile})) {
    make_remote_folder(parent);
  }
  const std::string name = name_of(place.path);
  if (transport.find_file(place.path)) {
    throw Error(Failure::kUsage, place.location() + " is not a folder",
                "choose another destination");
  }
  // Every member must be able to add to a tier's usual folders.
  const bool is_common = parent.is_tier() && (name == kPulledFolder || name == kPromotedFolder);
  const std::uint32_t for_group = is_common ? 070 : 050;
  transport.lay_out(parent.path, {{.path = name, .type = FileType::kFolder}},
                    {.others = transport.remote().group ? for_group : 055});
}

}  // namespace stage
