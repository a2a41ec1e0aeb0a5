#pragma once

#include <string>
#include <vector>

#include "core/remotes/remote_folder.h"
#include "core/transfer/source.h"

// On a file system an upload is a hidden draft beside its destination. In object storage it is
// built in place, where anyone may put files beside it meanwhile. There it has a mark in its state
// folder, which is named as a draft is, and lists the files that are being sent.
namespace stage {

// The names of the drafts and marks with which the user sends one source to one name. They have the
// form PREFIX SLOT-KEY.UNIQUE.WRITER, where the key stands for the source's state.
class UploadNames {
 public:
  UploadNames(Context& context, const SourceSpec& spec, const std::string& name);

  std::string new_name(const Digest& key) const;
  // A name that no writer will resume, for a draft that is being removed.
  std::string doomed_name() const;
  bool includes(const std::string& name) const { return name.starts_with(slot_); }
  bool has_key(const std::string& name, const Digest& key) const;

  // Whether the writer of `name` is certain to write no more.
  bool has_ended(const std::string& name) const;
  // Lets the user's commands on other nodes know that the writer of `name` has ended.
  void sign_off(const std::string& name) const;

  // Whether `folder` is an unfinished upload with only these marks.
  bool has_only_own_marks(const RemoteFolder& folder) const;
  // Whether the writers of all its marks have ended.
  bool have_ended(const RemoteFolder& folder) const;
  // Whether the writer of one of its marks is a living process on this node.
  bool is_alive_here(const RemoteFolder& folder) const;

 private:
  Context& context_;
  const std::string slot_;
};

// Puts the mark `name` into the folder `item`, for an upload of the files of `stored`.
void send_mark(Context& context, const RemotePlace& item, const std::string& name,
               const Contents& stored);

// The payload of `folder` that no mark lists, and the manifests of inner items that `source` does
// not have. Requires: the folder's own files are all marks.
std::vector<std::string> files_of_others(Context& context, const RemoteFolder& folder,
                                         Source& source);

}  // namespace stage
