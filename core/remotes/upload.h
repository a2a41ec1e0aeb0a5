#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/remotes/shipment.h"

namespace stage {

// Makes a shipment an item on a remote, which appears whole or not at all.
//
// On a file system it is built under a draft's name beside its destination, and renamed. Elsewhere
// it is built in place: first a mark, which keeps other writers away; last the manifest, without
// which it is no item.
class Upload {
 public:
  // `place` is the item's usual one, and `beside` what its parent folder held, if that was there.
  // With `verify`, the files are read back before the item appears.
  Upload(Context& context, Shipment& shipment, const RemotePlace& place,
         std::optional<Contents> beside, bool verify);

  // Returns false if something else has that name in the folder; with `over_empty_folder`, anything
  // but an empty folder. It may then be called with another.
  bool publish_as(const std::string& name, bool over_empty_folder = false);
  // The same for a shipment of one file, which gets no manifest. With `replaces`, always succeeds.
  bool publish_file(bool replaces);

  // For when it is not to be published after all.
  void discard();

  // Says in `outcome` how much was sent, and how that was checked.
  void report(Outcome& outcome) const;
  // The item just before it was read back. Requires: it is published.
  const RemoteFolder& as_checked() const {
    STAGE_CHECK(checked_.has_value());
    return *checked_;
  }

  // Whether this is only what an upload of the same source to `place` left there.
  bool is_own_remains(const RemoteFolder& folder) const;
  // The files that have been put among those remains since, which keep them from being cleared.
  std::vector<std::string> intruders_in(const RemoteFolder& folder) const;

 private:
  bool has_only_own_marks(const RemoteFolder& folder) const;
  bool is_still_ours(const RemoteFolder& folder) const;
  Contents take_draft();
  std::optional<Contents> take_prefix(const RemotePlace& place);
  void fill(const RemotePlace& place, const Contents& present);
  void send_and_read(const RemotePlace& place, const Contents& present);
  void check(const RemotePlace& place);
  bool rename_draft(const std::string& from, const std::string& name, bool replaces);

  Context& context_;
  Shipment& shipment_;
  Transport& transport_;
  const RemotePlace folder_;
  const std::string name_;
  const std::optional<Contents> beside_;
  bool verify_;
  const std::string slot_;  // How the names of all drafts of this source for this name begin.
  const std::string draft_name_;

  std::optional<RemotePlace> filled_;
  std::optional<RemoteFolder> checked_;
  std::uint64_t bytes_sent_ = 0;
  bool is_hashed_ = false;
};

}  // namespace stage
