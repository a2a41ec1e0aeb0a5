#include "support/write_history.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <sstream>
#include <utility>

#include "io/base/path.h"
#include "io/fs/bulk_file.h"
#include "support/spy_engine.h"

namespace stage {
namespace {

namespace fs = std::filesystem;

bool has(const std::string& path, const char* part) { return path.find(part) != std::string::npos; }

// Claims, leases, turns to update and the ledger speak only to running jobs, an empty trash says
// nothing, and a label only saves reading. `path` may be a name alone.
bool is_advisory(const std::string& path) {
  const auto is_in = [&](const std::string& section) {
    return path == section || has(path, ("/.stage/" + section).c_str());
  };
  return has(path, ".stage-claim-") || has(path, "~1~") || is_in("space") || is_in("holds") ||
         name_of(path) == "trash" || name_of(path) == "updates";
}

bool lasts(const std::string& path) {
  return !has(path, ".stage-draft-") && !is_advisory(path) && !has(path, ".new-");
}

bool is_journal(const std::string& path) {
  return name_of(path) == "journal" && name_of(parent_of(path)).starts_with(".stage-draft-");
}

// One that is being taken over is in the journal before it is moved.
std::string file_in_draft(const std::string& draft, const std::string& file) {
  std::error_code none;
  for (const fs::path& earlier : fs::directory_iterator(draft + "/taken", none)) {
    if (fs::exists(earlier / "taken-item" / file)) return earlier / "taken-item" / file;
  }
  return draft + "/item/" + file;
}

bool creates(const Request& request) {
  return request.op == Op::kMakeFolder ||
         (request.op == Op::kOpen && (request.flags & O_CREAT) != 0);
}

bool moves(const Request& request) { return request.op == Op::kRename || request.op == Op::kLink; }

}  // namespace

WriteHistory::WriteHistory(std::string site, const Sample& source, bool trusts_syncfs)
    : site_(std::move(site)), trusts_syncfs_(trusts_syncfs) {
  for (const auto& [path, bytes] : source) {
    if (bytes == kAFolder || bytes.starts_with(link_to(""))) continue;
    for (std::uint64_t at = 0; at < bytes.size(); at += kPieceBytes) {
      pieces_.emplace_back(path, Range{at, std::min(kPieceBytes, bytes.size() - at)});
    }
  }
}

void WriteHistory::begin(const Request& request) {
  began_[&request] = ++now_;
  if (request.op != Op::kWrite && !creates(request) && !moves(request)) return;
  const std::string path = path_behind(request.fd, request.name);
  if (request.op == Op::kWrite && is_journal(path)) {
    promise_for_journal(path, {static_cast<const char*>(request.data), request.size});
  } else if (creates(request) && is_strict_) {
    for (const std::string& folder : std::exchange(new_folders_, {})) {
      promise(folder, "before " + path + " is made", "");
      promise_name(folder, "before " + path + " is made");
    }
  } else if (moves(request)) {
    const std::string target = path_behind(request.other_fd, request.other_name);
    if (!lasts(target)) return;
    promise_tree(path, "when " + target + " appears");
    if (fs::is_directory(path)) promise_tree(site_, "when " + target + " appears");
  }
}

void WriteHistory::end(const Request& request) {
  const Moment began = began_.extract(&request).mapped();
  ++now_;
  const auto path = [&] { return path_behind(request.fd, request.name); };
  if (request.op == Op::kSync || request.op == Op::kSyncFileSystem) {
    const Object object = request.op == Op::kSync ? object_at(path()) : kWholeFileSystem;
    syncs_.push_back({object, path(), began, now_, request.result == 0});
  }
  if (request.result < 0) return;
  switch (request.op) {
    case Op::kOpen:
    case Op::kMakeFolder:
      if (!creates(request)) return;
      if (request.op == Op::kMakeFolder && lasts(path())) new_folders_.push_back(path());
      changes_.push_back({.object = object_at(path(), true), .ended = now_});
      return change_name(path());
    case Op::kMakeSymlink:
      object_at(path(), true);  // It cannot be synced by itself.
      return change_name(path());
    case Op::kRename:
    case Op::kLink:
      return change_name(path_behind(request.other_fd, request.other_name));
    case Op::kWrite:
      return changes_.push_back({object_at(path()),
                                 "",
                                 {request.offset, static_cast<std::uint64_t>(request.result)},
                                 now_});
    case Op::kAllocate:
    case Op::kResize:
    case Op::kSetMode:
    case Op::kSetGroup:
    case Op::kSetAttribute:
      return changes_.push_back({.object = object_at(path()), .ended = now_});
    default:
      return;
  }
}

void WriteHistory::promise_everything() {
  ++now_;
  promise_tree(site_, "at exit");
}

void WriteHistory::promise_journals() {
  for (const auto& [object, path] : journals_)
    promises_.push_back({path + " at exit", ++now_, object});
}

WriteHistory::Object WriteHistory::object_at(const std::string& path, bool is_new) {
  struct stat status{};
  if (::lstat(path.c_str(), &status) != 0) return ++last_object_;
  Object& object = by_inode_[status.st_ino];
  if (is_new || object == kWholeFileSystem) object = ++last_object_;
  return object;
}

void WriteHistory::change_name(const std::string& path) {
  changes_.push_back({.object = object_at(parent_of(path)), .name = name_of(path), .ended = now_});
}

void WriteHistory::promise(const std::string& path, const std::string& when,
                           std::optional<std::string> only_name, std::optional<Range> only_bytes) {
  promises_.push_back({join(path, only_name.value_or("")) + " " + when, now_, object_at(path),
                       std::move(only_name), only_bytes});
}

void WriteHistory::promise_name(const std::string& path, const std::string& when) {
  promise(parent_of(path), when, name_of(path));
}

void WriteHistory::promise_tree(const std::string& path, const std::string& when) {
  promise(path, when);
  if (!fs::is_directory(fs::symlink_status(path))) return;
  for (const fs::path& entry : fs::directory_iterator(path)) {
    if (lasts(entry.filename()) && !is_advisory(entry)) promise_tree(entry, when);
  }
}

void WriteHistory::promise_for_journal(const std::string& path, const std::string& lines) {
  const std::string when = "when the journal is written";
  promise_name(path, when);
  promise_name(parent_of(path), when);
  if (!journals_.emplace(object_at(path), path).second) promise(path, when);
  if (!fs::exists(parent_of(path) + "/item")) return;  // Published: there is nothing to resume.
  std::istringstream text(lines);
  for (std::string line; std::getline(text, line);) {
    if (line.starts_with("stage-journal")) continue;
    const auto& [file, range] = pieces_.at(std::stoul(line));
    promise(file_in_draft(parent_of(path), file), "when the journal lists " + line, {}, range);
    ++journaled_pieces_;
  }
}

bool WriteHistory::covers(const Sync& sync, const Change& change) const {
  return sync.began > change.ended &&
         (sync.object == change.object || (sync.object == kWholeFileSystem && trusts_syncfs_));
}

bool WriteHistory::is_durable(const Change& change, Moment moment,
                              const std::set<std::size_t>& left_out) const {
  for (std::size_t i = 0; i < syncs_.size() && syncs_[i].ended < moment; ++i) {
    if (left_out.contains(i) || !covers(syncs_[i], change)) continue;
    if (syncs_[i].succeeded) return true;
    if (change.written.size > 0) return false;
  }
  return false;
}

bool WriteHistory::is_kept(const Promise& promise, const std::set<std::size_t>& left_out) const {
  std::map<std::uint64_t, const Change*> last_writes;  // By offset.
  for (const Change& change : changes_) {
    if (change.object != promise.object || change.ended > promise.moment) continue;
    if (promise.only_name ? change.name != promise.only_name : !lasts(change.name)) continue;
    if (change.written.size > 0) {
      last_writes[change.written.offset] = &change;
    } else if (!promise.only_bytes && !is_durable(change, promise.moment, left_out)) {
      return false;
    }
  }
  const Range range = promise.only_bytes.value_or(Range{0, UINT64_MAX});
  std::uint64_t bytes = 0;
  for (const auto& [offset, write] : last_writes) {
    if (offset < range.offset || offset - range.offset >= range.size) continue;
    if (!is_durable(*write, promise.moment, left_out)) return false;
    bytes += write->written.size;
  }
  return !promise.only_bytes || bytes == range.size;
}

std::map<std::size_t, std::string> WriteHistory::syncs() const {
  std::map<std::size_t, std::string> paths;
  for (std::size_t i = 0; i < syncs_.size(); ++i) {
    const bool has_work = std::ranges::any_of(changes_, [&](const Change& change) {
      return covers(syncs_[i], change) && !is_advisory(change.name) &&
             !is_durable(change, syncs_[i].began, {});
    });
    if (has_work && !is_advisory(syncs_[i].path)) paths[i] = syncs_[i].path;
  }
  return paths;
}

std::vector<std::string> WriteHistory::broken_promises(std::optional<std::size_t> left_out) const {
  std::set<std::size_t> unmade;
  if (left_out) {
    const std::map<std::size_t, std::string> with_work = syncs();
    for (std::size_t i = *left_out; i < syncs_.size(); ++i) {
      const bool repeats = syncs_[i].object == syncs_[*left_out].object && !with_work.contains(i);
      if (i == left_out || repeats) unmade.insert(i);
    }
  }
  std::vector<std::string> broken;
  for (const Promise& promise : promises_) {
    if (!is_kept(promise, unmade)) broken.push_back("not durable: " + promise.text);
  }
  return broken;
}

}  // namespace stage
