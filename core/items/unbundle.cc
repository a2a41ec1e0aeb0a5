#include "core/items/unbundle.h"

#include <algorithm>
#include <set>
#include <utility>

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
std::vector<bool> chosen_in(const Contents& tree, const MemberChoice& choice) {
  const std::deque<Entry>& entries = tree.entries();
  std::vector<bool> chosen(entries.size());
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    chosen[i] = choice.filter.takes(entry.path) &&
                (!entry.is_file() || !choice.takes_file || choice.takes_file(entry));
    if (!chosen[i] || choice.filter.include.empty()) continue;
    for (const Entry* above = tree.find(parent_of(entry.path));
         above != nullptr && !chosen[tree.index_of(*above)];
         above = tree.find(parent_of(above->path)))
      chosen[tree.index_of(*above)] = true;
  }
  return chosen;
}

void check_links_have_targets(const std::string& root, const Contents& tree,
                              const std::vector<bool>& chosen) {
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const Entry& link = tree.entries()[i];
    if (!chosen[i] || link.type != FileType::kLink || !is_member(link)) continue;
    std::string path = parent_of(link.path);
    for (const std::string& name : split_path(link.target))
      path = name == ".." ? parent_of(path) : name == "." ? path : join(path, name);
    const Entry* target = tree.find(path);
    if (target == nullptr || chosen[tree.index_of(*target)]) continue;
    throw Error(Failure::kUsage,
                join(root, link.path) + " is a link to " + path + ", which is left out",
                "take both, or neither");
  }
}

// Merges the members, in order, with the entries that are on storage.
class MemberMerger {
 public:
  MemberMerger(const Contents& stored, FoundShards& found)
      : stored_(stored), next_(stored.entries().begin()), found_(found) {}

  // Returns null if the member is a folder that is on storage too.
  const Entry* add(Entry member, std::span<const Digest> pieces) {
    while (next_ != stored_.entries().end() && next_->path < member.path) add_next_stored();
    if (next_ != stored_.entries().end() && next_->path == member.path) {
      if (next_->type == FileType::kFolder && member.type == FileType::kFolder) return nullptr;
      found_.hides_files = true;
      ++next_;
    }
    merged_.append(std::move(member), pieces);
    return &merged_.entries().back();
  }

  Contents finish() {
    while (next_ != stored_.entries().end()) add_next_stored();
    return std::move(merged_);
  }

 private:
  void add_next_stored() {
    const Entry& entry = *next_++;
    const Entry* parent = merged_.find(parent_of(entry.path));
    if (parent != nullptr ? parent->type == FileType::kFolder
                          : parent_of(entry.path).empty() && !found_.names.contains(entry.path))
      merged_.append(entry, stored_.pieces_of(entry));
  }

  const Contents& stored_;
  std::deque<Entry>::const_iterator next_;
  FoundShards& found_;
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

FoundShards unbundle(Context& context, Item& item, Listing& listing, const MemberChoice& choice) {
  Contents tree = item.read_unbundled();
  const BundleLayout layout(tree, item.header().bundle);
  const std::vector<bool> chosen = chosen_in(tree, choice);
  if (choice.expects_manifest) check_links_have_targets(item.path(), tree, chosen);
  const Folder& root = listing.root();
  const auto reader = std::make_shared<ShardReader>(
      context, root.borrow(),
      list_shards(context, root, item.contents(), layout, choice.expects_manifest));

  FoundShards found;
  std::set<std::string> lacking;
  for (const BundleLayout::Shard& shard : layout.shards()) found.names.insert(shard.name);
  MemberMerger merger(listing.contents(), found);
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
    if (chosen[index] && (is_lost || (shard == nullptr && choice.filter.include.empty())))
      lacking.insert(place->name);
    if (!chosen[index] || is_lost) return;
    if (!choice.expects_manifest) pieces = std::span(&kUnhashed, pieces.size());
    const Entry* member =
        merger.add(as_member_of(shard != nullptr ? *shard : no_shard, std::move(entry)), pieces);
    if (member != nullptr && member->is_file()) reader->expect(*member, *shard, offset);
  });
  listing.contents() = merger.finish();
  listing.read_members_with(reader);
  for (const std::string& name : lacking) {
    const bool is_there = root.status_of(item.contents().find(name)->stored_path()).has_value();
    (is_there ? found.damage.changed : found.damage.missing).push_back(name);
  }
  return found;
}

bool has_small_files(const Contents& contents) {
  return std::ranges::any_of(
      contents.entries(), [](const Entry& entry) { return entry.is_file() && is_member(entry); });
}

Error is_inside_a_bundle(const std::string& location, const std::string& part) {
  return {Failure::kUsage,
          join(location, part) + " lies in a bundled item, whose shards hold its small files",
          "give " + shell_quote(location) + " with --include " + shell_quote("/" + part)};
}

// Most folders have a small file, and so cost no look at the folders above them.
void check_is_not_inside_a_bundle(Context& context, const std::string& folder,
                                  const Contents& found) {
  if (has_small_files(found)) return;
  const std::optional<Item> holder = Item::holding(context, parent_of(folder));
  if (holder && holder->is_bundled())
    throw is_inside_a_bundle(holder->path(), relative_to(folder, holder->path()));
}

}  // namespace stage
