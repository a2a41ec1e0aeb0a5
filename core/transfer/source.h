#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/items/item.h"
#include "core/items/listing.h"
#include "core/locations/location.h"
#include "io/base/error.h"
#include "policies/filter.h"

namespace stage {

class Source;

// What a look at a source's structure found.
struct Examination {
  std::optional<CheckpointFacts> checkpoint;
  std::string damage;
};

// What to take from where.
struct SourceSpec {
  std::string path;  // What the user named, resolved: the root, or one of `names`.
  std::string root;  // A resolved folder.
  // Paths from `root`, each taken whole. The folders on the way to them hold nothing else in the
  // copy. If there are none, all that `root` holds.
  std::vector<std::string> names;
  std::vector<std::string> lacking;  // Paths that belong with `names`, and are not there.
  std::string load_path;             // What a loader takes, from the root.
  std::string alias;                 // As in Provenance.
  std::string origin;  // For Provenance, if `path` is only where it lies for the moment.
  std::map<std::string, std::string> added_files;  // Small ones that are not on storage, by name.
  Filter filter;
  // Optional. Chooses among the files, and says how for the manifest.
  std::function<bool(const Entry&)> takes_file;
  std::string how_chosen;
  bool keeps_links_out = false;       // As links, in place of what they lead to.
  bool keeps_dangling_links = false;  // Where they point into the tree.
  bool keeps_packed_files = false;    // As files like any other, in place of their originals.
  // The other dangling links, with their text as it is.
  bool keeps_dangling_links_out = false;
  // See is_download_leftover(). Only for a source that is examined, since they are the evidence.
  // Python's cache is left out with them.
  bool drops_download_leftovers = false;
  bool drops_additions = false;   // Of an item that never changes: what its manifest does not list.
  bool holds_files_open = false;  // So that the copy finishes though they are deleted.
  bool force = false;             // Take it as it is, even if it is known to be damaged.
  // Optional. Called before a copy is made or the source is used in place.
  std::function<Examination(Source&)> examine;

  // As in Provenance.
  std::string selection() const;

  bool is_dropped_leftover(const std::string& entry) const;
  bool is_lone_file() const;

  // A folder, or a lone file. Throws for what is neither.
  static SourceSpec of(const Place& place);
};

// The source seems to have lost files to its tier's purge.
class PurgedError : public Error {
 public:
  PurgedError(const std::string& path, const std::vector<std::string>& lost,
              std::string whole_copy = {});

  // An item of the caller's that was made from it before. Empty if none is known.
  const std::string& whole_copy() const { return whole_copy_; }

 private:
  std::string whole_copy_;
};

// One state of a source, as a self-contained tree: links that stay inside it are links, and one
// that leads out is what it leads to. The files of a packed item, and a lone packed file, are their
// originals.
class Source {
 public:
  // Lists it. If it is an item, throws Failure::kDamaged unless it is as its manifest says.
  Source(Context& context, const SourceSpec& spec);

  const SourceSpec& spec() const { return spec_; }
  Listing& listing() { return listing_; }
  Contents& contents() { return listing_.contents(); }
  const std::optional<Item>& item() const { return item_; }
  bool is_packed() const { return listing_.contents().packing() != Packing::kPlain; }

  // Who can get to the root's entries, with its ancestors counted.
  Permissions gate() const { return gate_; }

  // Differs once any name or stamp does.
  Digest state() const;

  std::string load_path() const;

  // Whether it is itself a version of `name` in `folder`, which is never written to.
  bool is_version_in(const std::string& folder, const std::string& name) const;

  // Throws Failure::kDamaged if it has no files, lacks some, or has a broken structure, unless
  // forced.
  void examine();

  // For a source that is used where it lies: throws unless each file can be opened and, in an item,
  // has the hashes of the manifest.
  void check_in_place();

  // Throws Failure::kUsage if `destination` lies in what is being copied, or the reverse.
  void check_apart_from(const std::string& destination) const;

  // After reading: lists it again. Throws ChangedError if it has changed, and Failure::kDamaged if
  // files have gone, since what is being deleted is not worth another try. What was held open
  // may have gone.
  void check_unchanged();

  // What an item made from it says about itself.
  ManifestHeader header_for(ItemKind kind, Packing packing = Packing::kPlain) const;

 private:
  Contents list();
  bool drops_additions() const;
  void drop_additions();
  Differences compare_with_manifest();
  void check_against_manifest();
  void check_without_manifest();

  Context& context_;
  const SourceSpec& spec_;
  std::vector<std::string> trees_;      // The resolved folders that it takes whole.
  std::optional<SourceSpec> narrowed_;  // What is walked, if additions could not be.
  Permissions gate_;
  Listing listing_;
  std::optional<Item> item_;
  Examination examination_;
};

}  // namespace stage
