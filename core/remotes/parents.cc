#include "core/remotes/parents.h"

#include <vector>

#include "core/items/manifest.h"
#include "core/places/lookup.h"
#include "io/path.h"

namespace stage {

void make_remote_folder(const RemotePlace& place) {
  Transport& transport = *place.transport;
  if (!transport.is_file_system()) return;
  if (place.path == place.root()) {
    throw Error(Failure::kNotFound, "the tier " + place.tier + " is not there: " + place.location(),
                "check that the host has it mounted, and its path in: stage config");
  }
  const RemotePlace parent = place.parent();
  // A search leaves out the files, of which there may be many.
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
