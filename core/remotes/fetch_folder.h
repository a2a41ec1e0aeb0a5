#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/items/draft_folder.h"
#include "core/space/reservation.h"
#include "core/transfer/draft.h"

namespace stage {

// The private folder into which a transport fetches a remote tree, so that the tree can then be the
// source of a local transfer. If the folder lies among the drafts of that transfer's destination,
// its files can be renamed into the draft, and each byte is written only once.
//
// It is a DraftFolder: a later run takes it over, and the sweep clears one that nobody resumes.
class FetchFolder {
 public:
  // The path of a local file with the same content, for each of some files of the remote tree.
  using LocalCopies = std::map<std::string, std::string>;

  // `stored` lists the remote tree, with packed files under their stored names. `key` stands for
  // that state of the tree. The folder is made among the drafts of `area`.
  FetchFolder(Context& context, Destination& area, const std::string& location, const Digest& key,
              Contents stored);

  std::string tree() const { return tree_.path(); }
  bool lies_in(Destination& area) const { return area.drafts().path() == drafts_.path(); }
  std::uint64_t bytes_written() const { return bytes_written_; }

  // Makes the folders and links of the tree, and returns the files that remain to be fetched. Each
  // of `local_copies` stands in for its file, as a link. Throws Failure::kUsage for a link on the
  // remote that leads out of the tree, since it would lead to a file of this machine.
  std::vector<const Entry*> lay_out(LocalCopies local_copies);

  // Takes over what earlier runs have fetched of `files`, and returns a listing of it. Those files
  // may be partial or wrong. `holds_claim` says that any other writer has stalled.
  Contents resume(const std::vector<const Entry*>& files, bool holds_claim);

  // Reserves room until the files are moved into a draft. Adds to `deleted` what had to make way.
  void reserve(Destination& area, RoomRequest request, Steps& deleted);
  void count_fetched(std::uint64_t bytes) { bytes_written_ += bytes; }

  // Gives the fetched files their modes. Throws ChangedError unless all of them have arrived.
  void finish();

  // Throws ChangedError if `listed`, a listing of tree(), lacks a file whose local copy has gone.
  void check_stand_ins(const Contents& listed) const;

  // Hashes the fetched files that `draft` wants in the form that they have, and renames them into
  // it. `source` is the listing of tree(). Afterwards this folder is spent: tree() is gone, so
  // nobody can take the rest of it for the whole.
  void move_files_into(Draft& draft, Source& source);
  bool is_spent() const { return is_spent_; }

  bool was_taken() const { return folder_.was_taken(); }  // By another process.
  void keep();                                            // For a later run to resume.

 private:
  void take_file(Tree& from, const Entry& file, bool may_keep_inode);
  std::optional<Folder> take_back_from_draft(const Folder& earlier) const;

  Context& context_;
  const Folder drafts_;
  const Contents stored_;
  std::set<std::string> stand_ins_;  // The files that are links to local copies.
  std::uint64_t bytes_written_ = 0;
  std::optional<Reservation> reservation_;
  DraftFolder folder_;
  const Folder tree_;
  bool is_spent_ = false;
};

}  // namespace stage
