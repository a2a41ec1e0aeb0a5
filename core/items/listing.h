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

// Whether `path`, from the root of a tree, is stage's own and no payload.
bool is_state(const std::string& path, FileType type);

// Throws Failure::kUsage if a tree that has `count` entries so far cannot take `entry`.
void check_limits(const std::string& root, std::size_t count, const Entry& entry);

// What lies in `root`, as it is: links are links, special files are listed too, and packed
// files by their stored names.
Contents list_folder(Context& context, const Folder& root);

// A hash of a whole file that came with it, as from a download.
struct PublishedSum {
  std::unique_ptr<StreamHash> (*start)(std::uint64_t size) = nullptr;
  std::string hex;
};

// A tree on storage as it was listed, and the means to read it. Reading fills in the digests, and
// throws ChangedError for a file that is not as it was listed.
class Listing {
 public:
  struct HashOptions {
    // Past every cache. A file that cannot be read is then no error: it stays unhashed.
    bool from_storage = false;
    // Stops at the first piece that differs from its counterpart here.
    const Contents* while_equal_to = nullptr;
  };

  Listing(Context& context, Folder root, Links links, Contents contents);
  Listing(Context& context, const std::string& folder);  // By list_folder().

  const Folder& root() const { return root_; }
  Contents& contents() { return contents_; }
  const Contents& contents() const { return contents_; }

  // Makes the entry `path` read as `text`, which is at most a piece long, and not from storage.
  void supply(const std::string& path, std::string text) { supplied_[path] = std::move(text); }
  // From now on, a pass over that file skips nothing, and its last piece is consumed only if the
  // whole has this sum.
  void expect(const std::string& path, PublishedSum sum) { expected_[path] = std::move(sum); }
  // The hex of that sum; empty if there is none.
  std::string expected_sum(const std::string& path) const {
    return expected_.contains(path) ? expected_.at(path).hex : std::string();
  }

  // From now on, a piece is read here only if the file of that path in `damaged` does not have it
  // as `manifest` lists it. Both must outlive this.
  void salvage_from(Listing& damaged, const Contents& manifest) {
    salvage_ = {&damaged, &manifest};
  }

  // For when another program reads the same files at about the same time.
  void read_through_cache() { reads_through_cache_ = true; }

  // From now on the files can be read though they are deleted, as far as HeldFiles allows.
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

  // Makes `pass` over one file; its size is set here. A digest that was known must come out the
  // same, or the file is damaged.
  void read(const Entry& file, Pass pass, bool from_storage = false);

  // The original bytes of `file`, for a few small reads.
  std::unique_ptr<Bytes> open(const Entry& file);

  // Hashes what is still unknown of those of `paths` that are files here.
  void hash(const std::vector<std::string>& paths, const HashOptions& options);

 private:
  struct Salvage {
    Listing* damaged = nullptr;
    const Contents* manifest = nullptr;
  };

  BulkFile open_stored(const Entry& file);
  void run_pass(const Entry& file, BulkFile& stored, const Pass& pass);
  void read_stored(const Entry& file, Pass pass, bool from_storage);
  void check_sum_in(Pass& pass, const Entry& file, const PublishedSum& sum);
  void hash_file(const Entry& file, const HashOptions& options, const Progress& progress);

  Context& context_;
  Folder root_;
  Links links_;
  Contents contents_;
  Tree tree_;
  std::map<std::string, std::string> supplied_;
  std::map<std::string, PublishedSum> expected_;
  Salvage salvage_;
  bool reads_through_cache_ = false;
  bool needs_tick_wait_ = true;
  HeldFiles held_;
};

}  // namespace stage
