#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/items/manifest.h"
#include "core/items/stamps.h"
#include "core/space/reservation.h"
#include "core/transfer/destination.h"
#include "core/transfer/draft_folder.h"
#include "core/transfer/draft_spec.h"
#include "core/transfer/journal.h"
#include "core/transfer/source.h"
#include "io/codec/packed_index.h"
#include "io/tick.h"

namespace stage {

// An unfinished copy of one state of a source. It picks up what earlier drafts of the same had
// synced. Its journal never lists a byte that a power cut could take back.
//
// Tasks may fill different files, and different pieces of one file, at once.
class Draft {
 public:
  // `holds_claim` says that any other writer of this name has stalled, and may be taken over.
  // Adds what it is given to `bytes_written`.
  Draft(Context& context, Destination& destination, Source& source, DraftSpec spec,
        bool holds_claim, std::uint64_t& bytes_written);
  ~Draft();
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  // Reserves room, then makes the folders and links. Adds to `deleted` what had to make way.
  void prepare(Steps& deleted);

  bool has_piece(const Entry& file, std::uint64_t index) const;
  bool is_resumed(const Entry& file) const;  // Whether it has any piece.

  // Takes the synced, plain file of that name from `holder`, and so has all its pieces. Requires:
  // the source's digests are known, and that file has them.
  void adopt(const Entry& file, const Folder& holder);

  // Filling a file: open it, write the pieces that it lacks, finish it.
  void open_file(const Entry& file);
  void write_piece(const Entry& file, const Piece& piece);
  void finish_file(const Entry& file);
  void give_up_on(const Entry& file);  // Some piece will not come, so none may wait for it.

  // Syncs what has been written, and adds it to the journal.
  void save_progress();

  // Makes all files and folders durable. Requires: every file is finished.
  void sync();
  // Reads the files back from storage. Throws Failure::kDamaged unless they match the source.
  void verify();
  // Makes it an item, ready to be renamed. Requires: sync().
  void write_manifest(const ManifestHeader& header);

  // Renames the whole tree to `name` in `parent`, durably. Returns false if the name is taken;
  // with `over_empty_folder`, taken by anything else.
  bool publish(const Folder& parent, const std::string& name, bool over_empty_folder = false);
  // Renames one file or link, over whatever is there. The caller syncs `parent`.
  void move_out(const Entry& entry, const Folder& parent, const std::string& name);

  const DraftSpec& spec() const { return spec_; }
  // The wanted entries, as they lie here. Requires: every file is finished.
  const Contents& contents();
  std::string stored_path(const Entry& entry) const;
  const std::string& id() const { return folder_.id(); }
  const Folder& item() const { return item_; }
  Permissions permissions_of(const Entry& entry) const;
  bool was_taken() const { return folder_.was_taken(); }
  void keep();  // For a later run to resume, if there is anything in it.

 private:
  struct OpenFile;

  Folder make_item_folder();
  void make_folders();
  void resume_from(const DraftFolder::Taken& earlier);
  void start_packing(const Entry& file, const Folder& parent, OpenFile& open);
  void sync_file(OpenFile& file, bool only_for_new_pieces);
  template <typename Sync>
  void sync_or_fail_for_good(const Sync& sync);

  Context& context_;
  Destination& destination_;
  Source& source_;
  const DraftSpec spec_;
  const bool holds_claim_;
  std::uint64_t& bytes_written_;
  const FileSystemStatus file_system_;
  // Whether one syncfs stands in for an fsync of each small file and folder.
  const bool syncs_as_a_whole_;
  std::optional<Reservation> reservation_;  // Outlasts the folder.
  DraftFolder folder_;
  Journal journal_;
  Folder item_;
  Tree tree_;

  std::vector<bool> has_piece_;  // By number.
  std::map<const Entry*, std::shared_ptr<OpenFile>> open_files_;
  std::map<const Entry*, PackedIndex> resumed_indexes_;
  std::map<const Entry*, std::uint64_t> packed_sizes_;
  std::optional<Contents> contents_;  // Where they differ from the source's in form.
  std::vector<SyncedPiece> awaiting_whole_sync_;
  std::vector<SyncedPiece> awaiting_journal_;
  bool journal_has_pieces_ = false;
  // After a failed sync the kernel forgets the error, and the next one would succeed falsely.
  std::exception_ptr sync_failure_;
  std::uint64_t room_taken_ = 0;
  std::vector<Sighting> sightings_;
  TickWait tick_;
};

}  // namespace stage
