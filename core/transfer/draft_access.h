#pragma once

#include <map>
#include <optional>

#include "core/transfer/draft_spec.h"
#include "policies/access.h"

namespace stage {

// Decides who gets access to each part of a local draft.
class DraftAccess {
 public:
  // Reads the source's ACLs where they count. Throws Failure::kDenied if the group of a shared tier
  // cannot read what a foreign link leads to. `source` and `spec` must outlive this.
  DraftAccess(Context& context, const Destination& destination, Source& source,
              const DraftSpec& spec);

  // The permissions of a wanted file or folder.
  Permissions of(const Entry& entry) const;

  // The top folder stands in for the source's root and all its ancestors.
  Permissions of_top() const;
  // As of_top(), but without setgid if the copy keeps its source's access in a shared tier. The
  // missing bit tells a later repair to add no readers either.
  Permissions of_finished_top() const;

  // Narrows `folder` to the users who can read all of the draft, since a manifest has the names and
  // hashes of private files too.
  Permissions of_manifest_folder(Permissions folder) const;

  // What the finished folders pass on to files that are added later.
  const std::optional<Permissions>& default_acl() const { return default_acl_; }

 private:
  Permissions at_source(const Entry& entry) const;

  Source& source_;
  const DraftSpec& spec_;
  const bool is_in_shared_tier_;
  const AccessRule rule_;
  std::optional<Permissions> default_acl_;
  std::map<const Entry*, Permissions> exact_;  // For entries whose ACL grants less than the mode.
};

}  // namespace stage
