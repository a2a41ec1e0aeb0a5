#include "core/items/known_files.h"

#include <algorithm>
#include <deque>

#include "core/items/listing.h"
#include "io/base/path.h"

namespace stage {

std::vector<std::string> files_known_to(Context& context, Item& item, const std::string& root,
                                        const std::map<std::string, Stamp>& files) {
  // A root that is a bundled item itself has the same shards.
  const bool has_shards =
      item.is_bundled() && std::ranges::any_of(item.contents().entries(), [&](const Entry& entry) {
        return files.contains(join(root, entry.path)) &&
               item.unbundled().find(entry.path) == nullptr;
      });
  const Contents& listed = has_shards ? item.contents() : item.unbundled();
  std::deque<Entry> entries;
  std::vector<std::string> known;
  for (auto at = files.lower_bound(root + "/"); at != files.end() && is_within(at->first, root);
       ++at) {
    const std::string path = at->first.substr(root.size() + 1);
    const Entry* held = listed.find(path);
    if (is_python_cache(path)) {
      known.push_back(at->first);
    } else if (held != nullptr && held->is_file() && held->size() == at->second.size) {
      entries.push_back({.path = path, .stamp = at->second});
    }
  }
  if (entries.empty()) return known;
  Listing listing(context, context.disk.enter_folder(root), Links::kKeep,
                  Contents(std::move(entries)));
  Contents& ours = listing.contents();
  item.recall(ours);
  const std::vector<std::string> unread = compare(listed, ours).unread;
  listing.hash(unread, {});
  if (!unread.empty() && compare(listed, ours).identical()) item.remember_source(ours);
  for (const Entry& entry : ours.entries()) {
    if (std::ranges::equal(ours.pieces_of(entry), listed.pieces_of(*listed.find(entry.path))))
      known.push_back(join(root, entry.path));
  }
  return known;
}

}  // namespace stage
