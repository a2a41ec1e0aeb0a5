#include "core/items/known_files.h"

#include <algorithm>
#include <deque>

#include "core/items/listing.h"
#include "io/base/path.h"

namespace stage {

std::vector<std::string> files_known_to(Context& context, Item& item, const std::string& root,
                                        const std::map<std::string, Stamp>& files) {
  std::deque<Entry> entries;
  std::vector<std::string> known;
  for (auto at = files.lower_bound(root + "/"); at != files.end() && is_within(at->first, root);
       ++at) {
    const std::string path = at->first.substr(root.size() + 1);
    const Entry* held = item.contents().find(path);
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
  const std::vector<std::string> unread = compare(item.contents(), ours).unread;
  listing.hash(unread, {});
  if (!unread.empty() && compare(item.contents(), ours).identical()) item.remember_source(ours);
  for (const Entry& entry : ours.entries()) {
    if (std::ranges::equal(ours.pieces_of(entry),
                           item.contents().pieces_of(*item.contents().find(entry.path))))
      known.push_back(join(root, entry.path));
  }
  return known;
}

}  // namespace stage
