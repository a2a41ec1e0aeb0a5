#include <algorithm>
#include <set>
#include <utility>

#include "core/items/durability.h"
#include "core/items/purged_items.h"
#include "core/transfer/local_store.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

// A folder or an item in a local store.
class LocalFolder final : public StoredFolder {
 public:
  LocalFolder(Context& context, std::string path, std::optional<Item> item)
      : context_(context), path_(std::move(path)), item_(std::move(item)) {}

  const std::string& location() const override { return path_; }
  bool is_item() const override { return item_.has_value(); }
  const ManifestHeader& header() override { return item_->header(); }
  const Contents& manifest() override { return item_->contents(); }
  const Contents& unbundled() override { return item_->unbundled(); }
  bool is_readable() override { return item_->is_readable(); }
  bool is_mine() override { return item_->is_mine(); }
  std::string owner() override { return user_name(item_->status().owner); }
  void recall(Contents& source) override { item_->recall(source); }
  void forget_source() override { item_->remember_source(Contents()); }

  bool is_known_copy_of(Source& source) override {
    original_ = nullptr;
    // is_readable() will say what is wrong with the manifest.
    context_.best_effort(
        [&] { original_ = item_->is_known_copy_of(source.contents()) ? &source : nullptr; });
    return original_ != nullptr;
  }

  Differences inspect(Reading reading, Source* twin) override {
    listing_.reset();
    return twin != nullptr && twin == original_ && !item_->is_bundled()
               ? item_->inspect_against(twin->contents(), reading)
               : item_->inspect(reading);
  }

  const Contents& list(const Contents&, bool trusts_stamps) override {
    if (!listing_) listing_.emplace(context_, path_);
    if (item_) item_->reveal(listing_->contents());
    if (item_ && trusts_stamps) item_->recall(listing_->contents());
    return listing_->contents();
  }

  std::vector<std::string> changed_among(Source& source,
                                         const std::vector<std::string>& paths) override {
    source.listing().hash(paths, {});
    listing_->hash(paths, {.from_storage = true});
    Differences differences = compare(source.contents(), listing_->contents());
    differences.count_unread_as_changed();
    return differences.changed;
  }

  void sync_files() override { stage::sync_files(context_, *listing_); }

  void reuse(Source& source, const Goal& goal) override {
    if (!item_) return;
    item_->remember_source(source.contents());
    if (goal.kind == ItemKind::kCopy && listing_) item_->remember_stored(listing_->contents());
    item_->sync_name();
    if (goal.kind == ItemKind::kCopy || !is_mine()) return;
    if (header().kind == goal.kind && header().provenance.source == source.spec().path)
      remember_publication(context_, path_, header().id, header());
    const Contents& listed =
        &source == original_ && !item_->is_bundled() ? source.contents() : manifest();
    if (has_unstamped_names(listed))
      context_.update_records("sync " + path_, [&] { sync_folders(context_, path_, listed); });
  }

  bool make_executable(const std::vector<std::string>& paths) override {
    context_.update_records("set the execute bits in " + path_, [&] {
      Contents amended;
      for (Entry entry : manifest().entries()) {
        const std::span<const Digest> pieces = manifest().pieces_of(entry);
        if (std::ranges::binary_search(paths, entry.path)) {
          entry.permissions.mode |= 0100;
          if (listing_->contents().find(entry.path) != nullptr) add_execute_bits(entry);
        }
        amended.append(std::move(entry), pieces);
      }
      item_->replace_state_file(kManifestFile, [&](const File& file) {
        write_manifest(file, header(), amended, unbundled());
      });
    });
    return true;
  }

  std::optional<std::string> find_version_among(const std::vector<const Entry*>& entries) override {
    std::set<std::string> reserved;
    for (const ItemRecord& record : Records(context_, path_).items()) {
      if (record.kind != ItemKind::kCopy) reserved.insert(record.path);
    }
    std::optional<std::string> found;
    for_each_index(context_.scheduler, entries.size(), context_.depth(), [&](std::size_t i) {
      if (entries[i]->type != FileType::kFolder) return;
      const std::string path = join(path_, entries[i]->path);
      const std::optional<Item> item = Item::find_usable(context_, path);
      if (reserved.contains(path) || (item && item->is_immutable())) found = path;
    });
    return found;
  }

  // The good pieces of a damaged file are taken from that file, and not fetched again.
  void prepare_repair(Source& source, DraftSpec& spec) override {
    if (spec.rule.shared && may_have_kept_access(source, spec.rule.group))
      spec.rule = spec.rule.keeping_access();
    item_->reveal(listing_.emplace(context_, path_).contents());
    source.listing().salvage_from(*listing_, manifest());
  }

  bool set_aside(const std::string& path, const std::string& new_path) override {
    const Folder folder = open_resolved(context_.disk, parent_of(join(path_, path)));
    if (!folder.rename_if_free(name_of(path), folder, name_of(new_path))) return false;
    folder.sync();
    return true;
  }

  void confirm(const Contents& source) override {
    Item item = Item::open(context_, path_);
    Listing listing(context_, path_);
    const Reading reading = item.is_mine() ? Reading::kAsNeeded : Reading::kEverything;
    if (item.header().id != header().id || !item.inspect(reading, listing).identical())
      throw ChangedError(path_);
    check_execute_bits(source, listing.contents(), path_);
    make_durable(context_, path_);
  }

 private:
  // Whoever may read the file may then execute it.
  void add_execute_bits(const Entry& entry) const {
    const std::string path = join(path_, entry.stored_path());
    const File file = open_resolved(context_.disk, parent_of(path)).open_to_read(name_of(path));
    const std::uint32_t mode = file.status().mode;
    file.set_mode(mode | (mode & 0444) >> 2);
  }

  // A rescue adds no readers, unless a person has promoted it since. It was shared all the same if
  // it lets in a group that its source keeps out.
  bool may_have_kept_access(const Source& source, std::uint32_t group) {
    if (header().kind != ItemKind::kRescue) return false;
    const auto record = Records(context_, parent_of(path_)).item_at(path_);
    if (record && record->kind == ItemKind::kPromote) return false;
    return !group_can_enter({item_->status().mode, item_->status().group}, group) ||
           group_can_enter(source.gate(), group);
  }

  Context& context_;
  const std::string path_;
  std::optional<Item> item_;
  std::optional<Listing> listing_;    // From the last call of list().
  const Source* original_ = nullptr;  // Its listing is known to be the same as the manifest.
};

}  // namespace

std::shared_ptr<StoredFolder> local_item(Context& context, std::optional<Item> item) {
  if (!item) return nullptr;
  std::string path = item->path();
  return std::make_shared<LocalFolder>(context, std::move(path), std::move(item));
}

std::shared_ptr<StoredFolder> local_folder(Context& context, const std::string& path) {
  return std::make_shared<LocalFolder>(context, path, Item::find(context, path));
}

// Automatic copies are many, and nobody asks for them by a printed path.
void remember_publication(Context& context, const std::string& path, const Digest& id,
                          const ManifestHeader& header) {
  if (header.kind == ItemKind::kRescue) return;
  Publications(context).remember({path, id, header.form, header.kind, header.provenance.source});
}

}  // namespace stage
