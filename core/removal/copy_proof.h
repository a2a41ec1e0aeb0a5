#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "io/base/error.h"

namespace stage {

class Context;
class Source;

// Whether the resolved `path` is on a lasting tier, and not in a cache, which anyone may clear.
bool is_lasting_place(Context& context, const std::string& path);

// A copy on a remote that has been read back.
struct FarCopy {
  std::string location;
  std::function<bool(Source&)> holds;
  std::function<bool()> is_as_read;
};

// A source's bytes differ from its copy's though its stamps do not, as after a write through a
// mapping. The copy no longer vouches for those stamps, so copying again takes the new bytes.
class StaleCopy : public ChangedError {
 public:
  using ChangedError::ChangedError;
};

// Evidence that something has another copy: a separate set of files in a lasting place, with all
// its content. Only a check of that copy makes one. Names, sizes and provenance prove nothing, and
// whatever cannot be read counts against it. The context must outlive it.
class CopyProof {
 public:
  // That the file or folder `copy` is one of `part` of the resolved `path`. Reads what no stamp
  // vouches for.
  static std::optional<CopyProof> find(Context& context, const std::string& path,
                                       const std::string& part, const std::string& copy);

  // That each of `items` and `far_copies` holds `source`, which lies at the resolved `paths`, or
  // else throws. The caller's own items get the execute bits that they lack. Confirming it hashes
  // every byte at those paths, and finds anything there that the source leaves out.
  static CopyProof of_source(Context& context, Source& source,
                             const std::vector<std::string>& paths,
                             const std::vector<std::string>& items,
                             const std::vector<FarCopy>& far_copies);

  const std::string& copy() const { return copy_; }  // The first, if there are several.

  // For the moment before the original, which lies at `now_at`, is deleted: throws unless the proof
  // still holds, and makes the copy durable.
  void confirm(const std::vector<std::string>& now_at) const { confirm_(now_at); }

 private:
  using Confirm = std::function<void(const std::vector<std::string>&)>;
  CopyProof(std::string copy, Confirm confirm)
      : copy_(std::move(copy)), confirm_(std::move(confirm)) {}

  std::string copy_;
  Confirm confirm_;
};

}  // namespace stage
