#include "core/locations/unrecorded.h"

#include <deque>
#include <map>
#include <set>

#include "core/locations/lookup.h"
#include "core/tiers/trust.h"
#include "io/base/path.h"
#include "io/fs/links.h"

namespace stage {
namespace {

// A folder with more unrecorded names than this holds data, not items.
constexpr std::size_t kMaxNamesInFolder = 2000;
constexpr std::size_t kMaxNamesInTier = 20000;
constexpr std::size_t kNamesAtOnce = 16;

// A breadth-first search of one tier for folders that have a manifest.
class ManifestSearch {
 public:
  ManifestSearch(Context& context, const Tier& tier, const std::vector<ItemRecord>& records,
                 std::set<std::string>& found)
      : context_(context), tier_(tier), found_(found) {
    std::set<std::string> folders;
    std::set<std::string> folders_of_items;  // Leaves out `stage copy`'s, which come and go.
    for (const ItemRecord& record : records) {
      if (context.tier_of(record.path) != &tier) continue;
      recorded_.insert(record.path);
      folders.insert(parent_of(record.path));
      if (record.kind != ItemKind::kCopy) folders_of_items.insert(parent_of(record.path));
    }
    for (const char* name : {kPromotedFolder, kPulledFolder, kModelsFolder}) {
      context_.best_effort(
          [&] { queue_.emplace_back(resolve_trusted(context, join(tier.path, name)).path, 2); });
    }
    for (const std::string& folder : folders) queue_.emplace_back(folder, 1);
    look_around_vanished(folders_of_items);
  }

  void run() {
    for (; !queue_.empty() && names_seen_ < kMaxNamesInTier; queue_.pop_front()) {
      const auto [folder, depth] = queue_.front();
      if (depth <= depths_[folder] || context_.tier_of(folder) != &tier_) continue;
      depths_[folder] = depth;
      context_.best_effort([&, path = folder, below = depth - 1] { look_in(path, below); });
    }
  }

 private:
  struct TooManyNames {};

  // If a folder of items has vanished, it may have been renamed. The items then lie as deep below
  // its nearest surviving ancestor as they did before.
  void look_around_vanished(const std::set<std::string>& folders) {
    for (const std::string& folder : folders) {
      context_.best_effort([&] {
        const std::string left = nearest_folder(context_.disk, folder);
        if (left != folder)
          queue_.emplace_back(left, split_path(relative_to(folder, left)).size() + 1);
      });
    }
  }

  void look_in(const std::string& path, std::size_t depth_below) {
    const std::optional<Folder> folder = context_.disk.find_folder(path);
    if (!folder || resolve_path(context_.disk, path).path != path) return;
    std::vector<std::string> names;
    try {
      folder->for_each_name([&](const std::string& name) {
        if (is_own_name(name) || recorded_.contains(join(path, name))) return;
        ++names_seen_;
        if (names.size() == kMaxNamesInFolder) throw TooManyNames();
        names.push_back(name);
      });
    } catch (const TooManyNames&) {
      return context_.reporter.detail(path + " holds too much to be searched for items");
    }
    for_each_index(context_.scheduler, names.size(), kNamesAtOnce, [&](std::size_t i) {
      context_.best_effort([&] {
        if (folder->status_of(names[i]).value_or(FileStatus{}).type != FileType::kFolder) return;
        if (folder->status_of(join(join(names[i], kStateFolder), kManifestFile))) {
          found_.insert(join(path, names[i]));
        } else {
          queue_.emplace_back(join(path, names[i]), depth_below);
        }
      });
    });
  }

  Context& context_;
  const Tier& tier_;
  std::set<std::string>& found_;
  std::set<std::string> recorded_;
  // The folders still to search, each with the number of levels to search below it.
  std::deque<std::pair<std::string, std::size_t>> queue_;
  std::map<std::string, std::size_t> depths_;  // How deep each folder has been searched.
  std::size_t names_seen_ = 0;
};

}  // namespace

std::vector<std::string> unrecorded_items(Context& context,
                                          const std::vector<ItemRecord>& records) {
  std::set<std::string> found;
  for (const Tier& tier : context.settings.tiers)
    ManifestSearch(context, tier, records, found).run();
  return {found.begin(), found.end()};
}

}  // namespace stage
