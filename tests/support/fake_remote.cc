#include "support/fake_remote.h"

#include <algorithm>
#include <cerrno>
#include <deque>
#include <filesystem>
#include <utility>

#include "core/base/text.h"
#include "core/remotes/temp_folder.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

using Node = FakeRemote::Node;
using NodePointer = std::shared_ptr<Node>;
using Visit = std::function<bool(const std::string& path, const Node& node)>;

NodePointer find_below(NodePointer node, const std::string& path) {
  for (const std::string& name : split_path(path)) {
    if (!node || !node->children.contains(name)) return nullptr;
    node = node->children.at(name);
  }
  return node;
}

NodePointer make_folders_below(NodePointer node, const std::string& path) {
  for (const std::string& name : split_path(path)) {
    NodePointer& child = node->children[name];
    if (!child) child = std::make_shared<Node>();
    node = child;
  }
  return node;
}

// Goes into a folder only if `visit` returns true for it.
void visit_below(const Node& folder, const std::string& path, const Visit& visit) {
  for (const auto& [name, child] : folder.children) {
    if (visit(join(path, name), *child)) visit_below(*child, join(path, name), visit);
  }
}

NodePointer deep_copy(const Node& node) {
  auto copy = std::make_shared<Node>(node);
  for (auto& child : copy->children) child.second = deep_copy(*child.second);
  return copy;
}

void drop_empty_folders(Node& folder) {
  for (auto& child : folder.children) drop_empty_folders(*child.second);
  std::erase_if(folder.children, [](const auto& child) {
    return child.second->type == FileType::kFolder && child.second->children.empty();
  });
}

void mark_synced(Node& node) {
  node.is_synced = true;
  for (auto& child : node.children) mark_synced(*child.second);
}

Entry entry_of(const std::string& path, const Node& node) {
  Entry entry{.path = path, .type = node.type};
  entry.permissions.mode = node.is_executable ? 0700 : 0600;
  if (node.type == FileType::kLink) entry.target = node.bytes;
  if (entry.is_file()) entry.stamp = {.size = node.bytes.size(), .mtime_ns = node.mtime_ns};
  return entry;
}

std::string bytes_between(const File& file, std::uint64_t from, std::uint64_t to) {
  std::string bytes(to - from, '\0');
  bytes.resize(file.read(from, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

}  // namespace

class FakeRemote::FakeTransport final : public Transport {
 public:
  FakeTransport(FakeRemote& far, Context& context, const Remote& remote)
      : Transport(remote),
        far_(far),
        context_(context),
        token_(far.disguises_writer ? "1-2-3-4-5" : process_token()) {}

  std::string describe(const std::string& path) const override {
    return remote().name + ":" + path;
  }
  bool is_file_system() const override { return far_.kind == kFileSystem; }
  FileClock clock() const override { return FileClock::kRemote; }
  std::string objection_to(const std::string&, bool) const override { return ""; }

  std::optional<Contents> list(const std::string& folder, const ListOptions& options) override {
    std::optional<Contents> listed;
    perform("list", folder, [&] {
      const NodePointer top = find(folder);
      if (!top || top->type != FileType::kFolder) return;
      std::deque<Entry> entries;
      visit_below(*top, "", [&](const std::string& path, const Node& node) {
        if (node.type == FileType::kFolder || options.file_name.empty() ||
            name_of(path) == options.file_name)
          entries.push_back(entry_of(replace_all(path, token_, process_token()), node));
        return split_path(path).size() != options.depth;
      });
      if (is_file_system() || !entries.empty()) listed.emplace(std::move(entries));
    });
    return listed;
  }

  std::optional<Entry> find_file(const std::string& path) override {
    std::optional<Entry> entry;
    perform("find_file", path, [&] {
      if (const NodePointer file = file_at(path)) entry = entry_of(name_of(path), *file);
    });
    return entry;
  }

  void lay_out(const std::string& folder, const std::vector<Entry>& entries,
               RemoteAccess) override {
    if (!is_file_system() || entries.empty()) return;
    perform("lay_out", folder, [&] {
      const NodePointer top = enter(folder);
      for (const Entry& entry : entries) {
        const NodePointer node = make_folders_below(top, stored(entry.path));
        node->type = entry.type;
        node->bytes = entry.target;
        if (&entry == &entries[entries.size() / 2]) reach("lay_out", folder, Point::kHalfWay);
      }
    });
  }

  bool send(const FileBatch& batch, Existing existing, RemoteAccess, const Meter& meter) override {
    perform("send", batch.there, [&] {
      const NodePointer top = is_file_system() ? enter(batch.there) : nullptr;
      for (const Entry* entry : batch.files) {
        const File file = context_.disk.open_to_read(join(batch.here, entry->path), Links::kFollow);
        const std::uint64_t bytes =
            top ? send_file(file, top, entry->path, existing)
                : send_object(file, join(batch.there, entry->path), existing);
        if (meter) meter(bytes);
      }
    });
    return true;
  }

  bool fetch(const FileBatch& batch, Existing existing, const Meter& meter) override {
    perform("fetch", batch.there, [&] {
      const Folder top = context_.disk.open_folder(batch.here);
      for (const Entry* entry : batch.files) {
        const std::string path = join(batch.there, entry->path);
        const NodePointer file = file_at(path);
        if (!file && is_file_system()) throw Error::from_errno(ENOENT, "read", describe(path));
        const std::uint64_t bytes = file ? fetch_file(*file, top, entry->path, existing) : 0;
        if (meter) meter(bytes);
      }
    });
    return true;
  }

  bool checks_hashes(const std::string& path) override {
    if (!is_file_system()) perform("checks_hashes", path, [] {});
    return true;
  }

  std::vector<std::string> differing(const FileBatch& batch, bool) override {
    std::vector<std::string> paths;
    perform("differing", batch.there, [&] {
      for (const Entry* entry : batch.files) {
        const NodePointer node = file_at(join(batch.there, entry->path));
        if (!node || !has_bytes(context_.disk, join(batch.here, entry->path), node->bytes))
          paths.push_back(entry->path);
      }
    });
    std::ranges::sort(paths);
    return paths;
  }

  void sync(const std::string& path) override {
    if (is_file_system()) perform("sync", path, [&] { mark_synced(*must_find(path)); });
  }

  void sync_name(const std::string& path) override {
    if (is_file_system()) perform("sync_name", path, [] {});
  }

  bool rename(const std::string& from, const std::string& to, bool replaces) override {
    STAGE_CHECK(is_file_system());
    bool has_worked = false;
    perform("rename", from, [&] { has_worked = move(from, to, replaces); });
    return has_worked && !far_.loses_answers_to_renames;
  }

  void move_files(const std::string& from, const std::string& to,
                  const std::vector<std::string>& paths) override {
    perform("move_files", from, [&] {
      for (const std::string& path : paths) {
        if (!is_file_system() && !find(join(from, path))) continue;
        if (!is_file_system()) make_folders_below(far_.root_, stored(parent_of(join(to, path))));
        if (!move(join(from, path), join(to, path), true))
          throw Error(Failure::kIo, "cannot move " + describe(join(from, path)));
        reach("move_files", from, Point::kHalfWay);
      }
    });
  }

  void remove(const std::string& path, FileType) override {
    perform("remove", path, [&] {
      const NodePointer node = is_file_system() ? must_find(path) : find(path);
      if (node && !node->children.empty()) {
        node->children.erase(node->children.begin());
        reach("remove", path, Point::kHalfWay);
      }
      far_.erase(stored(path));
    });
  }

 private:
  void reach(const char* operation, const std::string& path, Point::Phase phase) {
    if (!is_file_system()) drop_empty_folders(*far_.root_);
    // The function may clear the member that holds it.
    if (const auto call = far_.at_each_point) call({operation, path, phase});
  }

  void perform(const char* operation, const std::string& path, const std::function<void()>& work) {
    reach(operation, path, Point::kBefore);
    work();
    reach(operation, path, Point::kAfter);
  }

  std::string stored(const std::string& path) const {
    return replace_all(path, process_token(), token_);
  }

  NodePointer find(const std::string& path) const { return far_.find(stored(path)); }

  NodePointer must_find(const std::string& path) const {
    NodePointer node = find(path);
    if (!node) throw Error::from_errno(ENOENT, "find", describe(path));
    return node;
  }

  NodePointer file_at(const std::string& path) const {
    NodePointer node = find(path);
    if (node && node->type == FileType::kLink)
      node = find((std::filesystem::path(parent_of(path)) / node->bytes).lexically_normal());
    return node && node->type == FileType::kFile ? node : nullptr;
  }

  // rsync creates its destination folder but no parent of it, and then works from inside it.
  NodePointer enter(const std::string& folder) const {
    return make_folders_below(must_find(parent_of(folder)), stored(name_of(folder)));
  }

  static bool has_bytes(const Folder& folder, const std::string& path, const std::string& bytes) {
    const std::optional<File> file = folder.find_file(path, Links::kFollow);
    return file && bytes_between(*file, 0, bytes.size() + 1) == bytes;
  }

  bool move(const std::string& from, const std::string& to, bool replaces) {
    const NodePointer node = find(from);
    const NodePointer parent = find(parent_of(to));
    const NodePointer taken = find(to);
    if (!node || !parent) return false;
    if (taken && (!replaces || !taken->children.empty() ||
                  (taken->type == FileType::kFolder) != (node->type == FileType::kFolder)))
      return false;
    parent->children[stored(name_of(to))] = node;
    far_.erase(stored(from));
    return true;
  }

  std::uint64_t send_file(const File& file, const NodePointer& top, const std::string& path,
                          Existing existing) {
    const FileStatus status = file.status();
    const NodePointer parent = make_folders_below(top, stored(parent_of(path)));
    const std::string name = stored(name_of(path));
    NodePointer node = existing == Existing::kContinued ? find_below(parent, name) : nullptr;
    if (node && node->bytes.size() >= status.stamp.size) return 0;
    if (!node) node = std::make_shared<Node>(Node{.type = FileType::kFile});
    if (existing == Existing::kContinued) parent->children[name] = node;
    const std::uint64_t start = node->bytes.size();
    const std::uint64_t middle = (start + status.stamp.size) / 2;
    const auto write = [&](std::uint64_t from, std::uint64_t to) {
      const std::string bytes = bytes_between(file, from, to);
      node->bytes.resize(std::max<std::uint64_t>(node->bytes.size(), to));
      node->bytes.replace(from, bytes.size(), bytes);
      node->is_synced = false;
      far_.touch(*node);
    };
    write(start, middle);
    reach("send", path, Point::kHalfWay);
    if (middle < status.stamp.size) write(middle, status.stamp.size);
    node->is_executable = (status.mode & 0100) != 0;
    if (existing == Existing::kReplaced) parent->children[name] = node;
    return status.stamp.size - start;
  }

  // rclone gives up an upload whose source changes meanwhile, so an object is never a mix.
  std::uint64_t send_object(const File& file, const std::string& path, Existing existing) {
    if (existing == Existing::kContinued && find(path)) return 0;
    const std::string bytes = bytes_between(file, 0, file.status().stamp.size);
    reach("send", path, Point::kHalfWay);
    far_.put(stored(parent_of(path)), {{stored(name_of(path)), bytes}});
    return bytes.size();
  }

  std::uint64_t fetch_file(const Node& node, const Folder& top, const std::string& path,
                           Existing existing) {
    make_private_folders(top, parent_of(path));
    std::optional<FileStatus> present = top.status_of(path);
    if (present && existing == Existing::kContinued &&
        (is_file_system() ? present->stamp.size >= node.bytes.size()
                          : has_bytes(top, path, node.bytes)))
      return 0;
    if (present && (existing == Existing::kReplaced || !is_file_system())) {
      top.remove_file(path);
      present.reset();
    }
    File file = present ? top.open_to_write(path) : top.create_file(path, 0600);
    const std::uint64_t start = present ? present->stamp.size : 0;
    const std::uint64_t size = node.bytes.size();
    const std::uint64_t middle = (start + size) / 2;
    const auto write = [&](std::uint64_t from, std::uint64_t to) {
      file.write(from, std::string_view(node.bytes).substr(from, to - from));
      far_.bytes_fetched += to - from;
    };
    write(start, middle);
    reach("fetch", path, Point::kHalfWay);
    write(middle, size);
    file.close();
    return size - start;
  }

  FakeRemote& far_;
  Context& context_;
  const std::string token_;  // Stands for this process in the names on the remote.
};

std::shared_ptr<Transport> FakeRemote::open_transport(Context& context, const Remote& remote) {
  return std::make_shared<FakeTransport>(*this, context, remote);
}

std::shared_ptr<Node> FakeRemote::find(const std::string& path) const {
  return find_below(root_, path);
}

void FakeRemote::touch(Node& file) { file.mtime_ns = ++seconds_ * std::nano::den; }

void FakeRemote::put(const std::string& path, const Sample& tree) {
  const NodePointer top = make_folders_below(root_, path);
  for (const auto& [name, value] : tree) {
    Node& node = *make_folders_below(top, name);
    if (value == kAFolder) continue;
    const bool is_link = value.starts_with(link_to(""));
    node.type = is_link ? FileType::kLink : FileType::kFile;
    node.bytes = value.substr(is_link ? link_to("").size() : 0);
    node.is_synced = true;
    touch(node);
  }
}

void FakeRemote::erase(const std::string& path) const {
  if (const NodePointer parent = find(parent_of(path))) parent->children.erase(name_of(path));
}

Sample FakeRemote::get(const std::string& path) const {
  Sample tree;
  const Visit add = [&](const std::string& name, const Node& node) {
    if (name == kStateFolder) return false;
    if (node.type == FileType::kFile) tree[name] = node.is_synced ? node.bytes : "<not synced>";
    if (node.type == FileType::kLink) tree[name] = link_to(node.bytes);
    if (node.type == FileType::kFolder && !name.empty()) tree[name] = kAFolder;
    return true;
  };
  if (const NodePointer top = find(path); top && add("", *top)) visit_below(*top, "", add);
  return tree;
}

void FakeRemote::save() { saved_ = deep_copy(*root_); }

void FakeRemote::restore() { root_ = deep_copy(*saved_); }

}  // namespace stage
