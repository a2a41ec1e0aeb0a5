#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/items/version_name.h"
#include "core/remotes/remote_folder.h"
#include "core/remotes/staging_folder.h"
#include "core/transfer/copy_targets.h"
#include "io/base/path.h"

namespace stage {

// A file, folder or item on a remote, as the source of a transfer. It is fetched into a staging
// folder when it is first needed. From there it is a source like any other, so an item is checked
// against its manifest before anything is published.
class RemoteSource {
 public:
  struct Request {
    RemotePlace place;
    Filter filter;
    bool force = false;
    bool is_for_copy = false;  // It is not examined, and a file never stands for its item.
  };

  // Lists it, and calls `work`. Throws Failure::kNotFound if it is not there.
  static void run(Context& context, const Request& request,
                  const std::function<void(RemoteSource&)>& work);

  const RemotePlace& place() const { return place_; }
  std::string name() const { return name_without_version(name_of(place_.path)); }
  bool is_folder() const { return folder_.has_value(); }
  // Whether it is the parts of a split model, of which place() is the first.
  bool is_split() const { return is_split_; }
  // If it is an item that was a checkpoint.
  std::optional<CheckpointFacts> checkpoint();

  // As a version of `name` in the resolved `folder`.
  Outcome to_version(const std::string& folder, const std::string& name, ItemKind kind,
                     const TransferOptions& options);
  Outcome to_remote_version(const RemotePlace& folder, const std::string& name, ItemKind kind,
                            const TransferOptions& options);
  // As `copy` does, to the resolved `path`.
  Outcome to_copy(const std::string& path, CopyRules rules);
  // By any other transfer, which a dry run only says would make `item`.
  using Transfer = std::function<Outcome(const SourceSpec&)>;
  Outcome to(const std::string& item, const Transfer& transfer, const std::string& near = {});

 private:
  RemoteSource(Context& context, const Request& request);

  bool is_item() const { return manifest_ != nullptr; }
  bool is_checked_by_manifest() const { return is_item() && !request_.force; }
  void list_folder(RemoteFolder& folder);
  void list_parts(const std::vector<std::string>& parts);
  void take(const Contents& listed);
  std::optional<Outcome> find_among(std::vector<Item> items, Packing packing, bool verify);
  bool is_held_by(Item& item);
  Load load_for(const std::string& here, const Contents& stored) const;
  std::string fetch(const std::string& near);  // Returns where it now lies.
  void check_unchanged() const;

  Context& context_;
  const Request request_;
  RemotePlace place_;
  std::optional<RemoteFolder> folder_;
  const Contents* manifest_ = nullptr;
  bool is_split_ = false;
  std::string damage_;
  Contents taken_;  // With the manifest's digests, if it is an item.

  std::unique_ptr<Claim> claim_;
  std::optional<StagingFolder> staging_;
  std::uint64_t bytes_fetched_ = 0;
};

}  // namespace stage
