#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/items/draft_folder.h"
#include "core/items/manifest.h"
#include "core/locations/destination.h"
#include "core/space/reservation.h"
#include "core/transfer/draft_access.h"
#include "core/transfer/draft_spec.h"
#include "core/transfer/draft_writer.h"
#include "core/transfer/journal.h"
#include "core/transfer/source.h"

namespace stage {

// An unfinished local copy of one state of a source. It resumes from what earlier drafts of that
// state have synced.
class Draft {
 public:
  // `holds_claim` says that any other writer of this name has stalled, and may be taken over.
  // The draft adds the bytes that it is given to `bytes_written`.
  Draft(Context& context, Destination& destination, Source& source, DraftSpec spec,
        bool holds_claim, std::uint64_t& bytes_written);
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  // Reserves room, then makes the folders and links. Adds to `deleted` what was deleted for the
  // room.
  void prepare(Steps& deleted);

  DraftWriter& writer() { return writer_; }

  // Returns the draft's folder, for other processes to write into with journals of their own. Only
  // a later draft sees what they have synced.
  const Folder& open_to_other_writers();

  // Moves a synced copy of `file` from `holder` into the draft, which then has all its pieces.
  // Requires: the file keeps its form, the source's digests are known, and the copy `inode` has
  // them. Throws ChangedError if the copy is another inode.
  void adopt(const Entry& file, const Folder& holder, std::uint64_t inode);

  // Makes all files and folders durable. Requires: every file is finished.
  void sync();
  // Reads the files back from storage. Throws Failure::kDamaged unless they match the source.
  void verify();
  // Makes the draft an item that is ready to be renamed. Requires: sync().
  void write_manifest(const ManifestHeader& header);

  // Renames the whole tree to `name` in `parent`, durably. This is the moment at which the item
  // appears. Returns false if the name is taken. With `over_empty_folder`, an empty folder of that
  // name is replaced.
  bool publish(const Folder& parent, const std::string& name, bool over_empty_folder = false);
  // Renames one file or link, over whatever is there. The caller syncs `parent`.
  void move_out(const Entry& entry, const Folder& parent, const std::string& name);

  const DraftSpec& spec() const { return spec_; }
  // The wanted entries, with their forms and sizes in the draft. Requires: every file is finished.
  const Contents& contents();
  std::string stored_path(const Entry& entry) const;
  const std::string& id() const { return folder_.id(); }
  const Folder& item() const { return item_; }
  const DraftAccess& access() const { return access_; }
  bool was_taken() const { return folder_.was_taken(); }
  void keep();  // Leaves the draft for a later command, if it holds any work.

 private:
  Folder make_item_folder();
  void make_folders();
  void resume_from(const DraftFolder::Taken& earlier);
  std::optional<Placement> placement_of(const Entry& file) const;

  Context& context_;
  Destination& destination_;
  Source& source_;
  const DraftSpec spec_;
  const bool holds_claim_;
  std::uint64_t& bytes_written_;
  const DraftAccess access_;
  const std::optional<std::string> stripe_layout_;  // If unset, files are striped by their sizes.
  const Tier* const tier_;                          // Null outside the tiers.
  std::optional<Reservation> reservation_;  // It is released only after the folder has gone.
  DraftFolder folder_;
  Journal journal_;
  Folder item_;
  DraftWriter writer_;
  bool holds_others_work_ = false;    // It may hold work that our journal lacks.
  std::optional<Contents> contents_;  // Set if the entries differ from the source's.
};

}  // namespace stage
