#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/formats/bytes.h"
#include "core/items/contents.h"
#include "core/items/held_files.h"
#include "core/items/tree_state.h"
#include "core/tiers/context.h"
#include "io/fs/tree.h"

namespace stage {

class ShardReader;

// Whether `path`, relative to the root of a tree, is one of stage's own files and not user data.
bool is_state(const std::string& path, FileType type);

// Throws Failure::kUsage if a tree that has `count` entries so far cannot take `entry`.
void check_limits(const std::string& root, std::size_t count, const Entry& entry);

// Lists everything under `root` as it is stored. Links are not followed, special files are
// included, and packed files keep their stored names.
Contents list_folder(Context& context, const Folder& root);
// Passes the same entries to `take` in any order, from several tasks, and keeps none.
void for_each_stored(Context& context, const Folder& root, const std::function<void(Entry)>& take);

// A hash of a whole file that its publisher gave, such as the name of a blob in a download cache.
struct PublishedSum {
  std::unique_ptr<StreamHash> (*start)(std::uint64_t size) = nullptr;
  std::string hex;
};

// A list of a tree's files, through which they are read. Reading fills in the digests, and throws
// ChangedError for a file whose stamp differs from the listed one.
class Listing {
 public:
  using MakePieces = std::function<std::unique_ptr<PieceSource>()>;

  struct HashOptions {
    // Bypasses every cache. A file that cannot be read is then no error: it stays unhashed.
    bool from_storage = false;
    // Stops at the first piece that differs from its counterpart here.
    const Contents* while_equal_to = nullptr;
  };

  Listing(Context& context, Folder root, Links links, Contents contents);
  Listing(Context& context, const std::string& folder);  // Lists it with list_folder().

  const Folder& root() const { return root_; }
  Contents& contents() { return contents_; }
  const Contents& contents() const { return contents_; }

  // Makes the entry `path` a derived file, whose bytes are not on storage. Each pass over it takes
  // them from a new result of `make`.
  void derive(const std::string& path, MakePieces make) { derived_[path] = std::move(make); }
  // Whether `file` cannot be read under its own name on storage, packed or not.
  bool is_derived(const Entry& file) const;
  // Has `reader` serve the files that lie in shards.
  void read_members_with(std::shared_ptr<ShardReader> reader) { shard_reader_ = std::move(reader); }
  const ShardReader* shard_reader() const { return shard_reader_.get(); }
  // From now on, a file that `other` lists too is read through `other`, which must outlive this.
  void read_through(Listing& other) { other_ = &other; }
  // From now on, a pass over the file `path` skips no piece, and delivers the last piece only if
  // the whole file has this sum.
  void expect(const std::string& path, PublishedSum sum) { expected_[path] = std::move(sum); }
  // The sum that expect() was given for `path`, in hex, or the empty string.
  std::string expected_sum(const std::string& path) const {
    if (other_ != nullptr) return other_->expected_sum(path);
    return expected_.contains(path) ? expected_.at(path).hex : std::string();
  }

  // For a repair: from now on, pieces that are still good in the `damaged` item are read from
  // there, and only the others from here. Both arguments must outlive this object.
  void salvage_from(Listing& damaged, const Contents& manifest) {
    damaged_ = &damaged;
    manifest_of_damaged_ = &manifest;
  }

  // Keeps what is read in the page cache, because another program is reading the same files.
  void read_through_cache() { reads_through_cache_ = true; }

  // Opens all files now, so that they can be read even if they are deleted. See HeldFiles.
  void hold_open();
  const HeldFiles& held() const { return held_; }

  // Waits, once, until any change to a listed file will show in its stamp. for_each(), read() and
  // hash() do this themselves. Call it before the files are read in any other way.
  void wait_out_tick();
  // Switches that wait off, for when nobody will rely on the stamps: the files are private copies,
  // or another process has waited already.
  void skip_tick_wait() { needs_tick_wait_ = false; }

  // Calls `body` for each of `files`, many at once.
  void for_each(const std::vector<const Entry*>& files,
                const std::function<void(const Entry&)>& body);

  // Runs `pass` over one file, setting its size. A piece whose digest was known must hash to the
  // same value, or this throws Failure::kDamaged.
  void read(const Entry& file, Pass pass, bool from_storage = false);

  // Gives access to the unpacked bytes of `file`, for a few small reads. It does not wait for the
  // tick.
  std::unique_ptr<Bytes> open(const Entry& file);

  // Hashes the pieces of the files at `paths` whose digests are still unknown. Other paths are
  // ignored.
  void hash(const std::vector<std::string>& paths, const HashOptions& options);

 private:
  const Entry* in_other(const Entry& file) const;
  BulkFile open_stored(const Entry& file);
  void run_pass(const Entry& file, BulkFile& stored, const Pass& pass);
  void read_stored(const Entry& file, Pass pass, bool from_storage);
  void note_digests_in(Pass& pass, const Entry& file);
  void check_sum_in(Pass& pass, const Entry& file, const PublishedSum& sum);
  void hash_file(const Entry& file, const HashOptions& options, const Progress& progress);

  Context& context_;
  Folder root_;
  Links links_;
  Contents contents_;
  Tree tree_;
  std::map<std::string, MakePieces> derived_;
  std::shared_ptr<ShardReader> shard_reader_;
  Listing* other_ = nullptr;
  std::map<std::string, PublishedSum> expected_;
  Listing* damaged_ = nullptr;  // This and its manifest are set by salvage_from().
  const Contents* manifest_of_damaged_ = nullptr;
  bool reads_through_cache_ = false;
  bool needs_tick_wait_ = true;
  HeldFiles held_;
};

}  // namespace stage
