#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/tiers/context.h"
#include "io/base/hash.h"

namespace stage {

// In place of a process token, for a draft that was left for a later run.
inline constexpr std::string_view kNoWriter = "idle";

// For a name that ends in a dot and the token of its writer.
bool has_writer_ended(const std::string& name);
std::string without_writer(const std::string& name);  // With kNoWriter in its place.

// Returns false if there is no such entry.
bool rename_if_there(const Folder& from, const std::string& name, const Folder& to,
                     const std::string& new_name);

// Whether `folder` is a draft or a staging folder of the caller's, by its access and what it holds.
// A name proves nothing, since teammates can give one to any folder that lies in a common one.
bool is_own_draft(Context& context, const Folder& folder);
// Removes the folder `name` if it is one, and returns whether it was.
bool remove_own_draft(Context& context, const Folder& parent, const std::string& name);

// The private folder of one draft. It holds the journals, and `item`: the tree that will be
// published. Its name says what it is for, from which source state, and who is writing it.
//
// A writer publishes by renaming `item`. Whoever takes a draft away renames that first, so a writer
// that wakes up later can publish nothing.
class DraftFolder {
 public:
  static constexpr const char* kItem = "item";

  // An earlier draft, taken from its writer.
  struct Taken {
    Folder draft;
    Folder item;
    bool writer_has_ended = false;  // If not, it may still write to the files that it has open.
  };

  // `slot` stands for the name to be published, and `key` for all that decides the content.
  DraftFolder(Context& context, const Folder& drafts, const Digest& slot, const Digest& key);
  ~DraftFolder();  // Removes it, unless it is kept.
  DraftFolder(const DraftFolder&) = delete;
  DraftFolder& operator=(const DraftFolder&) = delete;

  // For one that has been renamed: keeps its writer from publishing. Returns false if it has.
  static bool disarm(const Folder& draft);

  const Folder& folder() const { return folder_; }
  const std::string& id() const { return id_; }  // Part of its name, and of no other's.

  // Takes away the user's other drafts for the slot: those whose writers have ended, and with
  // `also_from_the_living` the rest. Returns the ones with our key, until clear_taken().
  std::vector<Taken> take_others(bool also_from_the_living);
  void clear_taken() const;

  // Whether another process has taken this one.
  bool was_taken() const;

  void sync_name() const;

  // Leaves it for a later run, marked as having no writer. Requires: nothing in it is still open
  // for writing by the time that this is destroyed.
  void keep() { keep_ = true; }

 private:
  void take_from(const Folder& parent, bool also_from_the_living, std::vector<Taken>& taken);

  Context& context_;
  const Folder& drafts_;
  const std::string slot_prefix_;
  const std::string key_prefix_;
  const std::string id_;
  const std::string name_;
  Folder folder_;
  bool keep_ = false;
};

}  // namespace stage
