#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "io/engine/request.h"
#include "support/scratch.h"

namespace stage {

// Records the requests of one or more commands, and finds where a power cut could break a promise.
//
// It assumes only what POSIX grants. A change to a file, or to the names in a folder, is durable
// once a sync of that very file or folder has succeeded which began after the change had ended.
// Bytes that a failed sync was to cover are lost until they are written again.
//
// | Moment                           | What must be durable                                   |
// |----------------------------------|--------------------------------------------------------|
// | A journal is written             | The pieces that it lists, its name, its earlier lines  |
// | Anything is made, if be_strict() | The lasting folders that were made before              |
// | Something gets its lasting name  | All of it; for a folder, all else that lasts too       |
// | promise_journals()               | Every journal                                          |
// | promise_everything()             | All that lasts                                         |
//
// Everything lasts except drafts, claims and temporary files.
class WriteHistory {
 public:
  // `source` is the tree that is copied, by which the numbers in a journal are read.
  WriteHistory(std::string site, const Sample& source, bool trusts_syncfs);

  // For Spy::before and Spy::after.
  void begin(const Request& request);
  void end(const Request& request);

  // Another process that finds a folder relies on it, so its maker syncs it at once.
  void be_strict() { is_strict_ = true; }

  void promise_everything();
  void promise_journals();

  // The paths of the syncs that had anything to cover, by their numbers. Claims are left out.
  std::map<std::size_t, std::string> syncs() const;
  std::size_t journaled_pieces() const { return journaled_pieces_; }

  // The broken promises; or those that there would be, had the sync `left_out` not been made, nor
  // those that repeat it in case another process was killed before making it.
  std::vector<std::string> broken_promises(std::optional<std::size_t> left_out = {}) const;

 private:
  using Moment = std::uint64_t;
  using Object = std::size_t;  // A file or folder. Unlike an inode number, it is never reused.
  static constexpr Object kWholeFileSystem = 0;

  struct Range {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };
  struct Change {
    Object object = 0;
    std::string name;  // In a folder. Empty for a change to the object itself.
    Range written;
    Moment ended = 0;
  };
  struct Sync {
    Object object = 0;
    std::string path;
    Moment began = 0;
    Moment ended = 0;
    bool succeeded = false;
  };
  struct Promise {
    std::string text;
    Moment moment = 0;
    Object object = 0;
    std::optional<std::string> only_name;
    std::optional<Range> only_bytes;
  };

  Object object_at(const std::string& path, bool is_new = false);
  void change_name(const std::string& path);
  void promise(const std::string& path, const std::string& when,
               std::optional<std::string> only_name = {}, std::optional<Range> only_bytes = {});
  void promise_name(const std::string& path, const std::string& when);
  void promise_tree(const std::string& path, const std::string& when);
  void promise_for_journal(const std::string& path, const std::string& lines);
  bool covers(const Sync& sync, const Change& change) const;
  bool is_durable(const Change& change, Moment moment, const std::set<std::size_t>& left_out) const;
  bool is_kept(const Promise& promise, const std::set<std::size_t>& left_out) const;

  const std::string site_;
  const bool trusts_syncfs_;
  std::vector<std::pair<std::string, Range>> pieces_;
  bool is_strict_ = false;
  std::vector<std::string> new_folders_;
  Moment now_ = 0;
  Object last_object_ = kWholeFileSystem;
  std::map<std::uint64_t, Object> by_inode_;
  std::map<const Request*, Moment> began_;
  std::map<Object, std::string> journals_;
  std::size_t journaled_pieces_ = 0;
  std::vector<Change> changes_;
  std::vector<Sync> syncs_;
  std::vector<Promise> promises_;
};

}  // namespace stage
