#include "core/items/originals.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/items/item.h"
#include "io/base/path.h"
#include "io/codec/packed_index.h"

namespace stage {
namespace {

void show_original(Entry& entry, Form form, std::uint64_t original_size) {
  if (form.has_suffix) entry.path.resize(entry.path.size() - suffix_of(form.packing).size());
  entry.form = form;
  entry.original_size = original_size;
  entry.hole_bytes = 0;
}

}  // namespace

bool Originals::is_in_packed_item() {
  if (context_ == nullptr) return manifest_ != nullptr;
  std::optional<Item> item = Item::holding(*context_, folder_);
  const bool is_packed = item && item->is_packed() && item->has_readable_contents();
  // Another task may have finished the same lookup while this one waited for storage.
  if (std::exchange(context_, nullptr) != nullptr && is_packed) {
    prefix_ = relative_to(folder_, item->path());
    manifest_ = &read_.emplace(item->contents());
  }
  return manifest_ != nullptr;
}

const Entry* Originals::packed_as(const std::string& path) {
  const Entry* listed = is_in_packed_item() ? manifest_->find(join(prefix_, path)) : nullptr;
  return listed != nullptr && listed->form.is_packed() ? listed : nullptr;
}

const Entry* Originals::packed_at(const std::string& stored_path) {
  if (const Entry* lone = manifest_ != nullptr ? packed_as(stored_path) : nullptr;
      lone != nullptr && !lone->form.has_suffix)
    return lone;
  const Packing packing = packing_by_suffix(stored_path);
  const std::string_view suffix = suffix_of(packing);
  if (suffix.empty() || name_of(stored_path) == suffix) return nullptr;
  const Entry* listed = packed_as(stored_path.substr(0, stored_path.size() - suffix.size()));
  return listed != nullptr && listed->form.packing == packing ? listed : nullptr;
}

void Originals::reveal(Entry& entry) {
  const Entry* listed =
      entry.is_file() && !entry.form.is_packed() ? packed_at(entry.path) : nullptr;
  if (listed == nullptr) return;
  show_original(entry, listed->form, listed->size());
  entry.hole_bytes = listed->hole_bytes;
}

void Originals::reveal(Contents& contents) {
  const auto is_packed = [this](const Entry& entry) { return packed_at(entry.path) != nullptr; };
  if (contents.packing() != Packing::kPlain || std::ranges::none_of(contents.entries(), is_packed))
    return;
  std::deque<Entry> entries = contents.entries();
  for (Entry& entry : entries) reveal(entry);
  contents = without_clashes(std::move(entries));
}

Contents without_clashes(std::deque<Entry> revealed) {
  const auto is_packed = [](const Entry& entry) { return entry.form.is_packed(); };
  if (std::ranges::none_of(revealed, is_packed)) return Contents(std::move(revealed));
  std::set<std::string> taken;
  for (const Entry& entry : revealed) {
    if (!is_packed(entry)) taken.insert(entry.path);
  }
  // Go in order, since the stored name of one file may be the original name of the next.
  std::ranges::sort(revealed, {}, &Entry::path);
  for (Entry& entry : revealed) {
    if (!is_packed(entry) || !taken.contains(entry.path)) continue;
    entry.path = *taken.insert(entry.stored_path()).first;
    entry.form = {};
    entry.hole_bytes = 0;
  }
  return Contents(std::move(revealed));
}

Entry reveal_lone_file(const File& file, Entry stored) {
  // Other programs make .zst files too, so only the suffix .stz promises one of our packed files.
  const bool is_named_as_packed = packing_by_suffix(stored.path) == Packing::kTensor;
  if (const auto head = PackedIndex::read_head(file, is_named_as_packed)) {
    const bool has_suffix = packing_by_suffix(stored.path) == head->packing &&
                            name_of(stored.path).find_first_not_of('.') <
                                name_of(stored.path).size() - suffix_of(head->packing).size();
    show_original(stored, {head->packing, has_suffix}, head->original_size);
  }
  return stored;
}

}  // namespace stage
