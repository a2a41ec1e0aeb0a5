#include "core/space/tier_walk.h"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "core/holds/ledger.h"
#include "core/removal/trash.h"
#include "io/base/path.h"
#include "io/fs/tree.h"
#include "policies/name_keys.h"
#include "policies/name_words.h"

namespace stage {
namespace {

constexpr std::array kKindsOfItems{"pulled", "promoted", "copied",
                                   "automatic copies"};  // By ItemKind.
constexpr std::size_t kLevelsOfAFolderRow = 2;
constexpr std::uint64_t kSmallestCheckedForLinks = 1 << 20;
constexpr std::chrono::seconds kLongestPublishing{60};

bool is_named_like_a_save(const std::string& name, FileType type) {
  if (type != FileType::kFolder && !may_hold_tensors(name)) return false;
  const ParsedName parsed = parse_name(name);
  return parsed.may_have_key() && keys_of({&parsed, 1}, {}).label != Label::kNone;
}

// One walk of a tier. It adds up the files of each folder, and then gives each folder to a row.
class TierWalk {
 public:
  TierWalk(Context& context, const Tier& tier)
      : context_(context), root_(context.root_of(tier)), usage_{.tier = &tier} {
    for (ItemRecord& record : Records(context, root_).items()) {
      std::string path = relative_to(record.path, root_);
      records_.emplace(std::move(path), std::move(record));
    }
    for (const Tier& other : context.settings.tiers) {
      const std::string& inner = context.root_of(other);
      if (inner != root_ && is_within(inner, root_)) inner_tiers_.insert(relative_to(inner, root_));
    }
  }

  TierUsage run() {
    walk(
        context_.disk.open_folder(root_), context_.depth(),
        [this](const WalkEntry& entry) { return visit(entry); },
        [this](const std::string& folder, const Error& error) { count_unread(folder, error); });
    for (const auto& [folder, owners] : folders_) {
      const auto [kind, row] = place_of(folder);
      for (const auto& [owner, size] : owners) add(owner, kind, row, size);
    }
    go_on_after([&] { add_trash_and_drafts(); }, context_.warn_of_errors());
    for (const auto& [owner, size] : members_) usage_.by_member[user_name(owner)] += size;
    std::ranges::sort(usage_.unread);
    std::ranges::sort(usage_.items, {}, &ItemRecord::path);
    return std::move(usage_);
  }

 private:
  bool visit(const WalkEntry& entry) {
    const FileStatus& status = entry.status;
    if (is_own_name(entry.name) || inner_tiers_.contains(entry.path)) return false;
    if (const auto record = records_.find(entry.path); record != records_.end() &&
                                                       status.type == FileType::kFolder &&
                                                       status.owner == record->second.owner)
      return visit_item(entry.path, status, record->second);
    if (is_named_like_a_save(entry.name, status.type)) runs_.insert(parent_of(entry.path));
    if (status.type != FileType::kFile) return true;
    // Hard links take their room once. Only large files are remembered, to bound the memory.
    const bool is_seen = status.stamp.size >= kSmallestCheckedForLinks &&
                         !large_inodes_.insert(status.stamp.inode).second;
    if (!is_seen) folders_[parent_of(entry.path)][status.owner] += {status.stamp.size, 1};
    return true;
  }

  bool visit_item(const std::string& path, const FileStatus& status, const ItemRecord& record) {
    const bool is_untouched =
        record.kind != ItemKind::kCopy && !usage_.tier->purge_after &&
        time_from_ns(status.stamp.mtime_ns) <= record.time &&
        time_from_ns(status.stamp.ctime_ns) <= record.time + kLongestPublishing;
    if (is_untouched) folders_[path][record.owner] += record.size;
    present_.emplace(path, &record);
    usage_.items.push_back(record);
    return !is_untouched;
  }

  void count_unread(const std::string& folder, const Error& error) {
    if (error.failure() != Failure::kDenied) context_.reporter.warn(error.what());
    if (const auto item = present_.find(folder); item != present_.end()) {
      folders_[folder] = {{item->second->owner, item->second->size}};
    } else {
      usage_.unread.push_back(join(root_, folder));
    }
  }

  // Returns the kind of the files in `folder`, and the folder of their row.
  std::pair<const char*, std::string> place_of(const std::string& folder) const {
    std::string run;
    for (std::string above = folder; !above.empty(); above = parent_of(above)) {
      if (const auto item = present_.find(above); item != present_.end()) {
        const ItemKind kind = item->second->kind;
        const bool is_in_run = (kind == ItemKind::kPromote || kind == ItemKind::kRescue) &&
                               !parent_of(parent_of(above)).empty();
        return {kKindsOfItems.at(static_cast<std::size_t>(kind)),
                is_in_run ? parent_of(above) : above};
      }
      if (run.empty() && runs_.contains(above)) run = above;
    }
    if (!run.empty()) return {"runs", run};
    std::string top = folder;
    while (split_path(top).size() > kLevelsOfAFolderRow) top = parent_of(top);
    return {"other", top};
  }

  void add(std::uint32_t owner, const char* kind, const std::string& row, Amount size) {
    usage_.total += size;
    members_[owner] += size;
    usage_.by_kind[kind] += size;
    usage_.by_run[join(root_, row)] += size;
  }

  void add_trash_and_drafts() {
    const std::uint32_t me = context_.caller.user.id;
    const Trash trash(context_, root_);
    for (const Trashed& entry : trash.entries())
      add(me, "trash", kStateFolder, trash.size_of(entry));
    for (const Trashed& entry : trash.entries_of_others())
      add(context_.disk.status_of(entry.path).value_or(FileStatus()).owner, "trash", kStateFolder,
          trash.size_of(entry));
    for (const LedgerEntry& entry : UsageTable(context_, root_).entries()) {
      if (!entry.draft.empty() || entry.owner != me)
        add(entry.owner, entry.draft.empty() ? "trash" : "drafts", kStateFolder,
            {entry.bytes_written, entry.size.files});
    }
  }

  Context& context_;
  const std::string root_;
  TierUsage usage_;
  // The paths below are relative to the root.
  std::unordered_map<std::string, ItemRecord> records_;
  std::unordered_map<std::string, const ItemRecord*> present_;
  std::set<std::string> inner_tiers_;
  std::unordered_set<std::string> runs_;
  std::unordered_map<std::string, std::map<std::uint32_t, Amount>>
      folders_;  // Their files, by owner.
  std::unordered_set<std::uint64_t> large_inodes_;
  std::map<std::uint32_t, Amount> members_;
};

}  // namespace

TierUsage measure_tier(Context& context, const Tier& tier) { return TierWalk(context, tier).run(); }

}  // namespace stage
