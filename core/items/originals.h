#pragma once

#include <deque>
#include <optional>
#include <string>

#include "core/items/contents.h"
#include "core/tiers/context.h"

namespace stage {

// Tells which of the stored files in a folder are packed, and what they stand for.
class Originals {
 public:
  // For the resolved `folder`, which may be a packed item or lie in one. Reads nothing until asked.
  Originals(Context& context, std::string folder)
      : context_(&context), folder_(std::move(folder)) {}
  // For the root of the item that has `manifest`, which must outlive this.
  explicit Originals(const Contents& manifest) : manifest_(&manifest) {}

  bool is_in_packed_item();

  // The manifest's entry for the packed file at `stored_path`, or null.
  const Entry* packed_at(const std::string& stored_path);
  // The same by its original path.
  const Entry* packed_as(const std::string& path);

  // Makes the listing of a stored file that of its original, if it is packed.
  void reveal(Entry& entry);
  // The same for all, of which none is hashed yet.
  void reveal(Contents& contents);

 private:
  Context* context_ = nullptr;  // Until the item has been looked for.
  std::string folder_;
  std::string prefix_;  // The folder's path in the item.
  std::optional<Contents> read_;
  const Contents* manifest_ = nullptr;
};

// Where someone has unpacked a file beside its packed form, the latter is only a stray file.
Contents without_clashes(std::deque<Entry> revealed);

// The entry for the file `stored`, whose listing says nothing of packing, by the file's own head.
// It keeps its name, less the suffix if it has that.
Entry reveal_lone_file(const File& file, Entry stored);

}  // namespace stage
