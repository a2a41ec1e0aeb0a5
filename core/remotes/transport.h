#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/items/contents.h"
#include "core/tiers/context.h"
#include "policies/tick.h"

namespace stage {

// Some files of a tree, with the path of that tree on each side. A transport follows a link that
// stands at the path of one of the files.
struct FileBatch {
  std::string here;   // The root of the tree on this machine.
  std::string there;  // The root of the tree on the remote.
  std::vector<const Entry*> files;
};

// What a transport does with a file that the receiving side already has.
enum class Existing : std::uint8_t {
  kContinued,  // Takes the file for the beginning of the right one, and adds the rest.
  kReplaced,   // Replaces the file in one step, once the new one is whole.
};

// The access that files and folders get on a remote. If the remote's settings name a group,
// everything is also given to that group.
struct RemoteAccess {
  std::uint32_t others = 0;  // A folder's mode bits for the group and for everyone.
  bool read_only = false;    // Whether files are read-only even for their owner.
};

struct ListOptions {
  std::size_t depth = 0;  // The most names that a listed path may have; 0 for any number.
  // If this is set, files with other names are left out, and so are folders that cannot be read.
  std::string file_name;
  bool follows_links_out = false;  // Lists a link that leaves the folder as what it leads to.
};

// Is called with the number of bytes that have moved since the last call. It can stop the transfer
// by throwing.
using Meter = std::function<void(std::uint64_t bytes)>;

// The operations on one remote. An implementation drives the system's own programs, and tries again
// a few times if the connection breaks. Remote paths are tidy and begin with a slash. Several tasks
// may use one Transport at once.
class Transport {
 public:
  explicit Transport(Remote remote) : remote_(std::move(remote)) {}
  virtual ~Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;

  const Remote& remote() const { return remote_; }
  // The location that a user would type for `path`, such as "mover:/work/a" or "lumio:a".
  virtual std::string describe(const std::string& path) const = 0;

  // Whether the remote has folders, links, modes and renames, and can continue a partial file. If
  // not, it is an object store: it holds only files, and each of them appears whole.
  virtual bool is_file_system() const = 0;
  // What the modification times in the remote's listings are good for.
  virtual FileClock clock() const = 0;

  // Returns why the transport cannot handle `path`, or the empty string if it can. The path is
  // either a location of its own, or that of a file in a FileBatch.
  virtual std::string objection_to(const std::string& path, bool is_location) const = 0;

  // Lists names, types, sizes, modification times and link targets. Returns nothing if there is no
  // such folder.
  virtual std::optional<Contents> list(const std::string& folder, const ListOptions& options) = 0;
  // Returns nothing unless `path` is a file or a link to a file. The entry's path is the last name.
  virtual std::optional<Entry> find_file(const std::string& path) = 0;

  // Creates the folders and links `entries` in `folder`, which must exist.
  virtual void lay_out(const std::string& folder, const std::vector<Entry>& entries,
                       RemoteAccess access) = 0;

  // Copy the files to the remote, and from it. Both return false if the connection broke and they
  // continued partial files, whose first parts they have then not checked. With
  // Existing::kContinued, send() leaves an object that is in an object store as it is.
  virtual bool send(const FileBatch& batch, Existing existing, RemoteAccess access,
                    const Meter& meter) = 0;
  virtual bool fetch(const FileBatch& batch, Existing existing, const Meter& meter) = 0;

  // Whether sending or fetching the files at `path` compares their hashes, and not only sizes.
  virtual bool checks_hashes(const std::string& path) = 0;

  // Returns the sorted paths of the files whose bytes differ between the two sides. Unless
  // `reads_back` is set, a hash that the remote has stored for a file is trusted.
  virtual std::vector<std::string> differing(const FileBatch& batch, bool reads_back) = 0;

  // Makes everything that was sent to `path` durable, if the remote can be asked to.
  virtual void sync(const std::string& path) = 0;
  // Makes the name `path` durable in its parent folder.
  virtual void sync_name(const std::string& path) = 0;

  // Renames `from` durably. Returns false if that fails, for example because `to` is taken. With
  // `replaces`, a folder replaces an empty folder, and a file replaces a file. Requires:
  // is_file_system().
  virtual bool rename(const std::string& from, const std::string& to, bool replaces) = 0;

  // Moves the files at `paths` from the folder `from` to the folder `to`, each over any file that
  // is there. Does not sync, and throws if a file cannot be moved. Requires: their folders exist,
  // and the transport can take each path as a location.
  virtual void move_files(const std::string& from, const std::string& to,
                          const std::vector<std::string>& paths) = 0;

  // Removes a file, or a folder with everything in it.
  virtual void remove(const std::string& path, FileType type) = 0;

 private:
  const Remote remote_;
};

// A transport does not connect before its first operation.
std::unique_ptr<Transport> make_ssh_transport(Context& context, Remote remote);
std::unique_ptr<Transport> make_rclone_transport(Context& context, Remote remote);

}  // namespace stage
