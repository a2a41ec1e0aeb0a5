#include "core/items/unbundle.h"

#include <algorithm>
#include <set>
#include <utility>

#include <ratio>
#include "core/base/escape.h"
#include "core/items/bundle_layout.h"
#include "core/items/shard_reader.h"
#include "io/base/path.h"

namespace stage {
namespace {

// The shards that are on storage, with their stamps and their exact permissions.
Contents list_shards(Context& context, const Folder& root, const Contents& manifest,
                     const BundleLayout& layout, bool expects_manifest) {
  std::deque<Entry> entries;
  for_each_index(context.scheduler, layout.shards().size(), context.depth(), [&](std::size_t i) {
    const Entry& listed = *manifest.find(layout.shards()[i].name);
    const std::optional<FileStatus> status = root.status_of(listed.stored_path());
    if (!status || status->type != FileType::kFile) return;
    if (expects_manifest && status->stamp.size != listed.stamp.size) return;
    Entry shard = Entry::from_status(listed.path, *status);
    shard.form = listed.form;
    shard.original_size = listed.size();
    shard.permissions = granted_by(root, listed.stored_path(), *status);
    entries.push_back(std::move(shard));
  });
  Contents shards(std::move(entries));
  for (const Entry* shard : files_in(shards)) {
    if (!expects_manifest) break;
    std::ranges::copy(manifest.pieces_of(*manifest.find(shard->path)),
                      shards.pieces_of(*shard).begin());
  }
  return shards;
}

// Which entries of `tree` are chosen. With --include, a folder is also kept for what it holds.
std::vector<bool> chosen_in(const Contents& tree, const Filter& filter) {
  const std::deque<Entry>& entries = tree.entries();
  std::vector<bool> chosen(entries.size());
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    chosen[i] = filter.takes(entry.path);
    if (!chosen[i] || filter.include.empty()) continue;
    for (const Entry* above = tree.find(parent_of(entry.path));
         above != nullptr && !chosen[tree.index_of(*above)];
         above = tree.find(parent_of(above->path)))
      chosen[tree.index_of(*above)] = true;
  }
  return chosen;
}

// The entry that the member `link` leads to, or the next link on the way there. Null if none.
const Entry* target_in(const Contents& tree, const Entry& link) {
  if (link.type != FileType::kLink || !is_member(link)) return nullptr;
  std::string path = parent_of(link.path);
  for (const std::string& name : split_path(link.target)) {
    path = name == ".." ? parent_of(path) : name == "." ? path : join(path, name);
    const Entry* passed = tree.find(path);
    if (passed != nullptr && passed->type == FileType::kLink) return passed;
  }
  return tree.find(path);
}

void check_links_have_targets(const std::string& root, const Contents& tree,
                              const std::vector<bool>& chosen) {
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const Entry* target = chosen[i] ? target_in(tree, tree.entries()[i]) : nullptr;
    if (target == nullptr || chosen[tree.index_of(*target)]) continue;
    throw Error(Failure::kUsage,
                join(root, tree.entries()[i].path) + " is a link to " + target->path +
                    ", which is left out",
                "change --include or --exclude to take both the link and the file, or neither");
  }
}

// Merges the members, in order, with the entries that are on storage.
class MemberMerger {
 public:
  MemberMerger(const Contents& stored, const std::set<std::string>& shards)
      : stored_(stored), next_(stored.entries().begin()), shards_(shards) {}

  // Adds the stored entries up to `path`. Returns whether they leave room for a member there.
  bool advance_to(const std::string& path) {
    bool is_stored = false;
    while (next_ != stored_.entries().end() && next_->path <= path) {
      is_stored = next_->path == path;
      add_next_stored();
    }
    return !is_stored && (!has_stored_files_ || has_folder_for(path));
  }

  const Entry& add(Entry member, std::span<const Digest> pieces) {
    merged_.append(std::move(member), pieces);
    return merged_.entries().back();
  }

  Contents finish() {
    while (next_ != stored_.entries().end()) add_next_stored();
    return std::move(merged_);
  }

 private:
  bool has_folder_for(const std::string& path) const {
    const Entry* parent = merged_.find(parent_of(path));
    return parent != nullptr ? parent->type == FileType::kFolder : parent_of(path).empty();
  }

  void add_next_stored() {
    const Entry& entry = *next_++;
    if (shards_.contains(entry.path) || !has_folder_for(entry.path)) return;
    merged_.append(entry, stored_.pieces_of(entry));
    has_stored_files_ = has_stored_files_ || entry.type != FileType::kFolder;
  }

  const Contents& stored_;
  std::deque<Entry>::const_iterator next_;
  const std::set<std::string>& shards_;
  bool has_stored_files_ = false;  // One of them may stand in the place of a folder.
  Contents merged_;
};

Entry as_member_of(const Entry& shard, Entry entry) {
  const bool is_searched_or_run = entry.type == FileType::kFolder || entry.is_executable();
  entry.form.is_in_shard = true;
  entry.owner = shard.owner;
  entry.permissions = with_execute_bits(shard.permissions, is_searched_or_run);
  if (entry.type == FileType::kFolder) entry.permissions.mode |= 0700;
  if (!entry.is_file()) return entry;
  entry.stamp.inode = shard.stamp.inode;
  entry.stamp.ctime_ns = shard.stamp.ctime_ns;
  entry.purge_clock = shard.purge_clock;
  return entry;
}

}  // namespace

FoundShards unbundle(Context& context, Item& item, Contents tree, Listing& listing,
                     const MemberChoice& choice) {
  const BundleLayout layout(tree, item.header().bundle);
  const std::vector<bool> chosen = chosen_in(tree, choice.filter);
  FoundShards found;
  if (choice.expects_manifest) {
    check_links_have_targets(item.path(), tree, chosen);
    listing.hash(extracted_members(tree, listing.contents()), {});
    found.damage.changed = edited_members(tree, listing.contents());
  }
  const Folder& root = listing.root();
  const auto reader = std::make_shared<ShardReader>(
      context, root.borrow(),
      list_shards(context, root, item.contents(), layout, choice.expects_manifest));

  std::set<std::string> lacking;
  for (const BundleLayout::Shard& shard : layout.shards()) found.names.insert(shard.name);
  MemberMerger merger(listing.contents(), found.names);
  auto place = layout.shards().begin();
  const Entry no_shard{.owner = item.status().owner, .permissions = Permissions{0600}};
  std::move(tree).drain([&](std::size_t index, Entry entry, std::span<const Digest> pieces) {
    if (!is_member(entry)) return;
    while (index >= place->end) ++place;
    const Entry* shard = reader->shards().find(place->name);
    const std::uint64_t offset = layout.data_offset(entry, index);
    const bool is_lost =
        entry.is_file() && (shard == nullptr || offset + entry.size() > shard->size());
    if (!chosen[index] || shard == nullptr || is_lost) found.has_all = false;
    if (!chosen[index] || !merger.advance_to(entry.path)) return;
    if (is_lost || (shard == nullptr && choice.filter.include.empty())) lacking.insert(place->name);
    if (is_lost) return;
    if (!choice.expects_manifest) pieces = std::span(&kUnhashed, pieces.size());
    const Entry& member =
        merger.add(as_member_of(shard != nullptr ? *shard : no_shard, std::move(entry)), pieces);
    if (shard != nullptr) reader->expect(member, *shard, offset);
  });
  listing.contents() = merger.finish();
  listing.read_members_with(reader);
  for (const std::string& name : lacking) {
    const bool is_there = root.status_of(item.contents().find(name)->stored_path()).has_value();
    (is_there ? found.damage.changed : found.damage.missing).push_back(name);
  }
  return found;
}

Filter with_link_targets(const Contents& tree, Filter filter) {
  constexpr int kMaxLinksInARow = 40;
  bool has_grown = !filter.include.empty();
  for (int round = 0; round < kMaxLinksInARow && std::exchange(has_grown, false); ++round) {
    for (const Entry& link : tree.entries()) {
      const Entry* target = target_in(tree, link);
      if (target != nullptr && filter.takes(link.path) && !filter.takes(target->path))
        has_grown = filter.link_targets.insert(target->path).second || has_grown;
    }
  }
  return filter;
}

std::vector<std::string> extracted_members(const Contents& tree, const Contents& stored) {
  std::vector<std::string> paths;
  for (const Entry* file : files_in(stored)) {
    const Entry* member = tree.find(file->path);
    if (member != nullptr && is_member(*member) && member->size() == file->size())
      paths.push_back(file->path);
  }
  return paths;
}

std::vector<std::string> edited_members(const Contents& tree, const Contents& stored) {
  Differences found = compare_found(tree, stored);
  const auto seconds_in = [](const Contents& list, const std::string& path) {
    return list.find(path)->stamp.mtime_ns / std::nano::den;
  };
  std::erase_if(found.unread, [&](const std::string& path) {
    return seconds_in(tree, path) == seconds_in(stored, path);
  });
  found.count_unread_as_changed();
  found.ignore_python_cache();
  std::erase_if(found.changed,
                [&](const std::string& path) { return !is_member(*tree.find(path)); });
  return std::move(found.changed);
}

bool has_small_files(const Contents& contents) {
  return std::ranges::any_of(
      contents.entries(), [](const Entry& entry) { return entry.is_file() && is_member(entry); });
}

Error is_inside_a_bundle(const std::string& location, const std::string& part) {
  return {
      Failure::kUsage,
      join(location, part) + " is inside a bundled copy, which keeps its small files in tar shards",
      "give " + shell_quote(location) + " with --include " + shell_quote("/" + part)};
}

void check_is_not_inside_a_bundle(Context& context, const std::string& path) {
  std::optional<Item> holder = Item::holding(context, parent_of(path));
  if (!holder || !holder->is_bundled() || !holder->is_readable()) return;
  const std::string part = relative_to(path, holder->path());
  if (holder->unbundled().find(part) != nullptr) throw is_inside_a_bundle(holder->path(), part);
}

}  // namespace stage
