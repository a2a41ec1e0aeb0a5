#include "core/transfer/bundler.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/escape.h"
#include "core/items/shard_reader.h"
#include "core/transfer/source_walk.h"
#include "io/base/path.h"

namespace stage {
namespace {

// Narrows `permissions` to the readers of `member`, which has `its_own`.
void keep_to_readers(std::optional<Permissions>& permissions, const Entry& member,
                     const Permissions& its_own) {
  if (member.type == FileType::kLink) return;
  const Permissions before = permissions.value_or(Permissions{0644, its_own.group});
  permissions = for_readers_of(its_own, member.type == FileType::kFolder, before);
  permissions->is_behind_foreign_link =
      before.is_behind_foreign_link || its_own.is_behind_foreign_link;
}

// All shards get the same readers, since a member's folders may lie in another shard.
Permissions readers_of_members(const Contents& tree) {
  std::optional<Permissions> permissions;
  const Permissions* last = nullptr;
  for (const Entry& entry : tree.entries()) {
    if (!is_member(entry) || (entry.is_file() && last != nullptr && *last == entry.permissions))
      continue;
    keep_to_readers(permissions, entry, entry.permissions);
    if (entry.is_file()) last = &entry.permissions;
  }
  return permissions.value_or(Permissions{0644});
}

BundleRules rules_for(const Context& context, const Source& source) {
  if (source.item() && source.item()->is_bundled()) return source.item()->header().bundle;
  return {context.settings.shard_bytes, without_acl(readers_of_members(source.contents())).mode};
}

// Copies into `piece`, which lies at `from` in its file, its share of the `bytes` at `offset`.
void copy_overlap(std::span<const std::byte> bytes, std::uint64_t offset,
                  std::span<std::byte> piece, std::uint64_t from) {
  const std::uint64_t start = std::max(offset, from);
  const std::uint64_t end = std::min(offset + bytes.size(), from + piece.size());
  if (start < end)
    std::ranges::copy(bytes.subspan(start - offset, end - start), &piece[start - from]);
}

}  // namespace

// Fills a piece of a shard with tar's headers, and reads the members straight into their places.
class Bundler::ShardPieces final : public PieceSource {
 public:
  ShardPieces(Bundler& bundler, const BundleLayout::Shard& shard)
      : bundler_(bundler), layout_(bundler.layout_), shard_(shard) {}

  Digest read(std::uint64_t index, std::span<std::byte> piece,
              std::span<std::byte> /*spare*/) override {
    Context& context = bundler_.context_;
    const std::uint64_t from = index * kPieceBytes;
    const std::uint64_t to = from + piece.size();
    std::ranges::fill(piece, std::byte{0});
    TaskGroup reads(context.scheduler, context.depth());
    for (std::size_t i = layout_.first_beyond(shard_, from);
         i < shard_.end && layout_.header_offset(shard_, i) < to; ++i) {
      const Entry& member = bundler_.tree_.entries()[i];
      if (!is_member(member)) continue;
      const std::string header = layout_.header_of(member);
      copy_overlap(std::as_bytes(std::span(header)), layout_.header_offset(shard_, i), piece, from);
      const std::uint64_t offset = layout_.data_offset(member, i);
      if (member.size() == 0 || offset >= to || offset + member.size() <= from) continue;
      context.scheduler.check_stop();
      const auto permit = std::make_shared<Semaphore::Permit>(bundler_.open_members_);
      reads.spawn([this, &member, offset, piece, from, permit] {
        read_member(*bundler_.counterpart_of(member), offset, piece, from);
      });
    }
    reads.join();
    Digest digest;
    context.pipeline().compute(piece.size(), [&] { digest = hash(piece); });
    return digest;
  }

 private:
  // A member that lies in two pieces is read whole for each, and must hash alike both times.
  void read_member(const Entry& file, std::uint64_t offset, std::span<std::byte> piece,
                   std::uint64_t from) const {
    const bool fits = offset >= from && offset + file.size() <= from + piece.size();
    std::vector<std::byte> whole(fits ? 0 : file.size());
    bundler_.plain_.listing().read(
        file, {.consume = [](const Piece&) {},
               .room = fits ? piece.subspan(offset - from, file.size()) : std::span(whole)});
    copy_overlap(whole, offset, piece, from);
  }

  Bundler& bundler_;
  const BundleLayout& layout_;
  const BundleLayout::Shard& shard_;
};

Bundler::Bundler(Context& context, Source& plain)
    : Bundler(context, plain, nullptr, rules_for(context, plain)) {}

Bundler::Bundler(Context& context, Source& plain, std::shared_ptr<const Contents> tree,
                 BundleRules rules)
    : context_(context),
      plain_(plain),
      owner_of_tree_(std::move(tree)),
      tree_(owner_of_tree_ ? *owner_of_tree_ : plain.contents()),
      layout_(tree_, rules),
      open_members_(context.scheduler, context.depth()),
      reading_acls_(context.scheduler, 1),
      takes_shards_(can_take_shards()) {
  list();
}

bool Bundler::can_take_shards() const {
  const Contents* shards = plain_.whole_shards();
  if (shards == nullptr || &tree_ != &plain_.contents()) return false;
  const auto is_added = [](const Entry& entry) {
    return is_member(entry) && entry.type != FileType::kFolder && !entry.form.is_in_shard;
  };
  const auto is_there = [&](const BundleLayout::Shard& shard) {
    const Entry* stored = shards->find(shard.name);
    return stored != nullptr && stored->size() == shard.size;
  };
  return std::ranges::none_of(tree_.entries(), is_added) &&
         std::ranges::all_of(layout_.shards(), is_there);
}

// The plain source's entry for one of `tree_`. It is null unless that has the same type and size.
const Entry* Bundler::counterpart_of(const Entry& entry) const {
  if (&tree_ == &plain_.contents() && is_member(entry)) return &entry;
  const Entry* found = plain_.contents().find(entry.path);
  return found != nullptr && found->type == entry.type && found->size() == entry.size() ? found
                                                                                        : nullptr;
}

// A shard's stamp changes with its members, so that no draft resumes from other content.
std::optional<Entry> Bundler::entry_for(const BundleLayout::Shard& shard) const {
  if (takes_shards_) return *plain_.whole_shards()->find(shard.name);
  Entry entry{.path = shard.name, .stamp = {.size = shard.size}, .purge_clock = Time::max()};
  Xxh128 state;
  state.add_number(rules().mode);
  for (std::size_t i = shard.first; i < shard.end; ++i) {
    const Entry& member = tree_.entries()[i];
    state.add_text(member.path).add_text(member.target);
    if (!is_member(member) || !member.is_file()) continue;
    const Entry* file = counterpart_of(member);
    if (file == nullptr) return std::nullopt;
    state.add_number(sighting_of({}, file->stamp, {}));
    state.add_number(member.stamp.mtime_ns).add_number(member.is_executable() ? 1 : 0);
    entry.purge_clock = std::min(entry.purge_clock, file->purge_clock);
  }
  entry.purge_clock = std::min(entry.purge_clock, context_.caller.now());
  entry.stamp.inode = state.digest().low;
  return entry;
}

void Bundler::list() {
  std::deque<Entry> entries;
  for (const Entry& entry : layout_.stored_entries(tree_)) {
    const Entry* found = plain_.contents().find(entry.path);
    if (found != nullptr && tree_.find(entry.path) != nullptr)
      entries.emplace_back(*found).form.is_in_shard = false;
  }
  const Permissions readers = readers_of_members(plain_.contents());
  std::vector<const BundleLayout::Shard*> made;
  for (const BundleLayout::Shard& shard : layout_.shards()) {
    std::optional<Entry> entry = entry_for(shard);
    if (!entry) continue;
    if (!takes_shards_) {
      entry->permissions = readers;
      made.push_back(&shard);
    }
    entries.push_back(std::move(*entry));
  }
  stored_ = std::make_unique<Source>(*this, Contents(std::move(entries)));
  for (const BundleLayout::Shard* shard : made) {
    stored_->listing().derive(
        shard->name, [this, shard] { return std::make_unique<ShardPieces>(*this, *shard); });
  }
}

bool Bundler::makes(const Entry& entry) const {
  return !takes_shards_ && tree_.find(entry.path) == nullptr;
}

Permissions Bundler::exact_permissions() {
  const Semaphore::Permit alone(reading_acls_);
  if (exact_permissions_) return *exact_permissions_;
  std::optional<Permissions> permissions = readers_of_members(plain_.contents());
  const std::deque<Entry>& entries = plain_.contents().entries();
  Tree folders(plain_.listing().root(), Links::kFollow);
  // No ACL can take away from a shard that only its owner can read.
  const bool has_readers = (shown_mode(*permissions) & 044) != 0;
  for_each_index(context_.scheduler, has_readers ? entries.size() : 0, context_.depth(),
                 [&](std::size_t i) {
                   if (!is_member(entries[i])) return;
                   const Permissions exact = stage::exact_permissions(plain_, folders, entries[i]);
                   if (exact != entries[i].permissions)
                     keep_to_readers(permissions, entries[i], exact);
                 });
  exact_permissions_ = permissions;
  return *permissions;
}

void Bundler::collect_digests(const Folder& folder, const Contents& written) {
  if (&tree_ != &plain_.contents()) return;  // The item's manifest has them.
  Contents& plain = plain_.contents();
  Contents shards;
  for (const Entry* file : files_in(written)) {
    const Entry* large = plain.find(file->path);
    if (large == nullptr) shards.append(*file, written.pieces_of(*file));
    if (large != nullptr)
      std::ranges::copy(written.pieces_of(*file), plain.pieces_of(*large).begin());
  }
  ShardReader reader(context_, folder.borrow(), std::move(shards));
  std::vector<const Entry*> unhashed;
  for (const BundleLayout::Shard& shard : layout_.shards()) {
    for (std::size_t i = shard.first; i < shard.end; ++i) {
      const Entry& member = plain.entries()[i];
      if (plain.is_hashed(member)) continue;
      reader.expect(member, *reader.shards().find(shard.name), layout_.data_offset(member, i));
      unhashed.push_back(&member);
    }
  }
  std::vector<std::byte> data;
  for (const Entry* member : unhashed) {
    context_.scheduler.check_stop();
    data.resize(member->size());
    plain.pieces_of(*member)[0] = reader.pieces_of(*member)->read(0, data, {});
  }
}

void Bundler::check_taken_shards() const {
  if (!takes_shards_) return;
  const std::vector<std::string> changed =
      compare_found(*plain_.whole_shards(), stored_->contents()).changed;
  if (changed.empty()) return;
  throw Error(
      Failure::kDamaged,
      join(plain_.spec().path, changed.front()) + " has changed since stage wrote it",
      "use another copy, or run: stage verify --repair " + shell_quote(plain_.spec().location()))
      .about(plain_.spec().location());
}

}  // namespace stage
