#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/fs/file.h"

namespace stage {

// Whether a name that is a symbolic link stands for the link or for what it points to.
enum class Links : std::uint8_t { kKeep, kFollow };

enum class Caching : std::uint8_t { kBuffered, kDirect };

// How full a file system is. In a folder with a project quota, it may be the project that is meant.
struct FileSystemRoom {
  std::optional<std::uint64_t> free_bytes;  // Available to this user. Unset if not reported.
  std::optional<std::uint64_t> free_files;
  std::optional<std::uint64_t> total_bytes;  // Each total is set if its free figure is.
  std::optional<std::uint64_t> total_files;
};

// What follows from the type of a file system.
struct FileSystemKind {
  bool is_lustre = false;
  bool is_local = false;      // Its type is known to be a local one.
  bool is_network = false;    // Its type is known to be a network one.
  bool is_in_memory = false;  // Its files count against the writer's memory limit.
  // Whether Folder::sync_file_system() makes everything durable and reports write errors. On
  // Lustre, and before Linux 5.8, it does not.
  bool syncs_as_a_whole = false;
};

// An open folder. Operations that take a single name stay inside this folder, even if part of its
// path is renamed or replaced by a link meanwhile. Reads leave atime alone where the kernel allows.
class Folder : public Handle {
 public:
  using Handle::Handle;
  using Handle::path_of;

  // Returns a pseudo-folder whose operations take absolute paths in place of names.
  static Folder anywhere(Scheduler& scheduler);

  // Returns a second handle for this folder, without a request. This one must outlive it.
  Folder borrow() const;

  // Returns nothing if there is no such entry.
  std::optional<FileStatus> status_of(const std::string& name, Links links = Links::kKeep) const;
  std::string read_link(const std::string& name) const;
  FileSystemKind file_system() const;
  // On Lustre this asks every storage server, and waits for one that is down. Call it sparingly.
  FileSystemRoom room() const;
  // The quota project that new entries count against, or 0. No folder can be renamed from one
  // project into another.
  std::uint32_t project() const;
  void check_writable() const;  // Throws unless the user may add names here.

  // Calls `visit` with each name as it is read. Only one task may list a Folder at a time.
  void for_each_name(const std::function<void(const std::string&)>& visit) const;
  // As for_each_name(), with the inode number that the listing gives at no extra cost.
  void for_each_entry(const std::function<void(const std::string&, std::uint64_t)>& visit) const;
  std::vector<std::string> names() const;

  // The open_ functions throw if the entry is absent, and the find_ functions return nothing.
  Folder open_folder(const std::string& name, Links links = Links::kKeep) const;
  std::optional<Folder> find_folder(const std::string& name, Links links = Links::kKeep) const;
  // Opens a folder only to work below it, following links. This needs no permission to list the
  // folder, and the result can be neither listed nor synced.
  Folder enter_folder(const std::string& name) const;
  // As enter_folder(), but follows no link, and returns nothing if there is no such folder. On
  // Lustre this spares the two requests of opening and closing.
  std::optional<Folder> find_way_into(const std::string& name) const;
  File open_to_read(const std::string& name, Links links = Links::kKeep,
                    Caching caching = Caching::kBuffered) const;
  std::optional<File> find_file(const std::string& name, Links links = Links::kKeep) const;
  File open_to_write(const std::string& name, Caching caching = Caching::kBuffered) const;
  // Returns a handle that can only stat the entry and change its access. This needs no permission
  // on the entry.
  Handle open_entry(const std::string& name) const;

  // Fails with EEXIST if the name is taken.
  File create_file(const std::string& name, std::uint32_t mode) const;
  // As create_file(), for a file that Lustre is to spread over `stripes` servers. It gets the
  // folder's layout if Lustre refuses. Requires: `mode` lets the owner write.
  File create_striped_file(const std::string& name, std::uint32_t mode, unsigned stripes) const;
  // Returns false if the name is taken.
  bool make_folder(const std::string& name, std::uint32_t mode) const;
  void make_link(const std::string& name, const std::string& target) const;
  // Gives the file `name` the further name `new_name`. Returns false if that is taken.
  bool make_hard_link(const std::string& name, const std::string& new_name) const;
  void set_modified(const std::string& name, std::int64_t time_ns) const;  // Follows no link.

  // Replaces a file or an empty folder at the new name.
  void rename(const std::string& name, const Folder& to, const std::string& new_name) const;
  // Returns false, and changes nothing, if the new name is taken. Where renames take no flags, an
  // empty folder that appears at that very moment is replaced.
  bool rename_if_free(const std::string& name, const Folder& to, const std::string& new_name) const;

  // An entry that is already gone is no error.
  void remove_file(const std::string& name) const;
  void remove_empty_folder(const std::string& name) const;

  void sync() const;
  void sync_file_system() const;

 private:
  // Returns the descriptor, or minus the errno.
  int attempt_open(const std::string& name, int flags, std::uint32_t mode = 0) const;
  template <typename Opened>
  Opened opened(int result, const std::string& name, const char* action) const;
  std::int64_t attempt_move(Op op, const std::string& name, const Folder& to,
                            const std::string& new_name, int flags = 0) const;
  void remove(const std::string& name, int flags) const;
};

// Returns the folder's sorted names, or an empty list if there is no folder.
inline std::vector<std::string> names_in(const std::optional<Folder>& folder) {
  return folder ? folder->names() : std::vector<std::string>();
}

}  // namespace stage
