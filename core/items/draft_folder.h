#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/tiers/context.h"
#include "io/base/hash.h"

namespace stage {

// Takes the place of the writer's process token in the name of a draft that was left to be resumed.
inline constexpr std::string_view kNoWriter = "idle";

// These two take a name that ends in a dot and the process token of its writer.
bool has_writer_ended(const std::string& name);
std::string without_writer(const std::string& name);  // Replaces the token with kNoWriter.

// Returns false if there is no such entry.
bool rename_if_there(const Folder& from, const std::string& name, const Folder& to,
                     const std::string& new_name);

// Whether `folder` is one of the caller's drafts or staging folders, judged by its owner, its mode
// and its contents. The name proves nothing: in a shared folder, a teammate can rename any folder.
bool is_own_draft(Context& context, const Folder& folder);
// Removes the folder `name` if is_own_draft() accepts it, and returns whether it did.
bool remove_own_draft(Context& context, const Folder& parent, const std::string& name);

// The private folder of one draft. It holds the journals, and `item`: the tree that will be
// published. Its name says what it is for, from which source state, and who is writing it.
//
// A writer publishes by renaming `item`. Whoever takes a draft away renames that first, so a writer
// that wakes up later can publish nothing.
class DraftFolder {
 public:
  static constexpr const char* kItem = "item";

  // An earlier draft that has been taken over from its writer.
  struct Taken {
    Folder draft;
    Folder item;
    bool writer_has_ended = false;  // If not, the writer may still write to its open files.
  };

  // `slot` is a hash of the name to be published, and `key` of everything that decides the content.
  DraftFolder(Context& context, const Folder& drafts, const Digest& slot, const Digest& key);
  ~DraftFolder();  // Removes the folder, unless keep() was called.
  DraftFolder(const DraftFolder&) = delete;
  DraftFolder& operator=(const DraftFolder&) = delete;

  // Keeps the writer of `draft`, which the caller has renamed, from publishing it. Returns false if
  // there is no item left to publish.
  static bool block_publishing(const Folder& draft);

  const Folder& folder() const { return folder_; }
  const std::string& id() const { return id_; }  // The unique part of the name.

  // Takes over the user's other drafts for the same slot, if their writers have ended or
  // `even_if_running` is set. Returns the drafts that have the same key as this one. They stay
  // on storage until clear_taken().
  std::vector<Taken> take_others(bool even_if_running);
  void clear_taken() const;

  // Whether another process has taken this draft over.
  bool was_taken() const;

  void sync_name() const;

  // Leaves the draft to be resumed, marked as having no writer. All its files must be closed before
  // this object is destroyed.
  void keep() { keep_ = true; }

 private:
  void take_from(const Folder& parent, bool even_if_running, std::vector<Taken>& taken);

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
