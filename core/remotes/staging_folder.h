#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/holds/claim.h"

namespace stage {

// A private folder on this machine in which a tree waits on its way to or from a remote. It is
// named like a draft, so a later command finds it again, and the sweep clears an abandoned one.
class StagingFolder {
 public:
  // Makes or finds the folder among the drafts for the resolved folder `area`, where there must be
  // room for `bytes`. `purpose` tells it from the user's other staging folders, and `key` is a hash
  // of all that decides its content. A folder with the same purpose and another key is removed.
  StagingFolder(Context& context, const std::string& area, const std::string& purpose,
                const Digest& key, std::uint64_t bytes);

  const Folder& folder() const { return folder_; }
  // The path for the tree, which is absent at first.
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

// Runs `work`, which may set and fill `staging`. Then removes that folder, unless `work` failed in
// such a way that running the command again would resume from it.
void with_staging(std::optional<StagingFolder>& staging, const std::function<void()>& work);

// Waits until no other process of the user's is at work on `location`, and claims it. Returns null
// if no claim can be written.
std::unique_ptr<Claim> claim_remote(Context& context, const std::string& location);

}  // namespace stage
