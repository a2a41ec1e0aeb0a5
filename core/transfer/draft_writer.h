#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <deque>
#include "core/items/listing.h"
#include "core/items/stamps.h"
#include "core/items/tree_state.h"
#include "core/transfer/journal.h"
#include "io/codec/packed_index.h"

namespace stage {

inline constexpr std::uint32_t kOwnerWrite = 0200;

// The form and the permissions that a file gets in a draft.
struct Placement {
  Form form;
  Permissions permissions;
  std::uint64_t first_number = 0;  // The number of its first piece in journals.
  // False if another writer will set the file's permissions afterwards. A writer that wakes up late
  // then changes nothing of a file whose pieces are all synced.
  bool gives_access = true;
  unsigned stripes =
      1;  // Over how many of Lustre's servers it is spread. With 1, its folder decides.
  bool keeps_mtime = false;  // Whether it gets the mtime of its source.
};

// Writes one process's share of the files into a draft. Its journal never lists a byte that a power
// cut could take back.
//
// Tasks may fill different files, and different pieces of one file, at once.
class DraftWriter {
 public:
  // Returns nothing for a file that the draft does not take.
  using PlacementOf = std::function<std::optional<Placement>(const Entry&)>;

  // Writes files of `source` into the folders of `item`, which have no default ACL. Adds what it is
  // given to `bytes_written`. With `has_many_files`, one syncfs may stand in for an fsync of each
  // small file and folder.
  DraftWriter(Context& context, Listing& source, const Folder& item, Journal& journal,
              PlacementOf place, bool has_many_files, std::uint64_t& bytes_written);
  ~DraftWriter();
  DraftWriter(const DraftWriter&) = delete;
  DraftWriter& operator=(const DraftWriter&) = delete;

  std::optional<Placement> placement_of(const Entry& file) const { return place_(file); }
  Tree& tree() { return tree_; }
  bool is_on_network() const { return file_system_.is_network; }

  bool has_piece(const Entry& file, std::uint64_t index) const;
  bool is_begun(const Entry& file) const;  // Whether the draft has any of its pieces.

  // Takes note of a file that has been moved into the tree, and whose `pieces` are synced.
  void take_over(const Entry& file, std::span<const SyncedPiece> pieces, std::uint64_t room);
  // Skips a piece that another writer will write. Requires: the file exists.
  void leave_out(const Entry& file, std::uint64_t index);
  void count_room_of_others(std::uint64_t bytes) { room_taken_ += bytes; }
  // Makes a plain file for other writers to fill.
  void make_file(const Entry& file);

  // To fill a file, open it, write the pieces that it lacks, and finish it.
  void open_file(const Entry& file);
  void write_piece(const Entry& file, const Piece& piece);
  void finish_file(const Entry& file);
  void give_up_on(const Entry& file);  // Wakes the tasks that wait for a piece that failed.

  // Syncs what has been written, and adds it to the journal.
  void save_progress();
  // Makes the finished files durable, and the folders among `entries`.
  void sync(const std::vector<const Entry*>& entries);

  std::uint64_t room_taken() const { return room_taken_; }
  // These require that the files are finished.
  std::uint64_t packed_size(const Entry& file) const { return packed_sizes_.at(&file); }
  // Returns what the stamps file is to say. An edit is sure to show only after wait_out_tick().
  std::vector<Sighting> take_sightings();
  void wait_out_tick() const { const TreeState waited(context_, written_); }

 private:
  struct OpenFile;
  struct FinishedFile {
    const Entry* file;
    Stamp stamp;
  };

  File create_file(const Entry& file, const Placement& placement);
  void start_packing(const Entry& file, const Folder& parent, OpenFile& open);
  void sync_file(OpenFile& file, bool only_for_new_pieces);
  void sync_as_a_whole();
  void add_sighting(const FinishedFile& finished);
  void add_sightings_past_their_tick();
  void backdate(const FinishedFile& finished);
  void sync_or_fail_for_good(const std::function<void()>& sync);

  Context& context_;
  Listing& source_;
  Journal& journal_;
  const PlacementOf place_;
  std::uint64_t& bytes_written_;
  const FileSystemKind file_system_;
  const bool syncs_as_a_whole_;
  Tree tree_;

  std::vector<bool> has_piece_;  // By the source's piece numbers.
  std::map<const Entry*, std::shared_ptr<OpenFile>> open_files_;
  std::map<const Entry*, PackedIndex> resumed_indexes_;
  std::map<const Entry*, std::uint64_t> packed_sizes_;
  std::vector<SyncedPiece> awaiting_whole_sync_;
  std::vector<SyncedPiece> awaiting_journal_;
  // After a failed sync the kernel forgets the error, and the next one would succeed falsely.
  std::exception_ptr sync_failure_;
  std::uint64_t room_taken_ = 0;
  std::vector<Sighting> sightings_;
  // The files whose times are whole seconds, and whose second may not be over. The oldest is first.
  std::deque<FinishedFile> fresh_;
  Fingerprint written_;  // The other files, whose tick must be waited out.
};

}  // namespace stage
