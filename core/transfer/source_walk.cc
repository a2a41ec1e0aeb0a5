#include "core/transfer/source_walk.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <map>
#include <set>
#include <utility>

#include "core/base/escape.h"
#include "core/items/originals.h"
#include "core/locations/hub_cache.h"
#include "core/tiers/create.h"
#include "core/transfer/bundler.h"
#include "io/base/path.h"
#include "io/fs/acl.h"
#include "io/fs/links.h"
#include "io/fs/tree.h"

namespace stage {
namespace {

constexpr std::uint64_t kSmallestSparseBytes = std::uint64_t{1} << 20;
constexpr std::size_t kMaxTimesTaken = 1000;

Error refusal(const SourceSpec& spec, const std::string& path, const std::string& why) {
  return {Failure::kDenied,
          "refusing to follow another user's link for " + join(spec.root, path) + ": " + why,
          "replace it with a link of your own, or leave it out with --exclude " +
              shell_quote(name_of(path))};
}

// A real folder whose entries appear under `prefix`: the root, or where a link led.
struct Branch {
  std::string prefix;
  std::string folder;
  Permissions gate = open_gate();   // Who can get here from the source's root.
  std::vector<std::string> passed;  // The folders that held the links on the way here.
};

// Lists a source, deciding for each link whether it stays a link, is followed, or is refused.
class SourceWalk {
 public:
  SourceWalk(Context& context, const SourceSpec& spec, const std::function<void(Entry)>& take)
      : context_(context),
        spec_(spec),
        take_(take),
        originals_(context, spec.root),
        named_(spec.names.begin(), spec.names.end()) {
    for (const std::string& name : named_) {
      if (takes_whole(parent_of(name))) continue;
      for (std::string at = name; !at.empty(); at = parent_of(at))
        on_the_way_[parent_of(at)].insert(name_of(at));
    }
  }

  std::vector<std::string> run() {
    for (const auto& [name, text] : spec_.added_files) {
      take_({.path = name,
             .permissions = {text.starts_with("#!") ? 0755U : 0644U, 0},
             .stamp = {.size = text.size(), .inode = hash(text).low},
             .purge_clock = context_.caller.now()});
    }
    std::vector<std::string> walked;
    for (std::vector<Branch> level{{.folder = spec_.root}}; !level.empty();
         level = std::exchange(unwalked_, {})) {
      std::vector<const Branch*> ways;
      for (const Branch& branch : level) {
        if (on_the_way_.contains(branch.prefix)) {
          ways.push_back(&branch);
          continue;
        }
        walk(open_resolved(context_.disk, branch.folder), context_.depth(),
             [&](const WalkEntry& found) { return visit(branch, found); });
        walked.push_back(branch.folder);
      }
      for_each_index(context_.scheduler, ways.size(), context_.depth(), [&](std::size_t i) {
        visit_named(*ways[i], std::max<std::size_t>(context_.depth() / ways.size(), 1));
      });
    }
    // This is thrown last, so that the caller has seen all that is there.
    if (!absent_.empty()) throw Error::from_errno(ENOENT, "find", *absent_.begin());
    return walked;
  }

 private:
  bool takes_whole(std::string path) const {
    while (!path.empty() && !named_.contains(path)) path = parent_of(path);
    return named_.empty() || !path.empty();
  }

  // A folder above the named paths is never listed, so its other entries may come and go.
  void visit_named(const Branch& branch, std::size_t at_once) {
    const Folder folder = enter_resolved(context_.disk, branch.folder);
    const std::set<std::string>& wanted = on_the_way_.at(branch.prefix);
    const std::vector<std::string> names(wanted.begin(), wanted.end());
    for_each_index(context_.scheduler, names.size(), at_once, [&](std::size_t i) {
      const std::string& name = names[i];
      const std::string path = join(branch.prefix, name);
      const std::optional<FileStatus> status = folder.status_of(name);
      const auto leads_on = [&] {
        return status->type == FileType::kFolder ||
               folder.status_of(name, Links::kFollow).value_or(*status).type == FileType::kFolder;
      };
      if (!status || (on_the_way_.contains(path) && !leads_on())) {
        absent_.insert(folder.path_of(name));
      } else if (visit(branch, {folder, name, name, *status})) {
        unwalked_.push_back({path, folder.path_of(name), branch.gate, branch.passed});
      }
    });
  }

  // Returns whether the entry is a folder that the walk should enter.
  bool visit(const Branch& branch, const WalkEntry& found) {
    const std::string path = join(branch.prefix, found.path);
    if (found.status.type == FileType::kFile && sees_originals() &&
        originals_.packed_at(path) != nullptr) {
      add_packed(path, found);
      return false;
    }
    if (is_state(path, found.status.type) || spec_.filter.excludes(path)) return false;
    if (path == kStateFolder) {
      throw Error(Failure::kUsage,
                  real_path(found) + " has a name that stage needs for its own folder in the copy",
                  "rename it, or leave it out with --exclude /.stage");
    }
    if (found.status.type == FileType::kLink) {
      visit_link(branch, found, path);
      return false;
    }
    if (spec_.filter.takes(path)) check_is_not_planted(found);
    return add(path, found.parent, found.name, found.status, branch.gate);
  }

  bool sees_originals() const { return spec_.names.empty() && !spec_.keeps_packed_files; }

  void add_packed(const std::string& path, const WalkEntry& found) {
    Entry entry = Entry::from_status(path, found.status);
    originals_.reveal(entry);
    if (!spec_.filter.takes(entry.path)) return;
    entry.permissions = permissions_in(open_gate(), found.parent, found.name, found.status);
    take_(std::move(entry));
  }

  // An ACL costs a request, which most walks can do without where the mode gives the group no more
  // than others. A file that is held open may be gone when exact_permissions() asks.
  Permissions permissions_in(const Permissions& gate, const Folder& parent, const std::string& name,
                             const FileStatus& status) const {
    const bool reads_acl = status.type == FileType::kFolder || spec_.holds_files_open ||
                           (status.mode >> 3 & 7 & ~status.mode) != 0;
    return behind(gate, reads_acl ? granted_by(parent, name, status) : granted_by(status, ""));
  }

  bool add(const std::string& path, const Folder& parent, const std::string& name,
           const FileStatus& status, const Permissions& gate) {
    if (status.type != FileType::kFolder && !spec_.filter.takes(path)) return false;
    if (status.type == FileType::kSpecial) {
      context_.reporter.warn("skipping " + parent.path_of(name) +
                             ", which is a socket, FIFO or device");
      return false;
    }
    if (status.type == FileType::kFolder) check_nesting(path);
    Entry entry = Entry::from_status(path, status);
    entry.permissions = permissions_in(gate, parent, name, status);
    // Whether the copy's readers can read the rest is checked where they are known.
    if (gate.is_behind_foreign_link && context_.is_mine(status) &&
        is_private(entry.permissions, status.owner))
      throw refusal(spec_, path, parent.path_of(name) + " is private");
    if (entry.size() >= kSmallestSparseBytes && status.allocated_bytes < entry.size() &&
        parent.open_to_read(name).has_hole_before(entry.size())) {
      entry.hole_bytes = entry.size() - status.allocated_bytes;
    }
    if (entry.is_file() && spec_.is_lone_file() && path == spec_.names.front() &&
        !spec_.keeps_packed_files)
      reveal(parent.open_to_read(name), entry);
    take_(std::move(entry));
    return status.type == FileType::kFolder;
  }

  void check_nesting(const std::string& folder) const {
    if (static_cast<std::size_t>(std::ranges::count(folder, '/')) < Tree::kMaxNesting) return;
    throw Error(Failure::kUsage,
                join(spec_.root, folder) + " is more than " +
                    count_of(Tree::kMaxNesting, "folder") + " deep",
                "flatten it, or leave it out with --exclude");
  }

  void reveal(const File& lone_file, Entry& entry) const {
    try {
      entry = reveal_lone_file(lone_file, entry);
    } catch (const Error& error) {
      if (error.failure() != Failure::kDamaged || !spec_.force) throw;
      context_.reporter.warn(std::string(error.what()) + "; using it anyway");
    }
  }

  void visit_link(const Branch& branch, const WalkEntry& link, const std::string& path) {
    const std::string text = link.parent.read_link(link.name);
    const std::string holder = parent_of(join(branch.folder, link.path));
    ResolvedPath target;
    try {
      target = resolve_path(context_.disk, holder, text);
    } catch (const Error& error) {
      if (error.code() != ELOOP) throw;  // A loop leads nowhere, like a dangling link.
    }
    const bool is_in_place = holder == join(spec_.root, parent_of(path));
    if (!target.status && leads_to_packed_file(link, path, target)) {
      add_link(path, relative_to(relative_to(target.path, spec_.root), parent_of(path)));
    } else if (!target.status) {
      visit_dangling(link, path, text, is_in_place && is_portable_link(path, text));
    } else if (!is_taken(target) && spec_.keeps_links_out) {
      add_link(path, target.path);
    } else if (!is_taken(target)) {
      follow(branch, link, path, text, target);
    } else if (is_in_place && target.link_owners.empty() && is_portable_link(path, text)) {
      add_link(path, text);
    } else {
      const std::string way = relative_to(relative_to(target.path, spec_.root), parent_of(path));
      add_link(path, way.empty() ? "." : way);
    }
  }

  // In a packed item, a link to a packed file dangles, since the file's stored name has a suffix.
  bool leads_to_packed_file(const WalkEntry& link, const std::string& path,
                            const ResolvedPath& target) {
    if (!sees_originals() || !is_within(target.path, spec_.root)) return false;
    const std::string original = relative_to(target.path, spec_.root);
    if (originals_.packed_as(original) == nullptr) return false;
    if (spec_.filter.takes(original) || !spec_.filter.takes(path)) return true;
    throw Error(
        Failure::kUsage,
        real_path(link) + " is a link to the compressed file " + original + ", which is left out",
        "change --include or --exclude to take both the link and the file, or neither");
  }

  void visit_dangling(const WalkEntry& link, const std::string& path, const std::string& text,
                      bool points_inside) {
    if (!spec_.filter.takes(path)) return;
    const std::string what = real_path(link) + " is a link to " + text + ", which does not exist";
    const bool is_kept_inside = points_inside && spec_.keeps_dangling_links;
    if (!is_kept_inside && (looks_like_weights(link.name) || hub_blob_sum(text)) && !spec_.force)
      throw Error(Failure::kDamaged, what, "restore the file, or add --force to copy without it");
    if (is_kept_inside || spec_.keeps_dangling_links_out) {
      add_link(path, text);
    } else {
      context_.reporter.warn("skipping a link: " + what);
    }
  }

  // Whether the source holds `target` under its own path, so that a link to it can stay a link.
  bool is_taken(const ResolvedPath& target) const {
    if (!is_within(target.path, spec_.root) || target.status->type == FileType::kSpecial) {
      return false;
    }
    const std::string path = relative_to(target.path, spec_.root);
    return takes_whole(path) && !is_within(path, kStateFolder) &&
           (path.empty() || spec_.filter.takes(path));
  }

  void add_link(const std::string& path, const std::string& target) {
    if (spec_.filter.takes(path)) take_({.path = path, .type = FileType::kLink, .target = target});
  }

  void follow(const Branch& branch, const WalkEntry& link, const std::string& path,
              const std::string& text, const ResolvedPath& target) {
    const bool is_folder = target.status->type == FileType::kFolder;
    if (!is_folder && !spec_.filter.takes(path)) return;
    const Folder holder = holder_of_target(link, text, target);
    std::vector<std::string> passed = branch.passed;
    passed.push_back(parent_of(join(branch.folder, link.path)));
    if (std::ranges::any_of(passed, [&](const auto& at) { return is_within(at, target.path); })) {
      context_.reporter.warn("skipping " + real_path(link) +
                             ", which is a link to one of its own parent folders");
      return;
    }
    Permissions gate = behind(branch.gate, gate_at(parent_of(target.path)));
    gate.is_behind_foreign_link |= !is_trusted(link, target);
    // Folders that each link twice to the next are a few entries on disk, and billions in a copy.
    if (is_folder && !branch.passed.empty() && ++times_taken_[target.path] > kMaxTimesTaken) {
      throw Error(Failure::kUsage,
                  "links in linked folders lead to " + target.path + " more than " +
                      std::to_string(kMaxTimesTaken) + " times",
                  "leave the links out with --exclude " + shell_quote(link.name));
    }
    if (!add(path, holder, name_of(target.path), *target.status, gate)) return;
    if (!on_the_way_.contains(path)) {
      context_.reporter.warn("copying all of " + target.path + ", because " + real_path(link) +
                             " links to it; use --exclude to leave it out");
    }
    unwalked_.push_back({path, target.path, gate, std::move(passed)});
  }

  // The result is kept, since the links of a download cache all lead into the same few folders.
  Permissions gate_at(const std::string& folder) {
    if (!gates_.contains(folder)) gates_.emplace(folder, gate_of(context_.disk, folder));
    return gates_.at(folder);
  }

  // Opens the target's folder, and checks that nothing was swapped between the lookups of the
  // link's owner, its text and its target.
  Folder holder_of_target(const WalkEntry& link, const std::string& text,
                          const ResolvedPath& target) const {
    const Link again = examine_link(context_.disk, real_path(link));
    Folder holder = enter_resolved(context_.disk, parent_of(target.path));
    const std::optional<FileStatus> status = holder.status_of(name_of(target.path));
    if (again.owner != link.status.owner || again.target != text || !status ||
        status->stamp.inode != target.status->stamp.inode)
      throw ChangedError(real_path(link));
    return holder;
  }

  // Some kernels let a user make a hard link to a file that they cannot read. A teammate could use
  // such a link, like a symbolic one, to have the caller publish a private file.
  void check_is_not_planted(const WalkEntry& found) const {
    const FileStatus& file = found.status;
    if (file.type != FileType::kFile || !context_.is_mine(file) || (file.mode & 044) != 0) return;
    const std::uint32_t owner = found.parent.status().owner;
    if (owner == file.owner || owner == 0 ||
        !may_have_other_names(context_.disk, real_path(found), file))
      return;
    throw Error(Failure::kDenied,
                "refusing to copy " + real_path(found) +
                    ": it is a hard link to a private file of yours, in another user's folder",
                "leave it out with --exclude " + shell_quote(found.name));
  }

  // A link is trusted if it belongs to the caller or to its target's owner. Any other link may be a
  // teammate's way to have the caller publish what only the caller can read.
  bool is_trusted(const WalkEntry& link, const ResolvedPath& target) const {
    const auto may_lead_there = [&](std::uint32_t owner) {
      return owner == context_.caller.user.id || owner == target.status->owner;
    };
    // Links that root made further along are how the site lays out its file systems.
    return may_lead_there(link.status.owner) &&
           std::ranges::all_of(target.link_owners, [&](std::uint32_t owner) {
             return owner == 0 || may_lead_there(owner);
           });
  }

  static std::string real_path(const WalkEntry& found) { return found.parent.path_of(found.name); }

  Context& context_;
  const SourceSpec& spec_;
  const std::function<void(Entry)>& take_;
  Originals originals_;
  const std::set<std::string> named_;
  std::map<std::string, std::set<std::string>> on_the_way_;  // The names taken from each folder.
  std::set<std::string> absent_;
  std::vector<Branch> unwalked_;
  std::map<std::string, Permissions> gates_;
  std::map<std::string, std::size_t> times_taken_;  // For folders behind several links.
};

}  // namespace

bool looks_like_weights(const std::string& name) {
  constexpr std::array kEndings{".safetensors", ".bin",  ".pt",     ".pth", ".ckpt",
                                ".distcp",      ".gguf", ".onnx",   ".npz", ".h5",
                                ".keras",       ".nemo", ".msgpack"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

std::vector<std::string> walk_source(Context& context, const SourceSpec& spec,
                                     const std::function<void(Entry)>& take) {
  const std::function<void(Entry)> take_chosen = [&](Entry entry) {
    if (!entry.is_file() ||
        (!spec.is_dropped_leftover(entry.path) && (!spec.takes_file || spec.takes_file(entry))))
      take(std::move(entry));
  };
  return SourceWalk(context, spec, take_chosen).run();
}

Permissions exact_permissions(const Source& source, Tree& folders, const Entry& entry) {
  if (source.bundler() != nullptr && source.bundler()->makes(entry))
    return source.bundler()->exact_permissions();
  if (!entry.is_file() || entry.form.is_in_shard || source.spec().holds_files_open ||
      source.listing().is_derived(entry))
    return entry.permissions;
  const std::string name = name_of(entry.stored_path());
  const std::shared_ptr<const Folder> folder = folders.folder_holding(entry.path);
  const std::string acl = folder->attribute(kAccessAcl, name);
  if (acl.empty()) return entry.permissions;
  const std::optional<FileStatus> status = folder->status_of(name, Links::kFollow);
  if (!status) throw ChangedError(folder->path_of(name));
  return within(granted_by(*status, acl), entry.permissions);
}

Error foreign_link_refused(const Source& source, const Entry& entry) {
  return refusal(source.spec(), entry.path, "the copy would let more people read the linked file");
}

}  // namespace stage
