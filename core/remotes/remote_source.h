#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <map>
#include "core/holds/claim.h"
#include "core/items/tree_state.h"
#include "core/items/version_name.h"
#include "core/remotes/fetch_folder.h"
#include "core/remotes/remote_folder.h"
#include "core/transfer/copy_targets.h"
#include "io/base/path.h"

namespace stage {

// A file, folder or item on a remote, as the source of a transfer. The local planner is first asked
// with the remote's listing, so nothing is fetched that the destination already has. The rest is
// fetched into a FetchFolder, which is then a source like any other: a plain folder is examined,
// and an item is checked against its manifest, before anything is published.
class RemoteSource {
 public:
  struct Request {
    RemotePlace place;
    Filter filter;
    bool force = false;
    // `copy` does not examine its source, and does not take a file to mean the item that holds it.
    bool is_for_copy = false;
  };

  // Lists the source and calls `work` with it. Throws Failure::kNotFound if there is no such
  // source.
  static void run(Context& context, const Request& request,
                  const std::function<void(RemoteSource&)>& work);

  const RemotePlace& place() const { return place_; }
  std::string name() const { return name_without_version(name_of(place_.path)); }
  // Whether the source is the parts of a split model. place() is then the first part.
  bool is_split() const { return is_split_; }
  bool is_folder() const { return folder_.has_value(); }
  // Returns nothing unless the source is an item that was made from a checkpoint.
  std::optional<CheckpointFacts> checkpoint();

  // Publishes the source as a version of `name` in the resolved `folder`.
  Outcome to_version(const std::string& folder, const std::string& name, ItemKind kind,
                     const TransferOptions& options);
  // Copies the source to the resolved `path`, as the command `copy` does.
  Outcome to_copy(const std::string& path, CopyRules rules);
  // Fetches the source, and calls `transfer` with the fetched tree. A dry run calls nothing, and
  // only says that it would make `item`.
  using Transfer = std::function<Outcome(const SourceSpec&)>;
  Outcome to(const std::string& item, const Transfer& transfer);

 private:
  RemoteSource(Context& context, const Request& request);

  bool is_item() const { return manifest_ != nullptr; }
  bool is_checked_by_manifest() const { return is_item() && !request_.force; }
  const Contents& content() const { return members_ ? *members_ : selected_; }
  ItemForm form() const { return {selected_.packing(), members_.has_value()}; }
  // The folder on the remote at which the paths of `selected_` start.
  std::string remote_root() const { return folder_ ? place_.path : parent_of(place_.path); }

  void list_folder(RemoteFolder& folder);
  void list_file(Entry file);
  void look_above();
  void list_parts(const std::vector<std::string>& parts);
  void select(const Contents& listed);
  void choose_members();
  bool takes(const Entry& stored) const;

  Outcome to_target(Target& target, const TransferOptions& options);
  Outcome try_target(Target& target, TransferOptions options);
  std::optional<Plan> plan_by_listing(Target& target);
  void learn_digests(Contents& listed, const std::string& folder, bool reads_back) const;
  bool check_unfetched(const Plan& plan, const Target& target);
  void remember_check(bool is_intact);
  void keep_execute_bits_of(const std::string& path);
  void note_local_copies(const std::string& folder, const std::vector<const Entry*>& lacking);

  Outcome unfetched(const std::string& item) const;
  Error damage() const;
  void check_is_undamaged() const;
  void fetch_to_staging_area(const std::string& near);
  void fetch(Destination& area, RoomRequest room, Steps& deleted);
  Fingerprint list_again() const;
  SourceSpec with_request(SourceSpec spec) const;
  Outcome transfer_fetched(const std::function<void()>& fetch_tree, const Transfer& transfer);

  Context& context_;
  const Request request_;
  Filter filter_;  // The request's. For a bundled item it also takes the targets of links.
  RemotePlace place_;
  std::optional<RemoteFolder> folder_;  // Unless the source is a lone file or a split model.
  const Contents* manifest_ = nullptr;
  Contents described_;  // What the manifest of an item above the source lists in remote_root().
  bool is_split_ = false;
  Differences damage_;  // How an item is known to depart from its manifest.
  Contents selected_;   // What the request takes, with the digests that a manifest promises.
  // For a bundled item: what the request takes of its content, and whether each shard is needed.
  std::optional<Contents> members_;
  std::map<std::string, bool> needs_shard_;
  bool has_more_than_members_ = false;  // Files were added beside the shards, and are taken too.
  bool has_all_digests_ = false;
  std::vector<std::string> lacking_;  // The sorted paths that the last plan has to fetch.

  std::unique_ptr<Claim> claim_;
  FetchFolder::LocalCopies local_copies_;
  std::optional<FetchFolder> fetched_;  // Several destinations share one fetch.
  std::uint64_t bytes_fetched_ = 0;     // That no Outcome has reported yet.
};

}  // namespace stage
