#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/items/stamps.h"
#include "core/items/tree_state.h"
#include "core/remotes/remote_folder.h"
#include "core/transfer/store.h"

namespace stage {

inline constexpr const char* kSizesAreTheSame =
    "already copied, judging by sizes and times; --verify compares the bytes";

// A store in a folder on a remote. Each look costs a round trip, so the store keeps what it has
// seen during a try. A remote has no records: the user's own records stand in for them.
class RemoteStore final : public Store {
 public:
  RemoteStore(Context& context, RemotePlace folder)
      : context_(context), folder_(std::move(folder)), transport_(*folder_.transport) {}

  std::string location(const std::string& name = {}) const override;
  bool has_renames() const override { return transport_.is_file_system(); }
  ItemForm usual_form() const override { return {.is_bundled = transport_.remote().bundle}; }
  void begin(Source& source, const Goal& goal) override;
  StoredFolders versions(const std::string& name) override;
  std::shared_ptr<StoredFolder> find_item(const std::string& name) override;
  std::optional<PublishedContent> published_as(const std::string& name) override;
  std::optional<FileType> type_of(const std::string& name) override;
  FillMethod emptiness() override;
  std::shared_ptr<StoredFolder> open_folder() override;
  std::optional<Entry> find_identical_file() override;
  std::unique_ptr<Claim> claim() override;
  std::unique_ptr<StoreDraft> make_draft(const Plan& plan, const TransferOptions& options,
                                         bool holds_claim, TransferTotals& totals) override;
  void report(const Plan& plan, Outcome& outcome) override;

  // `folder`, which lies in this store, in the planner's terms. It must not outlive the store.
  std::shared_ptr<StoredFolder> adopt(RemoteFolder folder);

 private:
  friend class RemoteDraft;
  friend class RemoteItem;

  // An item whose every byte has been read back, and its state just before that.
  struct ReadBack {
    Digest id;
    TreeState state;
  };

  // The folder `name` as it was first seen in this try. Null if there is none.
  std::shared_ptr<RemoteFolder> look_at(const std::string& name);
  // For after a write, which outdates what has been seen.
  void forget_looks();
  void check_can_take(Source& source) const;
  // The files of `spec` that the folder `there` does not have byte for byte. With `name`, the one
  // file is looked for under that name.
  std::vector<std::string> differing(Source& source, const DraftSpec& spec,
                                     const std::string& there, const std::string& name = {});

  // Records that the item `name` holds `manifest` while its files are as `folder` lists them.
  void remember(const std::string& name, ItemKind kind, const PublishedContent& content,
                const RemoteFolder& folder, const Contents& manifest);
  void remember_source();

  Context& context_;
  const RemotePlace folder_;
  Transport& transport_;
  Goal goal_;

  // These belong to one try.
  Source* source_ = nullptr;
  bool has_recalled_digests_ = false;  // Some of the source's digests come from stamps.
  bool needs_source_record_ = false;
  std::optional<Digest> source_id_;   // Set if stamps vouch for all of the source.
  std::optional<Contents> siblings_;  // What the store's folder holds, if it exists.
  std::map<std::string, std::shared_ptr<RemoteFolder>> looks_;
  std::string checked_;  // As in Outcome.
  std::optional<std::uint64_t> stored_bytes_;

  std::uint64_t writes_ = 0;
  bool was_overtaken_ = false;        // Another writer has taken a draft from this command.
  std::set<std::string> lost_names_;  // Another writer began to upload to them at the same time.
  std::set<Sighting> hashed_files_;   // The files that this command has found to be right.
  std::map<std::string, ReadBack> read_back_;  // By the item's name.
};

// Whether the files that the manifest lists have the sizes and times that were recorded.
bool is_as_remembered(Context& context, RemoteFolder& item);
// Records whether the item's files, as they were listed, have been found to match its manifest.
void remember_check_of(Context& context, RemoteFolder& item, bool is_intact);
// Whether `location` is in a lasting place on a remote, and its item was whole when it was last
// seen. Contacts no host.
bool is_known_to_last(Context& context, const std::string& location);
// The location of a pulled or promoted item on a remote that was last seen with the content `id`.
std::optional<std::string> remote_version_of(Context& context, const Digest& id);

inline std::shared_ptr<RemoteStore> remote_store(Context& context, const RemotePlace& folder) {
  return std::make_shared<RemoteStore>(context, folder);
}

}  // namespace stage
