#include "core/items/known_files.h"

#include <algorithm>
#include <deque>

#include "core/items/listing.h"
#include "io/base/path.h"

namespace stage {
namespace {

// If `root` is a bundled item, and `listed` has each member that is not on storage by itself,
// returns the paths of its shards.
std::vector<std::string> shards_known_to(Context& context, const Contents& listed,
                                         const std::string& root,
                                         const std::map<std::string, Stamp>& files) {
  const std::string prefix = join(root, kShardPrefix);
  const auto first = files.lower_bound(prefix);
  if (first == files.end() || !first->first.starts_with(prefix)) return {};
  std::optional<Item> source = Item::find_usable(context, root);
  if (!source || !source->is_bundled() || !source->is_readable() ||
      !source->inspect(Reading::kAsNeeded).changed.empty())
    return {};
  const Contents& tree = source->unbundled();
  const Differences lacking = compare(tree, listed);
  const auto is_elsewhere = [&](const std::string& path) {
    const Entry& entry = *tree.find(path);
    return !entry.is_file() || !is_member(entry) || context.disk.status_of(join(root, path));
  };
  if (!std::ranges::all_of(lacking.missing, is_elsewhere) ||
      !std::ranges::all_of(lacking.changed, is_elsewhere))
    return {};
  std::vector<std::string> shards;
  for (const Entry* file : files_in(source->contents())) {
    if (tree.find(file->path) == nullptr) shards.push_back(join(root, file->stored_path()));
  }
  return shards;
}

}  // namespace

std::vector<std::string> files_known_to(Context& context, Item& item, const std::string& root,
                                        const std::map<std::string, Stamp>& files) {
  const Contents& listed = item.unbundled();
  std::deque<Entry> entries;
  std::vector<std::string> known = shards_known_to(context, listed, root, files);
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
