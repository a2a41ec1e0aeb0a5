#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/items/contents.h"
#include "core/tiers/context.h"

namespace stage {

// Some files of a tree, and where that tree lies on each side. Links to them are followed.
struct Load {
  std::string here;
  std::string there;
  std::vector<const Entry*> files;
};

// What becomes of a file that the receiving side has already.
enum class Existing : std::uint8_t {
  kContinued,  // It is taken for the beginning of the right one.
  kReplaced,   // In one step, once the new one is whole.
};

// What is granted on a remote. Its group, if it has one, is that of all that is put there.
struct RemoteAccess {
  std::uint32_t others = 0;  // A folder's mode bits for the group and for everyone.
  bool read_only = false;    // For files.
};

struct ListOptions {
  std::size_t depth = 0;  // How many names a path may have; 0 for any number.
  // If set, other files are left out, and so are folders that cannot be read.
  std::string file_name;
  bool follows_links_out = false;
};

// Is told of bytes as they move. If it throws, they stop moving.
using Meter = std::function<void(std::uint64_t bytes)>;

// One kind of remote, which is reached by driving the system's programs. Paths there are tidy and
// begin with a slash. A dropped connection is made again a few times. Tasks may share one.
class Transport {
 public:
  explicit Transport(Remote remote) : remote_(std::move(remote)) {}
  virtual ~Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;

  const Remote& remote() const { return remote_; }
  // The location that names `path`: "mover:/work/a", "lumio:a".
  virtual std::string describe(const std::string& path) const = 0;

  // Whether it has folders, links, modes and renames, and can continue a file. If not, it holds
  // only files, each of which appears whole.
  virtual bool is_file_system() const = 0;

  // Why a location, or else a file below one, cannot have this path. Empty if it can.
  virtual std::string objection_to(const std::string& path, bool is_location) const = 0;

  // Names, types, sizes, modification times and link targets. Nothing if there is no such folder.
  virtual std::optional<Contents> list(const std::string& folder, const ListOptions& options) = 0;
  // Nothing unless `path` is a file, or a link to one. The entry has its last name.
  virtual std::optional<Entry> find_file(const std::string& path) = 0;

  // Makes these folders and links in `folder`, which exists.
  virtual void lay_out(const std::string& folder, const std::vector<Entry>& entries,
                       RemoteAccess access) = 0;

  // Both return false if they had to go on from what a broken connection had left.
  virtual bool send(const Load& load, Existing existing, RemoteAccess access,
                    const Meter& meter) = 0;
  virtual bool fetch(const Load& load, Existing existing, const Meter& meter) = 0;

  // Whether sending or fetching the files at `path` compares their hashes, and not only sizes.
  virtual bool checks_hashes(const std::string& path) = 0;

  // The files that do not have the same bytes on both sides. Unless `reads_back`, a hash that the
  // remote keeps for a file will do.
  virtual std::vector<std::string> differing(const Load& load, bool reads_back) = 0;

  // Makes what was sent to `path` durable, as far as that is not so already and can be asked for.
  virtual void sync(const std::string& path) = 0;
  // The same for its name.
  virtual void sync_name(const std::string& path) = 0;

  // Returns false if that fails, as it does if `to` is taken; but with `replaces`, a folder
  // replaces an empty one, and a file a file. Requires: is_file_system().
  virtual bool rename(const std::string& from, const std::string& to, bool replaces) = 0;

  // A folder goes with all in it.
  virtual void remove(const std::string& path, FileType type) = 0;

 private:
  const Remote remote_;
};

// Neither connects before it has to.
std::unique_ptr<Transport> make_ssh_transport(Context& context, Remote remote);
std::unique_ptr<Transport> make_rclone_transport(Context& context, Remote remote);

}  // namespace stage
