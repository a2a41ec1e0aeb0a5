#pragma once

#include <deque>
#include <optional>
#include <string>

#include "core/items/contents.h"
#include "core/tiers/context.h"

namespace stage {

// Finds out from an item's manifest which stored files are packed, and gives their original names
// and sizes.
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
  // Like packed_at(), but takes the file's original path.
  const Entry* packed_as(const std::string& path);

  // If `entry` lists a packed file, gives it the original name and size.
  void reveal(Entry& entry);
  // Does so for every entry. None of them may be hashed yet.
  void reveal(Contents& contents);

 private:
  Context* context_ = nullptr;  // Null once the item has been looked for.
  std::string folder_;
  std::string prefix_;  // The folder's path in the item.
  std::optional<Contents> read_;
  const Contents* manifest_ = nullptr;
};

// Sorts entries that have their original names. Where someone has unpacked a file beside its packed
// form, the two names clash, and the packed file is listed as an ordinary file under its stored
// name.
Contents without_clashes(std::deque<Entry> revealed);

// For a file outside any item: reads its head to see whether it is packed, and if so returns
// `stored` with the original size, and without the packing's suffix.
Entry reveal_lone_file(const File& file, Entry stored);

}  // namespace stage
