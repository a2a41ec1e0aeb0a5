#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/tiers/context.h"
#include "core/tiers/state.h"

namespace stage {

// A local folder that copies are published into, with the folders for its drafts and claims.
class Destination {
 public:
  // Creates nothing. `folder` is resolved and need not exist. Throws Failure::kUsage if it lies in
  // a pulled or promoted item. With `holds_items`, the folders that it makes in a shared tier take
  // other members' items too.
  Destination(Context& context, std::string folder, bool holds_items = true);

  const std::string& path() const { return path_; }
  const AccessRule& rule() const { return rule_; }

  // Makes the folder and those above it where they are absent, and checks that it can be written.
  const Folder& make();

  // Where drafts are built: among the user's own in the tier, or else beside their destination.
  const Folder& drafts();
  // Builds later drafts beside the destination, after a rename from the tier's drafts has proved
  // impossible. Returns false if they are built there already.
  bool move_drafts_beside();

  // Whether the folder counts against another quota project than the state folder of its tier.
  bool has_own_project();
  // The stripe layout that was set on the folder, or else on the nearest one above it in its tier.
  // It is empty if there is none. On Lustre, it is unset if the site has chosen none either.
  std::optional<std::string> stripe_layout();

  // Where processes find each other's claims.
  Folder claims();

  // Warns of each folder on the way here that keeps the tier's group out.
  void warn_of_closed_folders() const;

 private:
  // Returns nothing if there is no tier, or if its state folder cannot be used.
  std::optional<Folder> tier_section(StateSection section) const;

  Context& context_;
  const std::string path_;
  const Tier* tier_;
  const bool holds_items_;
  AccessRule rule_;
  std::optional<Folder> folder_;
  std::optional<Folder> drafts_;
  std::optional<bool> has_own_project_;
};

// The folders from the root of the resolved `path`'s tier down to `path` that `group` cannot enter.
std::vector<std::string> closed_folders(Context& context, const std::string& path,
                                        std::uint32_t group);

// The command that opens `folder` to `group`.
std::string command_to_open(const std::string& folder, std::uint32_t group);

}  // namespace stage
