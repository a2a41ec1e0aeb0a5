#include "core/transfer/store.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <tuple>

#include <utility>
#include "core/items/originals.h"
#include "core/transfer/bundler.h"
#include "io/base/path.h"

namespace stage {
namespace {

// The packed files of `newer`, and the packed files of `older` that `newer` does not replace.
Contents packed_files(const Contents& older, const Contents& newer) {
  std::deque<Entry> entries;
  for (const Contents* from : {&older, &newer}) {
    std::ranges::copy_if(from->entries(), std::back_inserter(entries), [&](const Entry& entry) {
      return entry.form.is_packed() && (from == &newer || newer.find(entry.path) == nullptr);
    });
  }
  return Contents(std::move(entries));
}

}  // namespace

// At the top of a remote, a location may have no slash: "bucket:name".
std::string Store::name_at(const std::string& item) const {
  return item.find('/') != std::string::npos ? name_of(item) : item.substr(location().size());
}

bool is_made_from(StoredFolder& item, const std::string& source, const std::string& selection) {
  const Provenance& from = item.header().provenance;
  return !source.empty() && (from.source == source || from.alias == source) &&
         from.selection == selection;
}

bool lists_source(StoredFolder& item, Source& source, Reading reading) {
  if (item.is_known_copy_of(source)) return true;
  if (!item.is_readable() || !source.compare_to(item.unbundled()).agree()) return false;
  item.recall(source.contents());
  const Differences differences = source.compare_to(item.unbundled());
  if (!differences.agree() || differences.identical()) return differences.identical();
  if (reading == Reading::kNone) return false;

  source.listing().hash(differences.unread, {.while_equal_to = &item.unbundled()});
  if (!source.compare_to(item.unbundled()).identical()) return false;
  source.check_unchanged();
  return true;
}

Plan plan_to_mend(StoredFolder& item, Source& source, DraftSpec draft) {
  draft.mends = item.location();
  Plan plan{Action::kPatch, item.location(), "", std::move(draft)};
  if (item.header().form.is_bundled) {
    const std::shared_ptr<const Contents> tree(item.shared_from_this(), &item.unbundled());
    plan.bundler = std::make_shared<Bundler>(source.context(), source, tree, item.header().bundle);
  }
  return plan;
}

void sort_newest_first(StoredFolders& items) {
  std::ranges::sort(items, [](const auto& a, const auto& b) {
    return std::tie(b->header().provenance.time, a->location()) <
           std::tie(a->header().provenance.time, b->location());
  });
}

Contents updated_manifest(const Contents& source, const Contents& old, const Contents& written,
                          Contents stored) {
  const Contents forms = packed_files(old, written);
  Originals(forms).reveal(stored);
  Contents merged;
  for (const Entry& entry : stored.entries()) {
    const Contents& from = source.find(entry.path) != nullptr ? source : old;
    const Entry* listed = from.find(entry.path);
    const Entry* parent = merged.find(parent_of(entry.path));
    const bool has_parent =
        parent != nullptr ? parent->type == FileType::kFolder : parent_of(entry.path).empty();
    if (listed == nullptr || !has_parent) continue;
    Entry line = *listed;
    line.form = entry.form;
    line.original_size = listed->size();
    line.stamp.size = entry.form.is_packed() ? entry.stamp.size : listed->size();
    merged.append(std::move(line), from.pieces_of(*listed));
  }
  return merged;
}

}  // namespace stage
