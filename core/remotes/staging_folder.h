#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/holds/claim.h"

namespace stage {

// A private folder on this machine in which a tree waits on its way to or from a remote. It is a
// draft: a later run finds it again, and the sweep clears one that nobody comes back for.
class StagingFolder {
 public:
  // `purpose` tells it from the user's others, and `key` stands for all that decides its content;
  // one for the same purpose with another key is removed. It lies among the drafts for the resolved
  // folder `area`, and needs room for `bytes`.
  StagingFolder(Context& context, const std::string& area, const std::string& purpose,
                const Digest& key, std::uint64_t bytes);

  const Folder& folder() const { return folder_; }
  // Where the tree goes. It is absent at first.
  std::string tree() const;

  void remove();

 private:
  Context& context_;
  Destination area_;
  const std::string prefix_;
  const std::string name_;
  const Folder folder_;
};

// Where a staging folder of `bytes` should lie: in scratch if that has the room, else at the
// resolved folder `near` if there is one, else among the user's own records.
std::string staging_area(Context& context, std::uint64_t bytes, const std::string& near = {});

// Runs `work`, which may fill `staging folder`. Then removes that, unless `work` failed in such a
// way that running the command again would go on from there.
void with_staging(std::optional<StagingFolder>& staging, const std::function<void()>& work);

// Waits until no other process of the user's is at work on `location`. Null where that cannot be
// told.
std::unique_ptr<Claim> claim_remote(Context& context, const std::string& location);

// Where the user's own records about remotes lie.
inline constexpr const char* kRemotesSection = "remotes";

}  // namespace stage
