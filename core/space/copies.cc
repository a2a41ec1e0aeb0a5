#include "core/space/copies.h"

#include <algorithm>
#include <tuple>
#include "core/locations/unrecorded.h"
#include "core/records/record_file.h"
#include "core/tiers/state.h"
#include "io/base/path.h"
#include "io/fs/links.h"
#include "io/fs/tree.h"

namespace stage {
namespace {

Problem warn_unless_denied(Context& context) {
  return [&context](const Error& error) {
    if (error.failure() != Failure::kDenied) context.reporter.warn(error.what());
  };
}

}  // namespace

std::optional<Item> find_own_item(Context& context, const ItemRecord& record) {
  if (record.owner != context.caller.user.id) return std::nullopt;
  std::optional<Item> item = Item::find_usable(context, record.path);
  if (!item || !item->is_mine() || item->header().id != record.id) return std::nullopt;
  if (resolve_path(context.disk, record.path).path != record.path) return std::nullopt;
  return item;
}

std::optional<Item> find_evictable_item(Context& context, const ItemRecord& record) {
  if (record.owner == context.caller.user.id) return find_own_item(context, record);
  const Tier* tier = context.tier_of(record.path);
  if (tier == nullptr || !tier->evicts_for_all() || record.kind != ItemKind::kPull ||
      parent_of(record.path) != join(context.root_of(*tier), kPulledFolder))
    return std::nullopt;
  std::optional<Item> item = Item::find_usable(context, record.path);
  if (!item || !item->is_open_to_eviction() || item->status().owner != record.owner ||
      item->header().id != record.id || resolve_path(context.disk, record.path).path != record.path)
    return std::nullopt;
  return item;
}

bool can_delete_all(Context& context, const std::string& path) {
  const auto can_empty = [&](const FileStatus& folder) {
    return context.is_mine(folder) || context.caller.user.id == 0 ||
           (context.caller.user.may_use_group(folder.group) &&
            group_can_empty({folder.mode, folder.group}, folder.group));
  };
  const Folder top = context.disk.open_folder(path);
  bool can = can_empty(top.status());
  walk(top, context.depth(), [&](const WalkEntry& entry) {
    can = can && (entry.status.type != FileType::kFolder || can_empty(entry.status));
    return can;
  });
  return can;
}

const std::vector<ItemRecord>& CopyIndex::records() {
  if (!records_) records_ = recorded_items(context_);
  return *records_;
}

void CopyIndex::read_items() {
  if (by_source_) return;
  std::vector<ItemRecord> all = records();
  for (std::string& path : unrecorded_items(context_, all))
    all.push_back({.path = std::move(path)});
  std::vector<std::optional<Item>> items(all.size());
  const auto read = [&](std::size_t i) {
    const ItemRecord& record = all[i];
    if (i < records().size() && record.owner != context_.caller.user.id) return;
    if (resolve_path(context_.disk, record.path).path == record.path)
      items[i] = Item::find_usable(context_, record.path);
  };
  for_each_index(context_.scheduler, all.size(), context_.depth(), [&](std::size_t i) {
    go_on_after([&] { read(i); }, warn_unless_denied(context_));
  });
  by_source_.emplace();
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (!items[i]) continue;
    const ManifestHeader& header = items[i]->header();
    Made made{all[i], *items[i], header.id == all[i].id};
    if (!made.is_recorded) {
      const ItemKind kind = items[i]->is_immutable() ? ItemKind::kPromote : ItemKind::kCopy;
      made.record = {all[i].path, header.id, kind, {header.stored_bytes, header.stored_files}};
      unrecorded_.push_back(made.record);
    }
    if (!items[i]->is_mine()) continue;
    if (made.is_recorded) own_.insert(all[i].path);
    by_source_->emplace(header.provenance.source, std::move(made));
  }
}

bool CopyIndex::is_own(const ItemRecord& record) {
  read_items();
  return own_.contains(record.path);
}

std::vector<CopyIndex::Made> CopyIndex::made_from(const std::string& source) {
  read_items();
  std::vector<Made> made;
  for (auto at = by_source_->lower_bound(source);
       at != by_source_->end() && at->first.starts_with(source); ++at) {
    if (is_within(at->first, source)) made.push_back(at->second);
  }
  return made;
}

std::vector<CopyIndex::Made> CopyIndex::own_where(const std::function<bool(const Item&)>& wants) {
  read_items();
  std::vector<Made> made;
  for (const auto& [source, one] : *by_source_) {
    if (wants(one.item)) made.push_back(one);
  }
  return made;
}

std::vector<CopyIndex::Made> CopyIndex::rescues_of(const std::string& source) {
  if (by_source_) return made_from(source);
  const auto is_wanted = [key = path_key(source)](const ItemLabel& label) {
    return label.is_rescue && may_overlap(label.source_key, key);
  };
  const std::vector<ItemRecord> records =
      recorded_items(context_, [&](const Records& all) { return all.items_where(is_wanted); });
  std::vector<Made> made;
  for_each_index(context_.scheduler, records.size(), context_.depth(), [&](std::size_t i) {
    const auto read = [&] {
      std::optional<Item> item = find_own_item(context_, records[i]);
      if (item && is_within(item->header().provenance.source, source))
        made.push_back({records[i], std::move(*item)});
    };
    if (records[i].kind == ItemKind::kRescue) go_on_after(read, warn_unless_denied(context_));
  });
  std::ranges::sort(made, {}, [](const Made& one) {
    return std::tie(one.item.header().provenance.source, one.record.path);
  });
  return made;
}

bool CopyIndex::is_leaving(const std::string& path) const {
  for (std::string above = path; above != "/"; above = parent_of(above)) {
    if (leaving_.contains(above)) return true;
  }
  const auto below = leaving_.lower_bound(path + "/");
  return below != leaving_.end() && is_within(*below, path);
}

std::vector<CopyIndex::Candidate> CopyIndex::candidates_for(const std::string& path,
                                                            const std::string& origin) {
  read_items();
  std::vector<Candidate> candidates;
  if (const std::optional<Item> item = Item::find_usable(context_, path)) {
    const ManifestHeader& header = item->header();
    const Provenance& from = header.provenance;
    if (from.source.starts_with('/') && from.alias.empty()) {
      const bool is_lone_file = header.files == 1 && header.load_path == name_of(from.source);
      // The source was a single file. It stands for the item only if the item's folder holds
      // nothing but that file and `.stage/`.
      const bool is_alone = is_lone_file && context_.disk.open_folder(path).names().size() == 2;
      candidates.push_back(
          {is_alone ? header.load_path : "", from.root.empty() ? from.source : from.root});
    }
    for (const auto* known : {&records(), &std::as_const(unrecorded_)}) {
      for (const ItemRecord& record : *known) {
        if (record.id == header.id && record.path != path) candidates.push_back({"", record.path});
      }
    }
  }
  for (const Made& made : made_from(origin)) {
    if (made.item.header().provenance.source != origin) continue;
    candidates.push_back({"", made.item.path()});
    candidates.push_back({"", join(made.item.path(), name_of(origin))});
  }
  return candidates;
}

std::optional<CopyProof> CopyIndex::lasting_copy_of(const std::string& path,
                                                    const std::string& origin,
                                                    const Counts& counts) {
  const std::optional<FileStatus> status = context_.disk.status_of(path);
  const auto serves_its_owner = [&](const std::string& copy) {
    bool serves = !status || context_.is_mine(*status);
    context_.best_effort([&] {
      if (serves) return;
      const ResolvedPath resolved = resolve_path(context_.disk, copy);
      serves = resolved.status && (resolved.status->owner == status->owner ||
                                   is_open_to_its_group(context_, resolved.path));
    });
    return serves;
  };
  for (const auto& [part, copy] : candidates_for(path, origin)) {
    if (is_leaving(copy) || !serves_its_owner(copy) || (counts && !counts(copy))) continue;
    if (auto proof = CopyProof::find(context_, path, part, copy)) return proof;
  }
  return std::nullopt;
}

}  // namespace stage
