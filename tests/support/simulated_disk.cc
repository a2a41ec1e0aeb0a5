#include "support/simulated_disk.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>
#include <utility>

#include "core/base/text.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/process/process_token.h"
#include "support/sandbox.h"

namespace stage {
namespace {

namespace fs = std::filesystem;

struct stat status_at(int fd, const std::string& name) {
  struct stat status{};
  const int flags = name.empty() ? AT_EMPTY_PATH : AT_SYMLINK_NOFOLLOW;
  STAGE_CHECK(::fstatat(fd, name.c_str(), &status, flags) == 0);
  return status;
}

// What this process wrote its name on now seems to be from an earlier boot.
std::string rebooted(const std::string& text) {
  if (text.find(process_token()) == std::string::npos) return text;  // This search is much faster.
  std::string earlier = process_token();
  char& digit = earlier[earlier.find('-') + 1];
  digit = digit == '1' ? '2' : '1';
  return replace_all(text, process_token(), earlier);
}

bool is_sync(Op op) { return op == Op::kSync || op == Op::kSyncFileSystem; }

}  // namespace

SimulatedDisk::SimulatedDisk(std::string root) : root_(std::move(root)) {
  scan(root_);
  first_inodes_ = first_.inodes.size();
  start_over();
}

SimulatedDisk::Node SimulatedDisk::scan(const std::string& path) {
  const Node node = first_.inodes.size();
  first_.inodes.push_back({status_at(AT_FDCWD, path)});
  if (fs::is_symlink(path)) {
    first_.inodes[node].bytes = fs::read_symlink(path);
  } else if (fs::is_directory(path)) {
    for (const fs::path& entry : fs::directory_iterator(path)) {
      const Node child = scan(entry);
      first_.names[{node, entry.filename()}] = child;
    }
  } else {
    first_.inodes[node].bytes = get_file(path);
  }
  return node;
}

SimulatedDisk::Node SimulatedDisk::node_of(int fd, const std::string& name) const {
  return by_inode_.at(status_at(fd, name).st_ino);
}

SimulatedDisk::Slot SimulatedDisk::slot_of(int fd, const std::string& name) const {
  return {node_of(fd, parent_of(name)), name_of(name)};
}

void SimulatedDisk::begin(const Request& request) {
  if (is_sync(request.op)) began_[&request] = now();
}

void SimulatedDisk::end(Request& request) {
  if (request.op == Op::kStat && request.result == 0)
    disguise(*static_cast<struct statx*>(request.data));
  if (!is_following_) return;
  if (is_sync(request.op)) return follow_sync(request, began_.extract(&request).mapped());
  if (request.result < 0) return;
  Change change{.op = request.op};
  if (request.op == Op::kWrite) {
    change.number = request.offset;
    change.bytes.assign(static_cast<const char*>(request.data), request.result);
  } else if (request.op == Op::kAllocate || request.op == Op::kResize) {
    change.number = request.size;
  } else if (request.op == Op::kSetMode) {
    change.number = request.mode;
  } else if (request.op != Op::kSetTimesToNow) {
    return follow_names(request);
  }
  change.node = node_of(request.fd);
  change.status = status_at(request.fd, "");
  log_.push_back(std::move(change));
}

void SimulatedDisk::follow_names(const Request& request) {
  Change change{.op = request.op};
  const bool creates = request.op == Op::kOpen && (request.flags & O_CREAT) != 0;
  if (creates || request.op == Op::kMakeFolder || request.op == Op::kMakeSymlink) {
    change.node = first_.inodes.size();
    change.to = slot_of(request.fd, request.name);
    first_.inodes.push_back({status_at(request.fd, request.name), request.other_name});
    by_inode_[first_.inodes.back().status.st_ino] = change.node;
  } else if (request.op == Op::kRename || request.op == Op::kLink || request.op == Op::kRemove) {
    const Slot slot = slot_of(request.fd, request.name);
    change.node = names_.at(slot);
    if (request.op != Op::kLink) change.from = slot;
    if (request.op != Op::kRemove) {
      change.to = slot_of(request.other_fd, request.other_name);
      change.status = status_at(request.other_fd, request.other_name);
    }
  } else {
    return;
  }
  if (change.from) names_.erase(*change.from);
  if (change.to) names_[*change.to] = change.node;
  log_.push_back(std::move(change));
}

void SimulatedDisk::follow_sync(const Request& request, Moment began) {
  log_.push_back({.op = request.op});
  if (ignores_sync && ignores_sync(path_behind(request.fd))) return;
  const Node node = node_of(request.fd);
  for (Change& change : std::span(log_).first(began)) {
    const bool is_covered =
        request.op == Op::kSyncFileSystem ||
        (change.from || change.to ? (change.from && change.from->first == node) ||
                                        (change.to && change.to->first == node)
                                  : change.node == node);
    if (!is_covered || change.durable_at || change.is_doomed) continue;
    if (request.result == 0) change.durable_at = now();
    change.is_doomed = request.result != 0 && request.result != -EINTR && change.op == Op::kWrite;
  }
}

// Going back in time, a change of names that survives brings along those that it needed.
std::vector<bool> SimulatedDisk::choose(Moment moment, const Survives& survives) const {
  std::vector<bool> chosen(moment);
  std::set<Node> named;
  std::set<Node> emptied;
  std::set<Slot> slots;
  for (Moment at = moment; at-- > 0;) {
    const Change& change = log_[at];
    if (is_sync(change.op)) continue;
    const auto is_needed = [&](const std::optional<Slot>& slot) {
      return slot && (named.contains(change.node) || slots.contains(*slot) ||
                      emptied.contains(slot->first));
    };
    chosen[at] = change.durable_at.value_or(moment + 1) <= moment || is_needed(change.from) ||
                 is_needed(change.to) || survives();
    if (!chosen[at] || (!change.from && !change.to)) continue;
    named.insert(change.node);
    if (change.op == Op::kRemove) emptied.insert(change.node);
    if (change.from) slots.insert(*change.from);
    if (change.to) slots.insert(*change.to);
  }
  return chosen;
}

void SimulatedDisk::cut_power(Moment moment, const Survives& survives) {
  is_following_ = false;
  State state = first_;
  const std::vector<bool> chosen = choose(moment, survives);
  for (Moment at = 0; at < moment; ++at) {
    const Change& change = log_[at];
    auto& [status, bytes] = state.inodes[change.node];
    if (change.status) {
      status.st_mtim = change.status->st_mtim;
      status.st_ctim = change.status->st_ctim;
    }
    if (!chosen[at]) continue;
    if (change.from) state.names.erase(*change.from);
    if (change.to) state.names[*change.to] = change.node;
    if (change.op == Op::kSetMode)
      status.st_mode = (status.st_mode & S_IFMT) | mode_t(change.number);
    if (change.op == Op::kAllocate || change.op == Op::kResize) bytes.resize(change.number);
    if (change.op != Op::kWrite) continue;
    bytes.resize(std::max(bytes.size(), change.number + change.bytes.size()));
    bytes.replace(change.number, change.bytes.size(), change.bytes);
  }
  lay_out(state);
}

void SimulatedDisk::start_over() {
  first_.inodes.resize(first_inodes_);
  names_ = first_.names;
  log_.clear();
  lay_out(first_);
  is_following_ = true;
}

void SimulatedDisk::lay_out(const State& state) {
  for (const fs::path& entry : fs::directory_iterator(root_)) fs::remove_all(entry);
  std::map<Node, std::string> made{{0, root_}};
  lay_out(state, 0, root_, made);
  by_inode_.clear();
  disguises_.clear();
  for (const auto& [node, path] : made) {
    const struct stat& shown = state.inodes[node].status;
    if (!S_ISLNK(shown.st_mode)) ::chmod(path.c_str(), shown.st_mode & ALLPERMS);
    ::utimensat(AT_FDCWD, path.c_str(), std::array{shown.st_atim, shown.st_mtim}.data(),
                AT_SYMLINK_NOFOLLOW);
    const struct stat real = status_at(AT_FDCWD, path);
    by_inode_[real.st_ino] = node;
    disguises_[real.st_ino] = {shown, real.st_ctim};
  }
}

void SimulatedDisk::lay_out(const State& state, Node folder, const std::string& path,
                            std::map<Node, std::string>& made) {
  for (auto name = state.names.lower_bound({folder, ""});
       name != state.names.end() && name->first.first == folder; ++name) {
    const Node node = name->second;
    const auto& [status, bytes] = state.inodes[node];
    const std::string child = join(path, rebooted(name->first.second));
    if (!made.emplace(node, child).second) {
      fs::create_hard_link(made.at(node), child);
    } else if (S_ISLNK(status.st_mode)) {
      fs::create_symlink(bytes, child);
    } else if (S_ISDIR(status.st_mode)) {
      fs::create_directory(child);
      lay_out(state, node, child, made);
    } else {
      put_file(child, rebooted(bytes));
    }
  }
}

// What is laid out is a copy, but must pass for the very same file until it is changed.
void SimulatedDisk::disguise(struct statx& status) const {
  const auto found = disguises_.find(status.stx_ino);
  if (found == disguises_.end()) return;
  const auto& [shown, real_ctime] = found->second;
  status.stx_ino = shown.st_ino;
  if (status.stx_ctime.tv_sec + Sandbox::kCtimeAgeSeconds != real_ctime.tv_sec ||
      status.stx_ctime.tv_nsec != real_ctime.tv_nsec)
    return;
  status.stx_ctime.tv_sec = shown.st_ctim.tv_sec - Sandbox::kCtimeAgeSeconds;
  status.stx_ctime.tv_nsec = static_cast<std::uint32_t>(shown.st_ctim.tv_nsec);
}

}  // namespace stage
