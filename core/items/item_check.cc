#include "core/items/item_check.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace stage {
namespace {

// Stands for the pieces of a file that could not be read, so that it differs from any manifest.
constexpr Digest kUnreadable{0, 1};
constexpr std::size_t kEntriesInAPart = 8192;

}  // namespace

void ItemCheck::add(Listing& part) {
  Contents& found = part.contents();
  if (reading_ != Reading::kEverything) stamps_.recall(manifest_, found);
  const auto compare_now = [&] {
    Differences now = compare_found(manifest_, found);
    now.ignore_python_cache();
    return now;
  };
  Differences differences = compare_now();
  if (reading_ == Reading::kNone) {
    set_aside_known_changes(found, differences);
  } else if (!differences.unread.empty()) {
    has_read_files_ = true;
    part.hash(differences.unread, {.from_storage = true});
    differences = compare_now();
    // A packed file that does not open is known to differ, though not how.
    for (const std::string& path : differences.unread) {
      const Entry& file = *found.find(path);
      if (file.form.is_packed())
        std::ranges::replace(found.pieces_of(file), kUnhashed, kUnreadable);
    }
    differences.count_unread_as_changed();
  }
  for (const auto kind : {&Differences::extra, &Differences::changed, &Differences::unread})
    std::ranges::move(differences.*kind, std::back_inserter(differences_.*kind));
  for (const Entry& entry : found.entries()) {
    const Entry* listed = manifest_.find(entry.path);
    if (listed != nullptr) seen_[manifest_.index_of(*listed)] = true;
    if (listed != nullptr && owner_ && entry.owner != *owner_)
      differences_.changed.push_back(entry.path);
    if (entry.type == FileType::kFolder) folders_.push_back(entry);
  }
  if (reading_ != Reading::kNone)
    std::ranges::copy(stored_sightings(manifest_, found), std::back_inserter(sightings_));
}

// Without reading it, a file is known to have changed if an earlier check found so, or if its
// packed form has another size.
void ItemCheck::set_aside_known_changes(const Contents& found, Differences& differences) const {
  std::erase_if(differences.unread, [&](const std::string& path) {
    const Entry& file = *found.find(path);
    const Entry& listed = *manifest_.find(path);
    const bool is_resized = file.form == listed.form && file.stamp.size != listed.stamp.size;
    if (!is_resized &&
        !std::ranges::binary_search(stamps_.stored, sighting_of(path, file.stamp, {})))
      return false;
    differences.changed.push_back(path);
    return true;
  });
}

void ItemCheck::add_all(Context& context, const Folder& root) {
  std::deque<Entry> entries;
  const auto check_entries = [&] {
    Listing part(context, root.borrow(), Links::kKeep, Contents(std::exchange(entries, {})));
    add(part);
  };
  Semaphore turn(context.scheduler, 1);  // The walk waits while a part is being checked.
  for_each_stored(context, root, [&](Entry entry) {
    const Semaphore::Permit permit(turn);
    entries.push_back(std::move(entry));
    if (entries.size() == kEntriesInAPart) check_entries();
  });
  check_entries();
}

Differences ItemCheck::take_differences() {
  for (std::size_t i = 0; i < seen_.size(); ++i) {
    if (!seen_[i]) differences_.missing.push_back(manifest_.entries()[i].path);
  }
  for (auto* paths : {&differences_.extra, &differences_.changed, &differences_.unread})
    std::ranges::sort(*paths);
  std::vector<std::string>& changed = differences_.changed;
  changed.erase(std::unique(changed.begin(), changed.end()), changed.end());
  differences_.set_aside_additions(manifest_);
  return std::move(differences_);
}

std::vector<Sighting> ItemCheck::take_sightings() {
  std::ranges::sort(sightings_);
  return std::move(sightings_);
}

std::vector<Sighting> stored_sightings(const Contents& manifest, const Contents& found) {
  std::vector<Sighting> sightings = sightings_of(found);
  for (const std::string& path : compare_found(manifest, found).changed)
    sightings.push_back(sighting_of(path, found.find(path)->stamp, {}));
  return sightings;
}

}  // namespace stage
