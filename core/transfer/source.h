#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/items/item.h"
#include "core/items/listing.h"
#include "core/items/unbundle.h"
#include "core/locations/location.h"
#include "io/base/error.h"
#include "policies/filter.h"

namespace stage {

class Bundler;
class Source;

// What is wrong with a source.
struct Damage {
  std::string what;  // Empty if the source is whole.
  std::string file;  // The absolute path of the file at fault, if it is one file.

  explicit operator bool() const { return !what.empty(); }
};

// The result of checking a source's structure.
struct Examination {
  std::optional<CheckpointFacts> checkpoint;
  Damage damage;
};

// Files that are computed from those of a source, and are transferred in their place.
struct Derivation {
  struct DerivedFile {
    std::string name;  // It may lie one folder down.
    std::uint64_t size = 0;
    Listing::MakePieces make;
  };

  std::vector<DerivedFile> files;
  std::set<const Entry*> inputs;  // The files whose bytes go into them.
};

// Says which files a transfer takes, and how it treats the doubtful ones.
struct SourceSpec {
  std::string path;  // What the user named, resolved: the root, or one of `names`.
  std::string root;  // A resolved folder.
  // The paths from `root` that are taken, each whole. In the copy, the folders above them hold
  // nothing else. If this is empty, all of `root` is taken.
  std::vector<std::string> names;
  std::vector<std::string> lacking;  // Paths that belong with `names`, and are not there.
  std::string load_path;             // What a loader takes, from the root.
  std::string alias;                 // As in Provenance.
  std::string origin;  // Its location on a remote, if `path` is only where it was fetched to.
  std::map<std::string, std::string> added_files;  // Small extra files: each name with its text.
  Filter filter;
  // An optional further choice among the files, and its description for the manifest.
  std::function<bool(const Entry&)> takes_file;
  std::string how_chosen;
  bool keeps_links_out = false;           // Copy links that leave the tree as links.
  bool keeps_dangling_links = false;      // Keep dangling links that point into the tree.
  bool keeps_dangling_links_out = false;  // Keep the other dangling links, with their text.
  bool keeps_packed_files = false;        // Copy packed files as they are stored.
  // Leave out Python's cache and what is_download_leftover() names. Leftovers show that a download
  // is unfinished, so set this only for a source that is examined.
  bool drops_download_leftovers = false;
  bool drops_additions = false;   // Leave out what was added to a pulled or promoted item.
  bool holds_files_open = false;  // Let the copy finish even if the files are deleted.
  bool is_unattended = false;     // A sweep or the daemon copies it, and not its own job.
  bool force = false;             // Take the source even if it is known to be damaged.
  // An optional check of the structure, run before the source is copied or used in place.
  std::function<Examination(Source&)> examine;
  // If this is set, the source is what it derives from the files, once those have been examined.
  // That is no copy of a checkpoint. `how_derived` must tell all different results apart.
  std::function<Derivation(Source&)> derive;
  std::string how_derived;
  bool origin_is_purged = false;  // `origin` lies in a purged tier, whose term is not known here.
  // How much of the source is on the destination's file system, and will be moved and not copied.
  std::uint64_t bytes_in_place = 0;

  // These are as in Provenance.
  bool is_from_ending_tier = false;
  std::optional<Time> promoted;
  const std::string& location() const { return origin.empty() ? path : origin; }
  std::string selection() const;

  bool is_dropped_leftover(const std::string& entry) const;
  bool is_lone_file() const;

  // The spec for a whole folder or a lone file. Throws if `place` is neither.
  static SourceSpec of(const ResolvedLocation& place);
};

// The source seems to have lost files to its tier's purge.
class PurgedError : public Error {
 public:
  PurgedError(const std::string& path, const std::vector<std::string>& lost,
              std::string whole_copy = {});

  // The path of an item that the caller made from the whole source. Empty if none is known.
  const std::string& whole_copy() const { return whole_copy_; }

 private:
  std::string whole_copy_;
};

// One state of a source, as a self-contained tree: a link that stays inside the tree is a link,
// and a link that leads out is replaced by its target. Packed files are listed as their originals,
// and the shards of a bundled item as their members.
class Source {
 public:
  // Lists the source. Throws Failure::kDamaged for an item that is not as its manifest says.
  Source(Context& context, const SourceSpec& spec);
  // A source on a remote, known only by a listing in which every file has digests. It can be
  // planned for, but has no files to read.
  Source(Context& context, const SourceSpec& spec, Contents listed);

  // What `bundler` makes of another source. Only a draft reads such a source.
  Source(Bundler& bundler, Contents stored);

  Context& context() const { return context_; }
  Bundler* bundler() const { return bundler_; }  // Null unless it made this source.
  // The source that this one was bundled from, or else this one.
  Source& plain();
  const SourceSpec& spec() const { return spec_; }
  Listing& listing() { return listing_; }
  const Listing& listing() const { return listing_; }
  Contents& contents() { return listing_.contents(); }
  const Contents& contents() const { return listing_.contents(); }
  const std::optional<Item>& item() const { return item_; }
  bool is_packed() const { return listing_.contents().packing() != Packing::kPlain; }

  // Whether every file lies on storage as it is.
  bool is_plain() const { return !is_packed() && listing_.shard_reader() == nullptr; }
  // If this is all of a bundled item, its shards with the digests that they must have. Else null.
  const Contents* whole_shards() const;

  // Who can get to the root's entries, with its ancestors counted.
  Permissions gate() const { return gate_; }

  // A hash of all names and stamps, which is the key of the source's drafts.
  Digest state() const;

  bool is_hashed();
  // Hashes what is still unknown, and returns the identity of the content.
  Digest hash_all();
  // How the source departs from `manifest`, apart from Python's cache.
  Differences compare_to(const Contents& manifest) const;

  std::string load_path() const;

  // Whether the source is itself a version of `name` in `folder`. No transfer writes into those.
  bool is_version_in(const std::string& folder, const std::string& name) const;

  // Throws Failure::kDamaged if the source has no files, lacks some, or has a broken structure. A
  // forced source only gets a warning.
  void examine();

  // For a source that is used where it lies: throws unless each file can be opened and, in an item,
  // has the hashes of the manifest.
  void check_in_place();

  // Throws Failure::kUsage if `destination` lies in what is being copied, or the reverse.
  void check_apart_from(const std::string& destination) const;

  // Lists the source again after it has been read. Throws ChangedError if it has changed. Throws
  // Failure::kDamaged if files have gone that were not held open, since a source that is being
  // deleted is not worth another try.
  void check_unchanged();
  // Says that the files of this private source are being moved into a draft, so that
  // check_unchanged() no longer looks for them.
  void give_up_files() { plain().has_files_ = false; }

  // The manifest header for an item that is made from this source.
  ManifestHeader header_for(ItemKind kind, ItemForm form = {}) const;

 private:
  Contents list();
  const SourceSpec& walked_spec() const { return narrowed_ ? *narrowed_ : spec_; }
  void list_members();
  void report_damage() const;
  void note_what_force_lets_pass();
  void derive();
  std::optional<Lineage> lineage_for(ItemKind kind) const;
  bool drops_additions() const;
  void drop_additions();
  Differences compare_large_files();
  Differences compare_with_manifest();
  void check_against_manifest();
  void check_without_manifest();

  Context& context_;
  const SourceSpec& spec_;
  std::vector<std::string> trees_;      // The resolved folders that are taken whole.
  std::optional<SourceSpec> narrowed_;  // Set if the walk needs another filter.
  std::optional<SourceSpec> input_spec_;
  std::unique_ptr<Source> input_;  // What the files are derived from, if they are.
  Permissions gate_;
  Listing listing_;
  std::optional<Item> item_;
  FoundShards shards_;  // Only if that item is bundled.
  Bundler* bundler_ = nullptr;
  Examination examination_;
  bool is_only_listed_ = false;
  bool has_files_ = true;
};

}  // namespace stage
