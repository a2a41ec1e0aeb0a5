#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/items/item.h"
#include "core/items/item_records.h"
#include "core/transfer/store.h"

namespace stage {

// The items published under `name` in the resolved `folder`, the newest first.
std::vector<Item> find_versions(Context& context, const std::string& folder,
                                const std::string& name);

// A local item in the planner's terms. Null if there is no item.
std::shared_ptr<StoredFolder> local_item(Context& context, std::optional<Item> item);
// The same for the resolved folder `path`, which need not be an item.
std::shared_ptr<StoredFolder> local_folder(Context& context, const std::string& path);

// Records among the user's own records that the version at `path` has the content `id`, since the
// purge takes the tier's record too.
void remember_publication(Context& context, const std::string& path, const Digest& id,
                          const ManifestHeader& header);

// A store in a folder that this machine has mounted.
class LocalStore final : public Store {
 public:
  // `folder` is resolved, and need not exist. Throws as Destination does.
  LocalStore(Context& context, const std::string& folder)
      : LocalStore(context, folder, Destination(context, folder)) {}
  LocalStore(Context& context, const std::string& folder, Destination destination);
  // These make the store that holds the resolved `path`, for a copy to that path.
  static std::shared_ptr<Store> for_tree(Context& context, const std::string& path, bool updates);
  static std::shared_ptr<Store> for_file(Context& context, const std::string& path);

  std::string location(const std::string& name = {}) const override;
  Destination* destination() override { return &destination_; }
  AccessRule rule() const override { return destination_.rule(); }
  ItemForm usual_form() const override;
  void begin(Source& source, const Goal& goal) override;
  StoredFolders versions(const std::string& name) override;
  std::shared_ptr<StoredFolder> find_item(const std::string& name) override;
  std::optional<PublishedContent> published_as(const std::string& name) override;
  void make_newest_promote(StoredFolder& version) override;
  std::optional<FileType> type_of(const std::string& name) override;
  FillMethod emptiness() override;
  std::shared_ptr<StoredFolder> open_folder() override;
  std::optional<Entry> find_identical_file() override;
  std::unique_ptr<Claim> claim() override;
  std::unique_ptr<StoreDraft> make_draft(const Plan& plan, const TransferOptions& options,
                                         bool holds_claim, TransferTotals& totals) override;
  void report(const Plan& plan, Outcome& outcome) override;

 private:
  friend class LocalDraft;

  Context& context_;
  const std::string folder_;
  // Where drafts are published: `folder_`, or the copy itself if that is filled in place.
  Destination destination_;
  const Records records_;
  Source* source_ = nullptr;
  const Goal* goal_ = nullptr;
  std::optional<FileStatus> last_status_;  // What type_of() last found.
};

}  // namespace stage
