#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/items/listing.h"
#include "core/tiers/context.h"
#include "io/base/error.h"

namespace stage {

// Whether the resolved `path` is on a lasting tier, and not in a cache, which anyone may clear.
bool is_lasting_place(Context& context, const std::string& path);

// Whether stamps alone show that `copy` is a lasting copy of `original`. This reads no payload, and
// is good enough for advice, but not for a deletion.
bool seems_lasting_copy(Context& context, const std::string& original, const std::string& copy);

// The sorted paths of the files that can be executed in `source`, and not in `copy`.
std::vector<std::string> lost_execute_bits(const Contents& source, const Contents& copy);
// Throws Failure::kDamaged if there is such a file. `location` is where the copy lies.
void check_execute_bits(const Contents& source, const Contents& copy, const std::string& location);

// An item, local or on a remote, that may be the copy of a source that is about to be deleted.
class ItemCopy {
 public:
  virtual ~ItemCopy() = default;

  virtual const std::string& location() const = 0;
  virtual const Contents& manifest() = 0;   // As Item::contents().
  virtual const Contents& unbundled() = 0;  // As Item::unbundled().
  virtual bool is_mine() = 0;
  // Gives the files of `source` the digests that the item's stamps vouch for.
  virtual void recall(Contents& source) = 0;
  // Makes the item's stamps vouch for no source any more.
  virtual void forget_source() = 0;
  // Throws unless the item's files are known, now, to be durable and as the manifest lists them,
  // with the execute bits of `source`.
  virtual void confirm(const Contents& source) = 0;
};

// A source that `promote --move` has copied, and is about to delete.
struct MovedSource {
  std::string path;                // What the user named.
  std::string root;                // The folder that the paths of its listing start from.
  bool is_whole_root = true;       // Otherwise it is only some members of the root.
  std::vector<std::string> paths;  // The resolved files and folders that are to be deleted.
  std::function<bool(const std::string&)> is_left_out;  // Paths that the copy need not have.
};

// A source's bytes differ from its copy's though its stamps do not, as after a write through a
// mapping. The copy no longer vouches for those stamps, so copying again takes the new bytes.
class StaleCopy : public ChangedError {
 public:
  using ChangedError::ChangedError;
};

// Evidence that something has another copy: a separate set of files in a lasting place, with all
// its content. Only a check of that copy can construct a proof. Names, sizes and provenance prove
// nothing, and a file that cannot be read counts as different. The context must outlive the proof.
class CopyProof {
 public:
  // Proves that the file or folder `copy` is a copy of `part` of the resolved `path`, or returns
  // nothing. Reads whatever no stamp vouches for.
  static std::optional<CopyProof> find(Context& context, const std::string& path,
                                       const std::string& part, const std::string& copy);

  // Proves that each of `copies` holds the source that `listing` lists, or else throws. Confirming
  // the proof hashes every byte that is deleted, and finds anything that the listing leaves out.
  static CopyProof of_source(Context& context, MovedSource source, Listing& listing,
                             std::vector<std::shared_ptr<ItemCopy>> copies);

  const std::string& copy() const { return copy_; }  // The first, if there are several.

  // Call this just before deleting the original, which now lies at `now_at`. Throws unless the
  // proof still holds, and makes the copy durable.
  void confirm(const std::vector<std::string>& now_at) const { confirm_(now_at); }

 private:
  using Confirm = std::function<void(const std::vector<std::string>&)>;
  CopyProof(std::string copy, Confirm confirm)
      : copy_(std::move(copy)), confirm_(std::move(confirm)) {}

  std::string copy_;
  Confirm confirm_;
};

}  // namespace stage
