#include "core/transfer/source.h"

#include <algorithm>
#include <cerrno>
#include <set>
#include <utility>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/items/originals.h"
#include "core/items/purged_items.h"
#include "core/items/shard_reader.h"
#include "core/items/version_name.h"
#include "core/locations/hub_cache.h"
#include "core/tiers/create.h"
#include "core/transfer/bundler.h"
#include "core/transfer/source_walk.h"
#include "io/base/path.h"
#include "io/process/process_token.h"
#include "policies/installed_files.h"

namespace stage {
namespace {

constexpr const char* kForceRemedy = "use another copy, or add --force to copy it with the damage";

// Drops the folders that no --include matches, unless they hold something that is taken.
void drop_needless_folders(std::deque<Entry>& entries, const Filter& filter) {
  if (filter.include.empty()) return;
  std::set<std::string> needed;
  for (const Entry& entry : entries) {
    if (!filter.takes(entry.path)) continue;
    for (std::string path = entry.path; !path.empty(); path = parent_of(path)) {
      if (path != entry.path || entry.type == FileType::kFolder) needed.insert(path);
    }
  }
  std::erase_if(entries, [&](const Entry& entry) {
    return entry.type == FileType::kFolder && !needed.contains(entry.path);
  });
}

// Drops Python's compiled files, and each __pycache__ folder that holds nothing else. Those of an
// environment's packages stay, or each node would compile them again.
void drop_python_cache(std::deque<Entry>& entries) {
  InstalledFiles installed;
  for (const Entry& entry : entries) installed.note(entry.path);
  const auto is_dropped = [&](const std::string& path) {
    return is_python_cache(path) && !(path.ends_with(".pyc") && installed.contains(path));
  };
  std::set<std::string> needed;
  for (const Entry& entry : entries) {
    const std::string folder = parent_of(entry.path);
    if (is_python_cache(folder) && !is_dropped(entry.path)) needed.insert(folder);
  }
  std::erase_if(entries, [&](const Entry& entry) {
    return is_dropped(entry.path) && !needed.contains(entry.path);
  });
}

Contents list_source(Context& context, const SourceSpec& spec, std::vector<std::string>& trees) {
  std::deque<Entry> entries;
  trees = walk_source(context, spec, [&](Entry entry) {
    check_limits(spec.root, entries.size(), entry);
    entries.push_back(std::move(entry));
  });
  if (spec.drops_download_leftovers) drop_python_cache(entries);
  drop_needless_folders(entries, spec.filter);
  return without_clashes(std::move(entries));
}

// Whether `path` lies in `folder`. Inodes are compared too, so that a bind mount hides nothing.
bool lies_in(const Folder& disk, std::string path, const std::string& folder) {
  if (is_within(path, folder)) return true;
  const std::optional<FileStatus> outer = disk.status_of(folder);
  for (; outer && path != "/"; path = parent_of(path)) {
    const std::optional<FileStatus> status = disk.status_of(path);
    if (status && status->device == outer->device && status->stamp.inode == outer->stamp.inode &&
        status->type == FileType::kFolder) {
      return true;
    }
  }
  return false;
}

// The entry `path` of `manifest`, or else the link through which a walk has come there, or null.
const Entry* listed_at_or_above(const Contents& manifest, const std::string& path) {
  for (std::string at = path; !at.empty(); at = parent_of(at)) {
    const Entry* listed = manifest.find(at);
    if (listed != nullptr) return at == path || listed->type == FileType::kLink ? listed : nullptr;
  }
  return nullptr;
}

void warn_of_inner_bundles(Context& context, const SourceSpec& spec, const Contents& contents) {
  if (!spec.examine || spec.is_unattended) return;  // Nobody is about to load this copy.
  const std::string mark = std::string("/") + kShardPrefix;
  const auto shard = std::ranges::find_if(contents.entries(), [&](const Entry& entry) {
    return entry.path.find(mark) != std::string::npos &&
           contents.find(join(join(parent_of(entry.path), kStateFolder), kManifestFile)) != nullptr;
  });
  if (shard == contents.entries().end()) return;
  context.reporter.warn(join(spec.location(), parent_of(shard->path)) +
                        " is bundled into tar shards, and is copied that way; to get its files, "
                        "pull that folder by itself");
}

void warn_of_stray_packed_files(Context& context, const std::string& root,
                                const Contents& contents) {
  const auto is_stray = [&](const Entry& entry) {
    if (entry.form.is_packed() || !entry.path.ends_with(suffix_of(Packing::kTensor))) return false;
    for (std::string at = parent_of(entry.path); !at.empty(); at = parent_of(at)) {
      if (contents.find(join(join(at, kStateFolder), kManifestFile)) != nullptr) return false;
    }
    return entry.is_file();
  };
  const auto stray = std::ranges::find_if(contents.entries(), is_stray);
  if (stray == contents.entries().end()) return;
  context.reporter.warn(join(root, stray->path) +
                        " stays compressed, since it is not part of a staged copy; to unpack it, "
                        "copy that file by itself");
}

}  // namespace

SourceSpec SourceSpec::of(const ResolvedLocation& place) {
  if (!place.status) throw place.absence();
  if (place.is_folder()) return {.path = place.path, .root = place.path, .alias = place.alias};
  if (place.status->type != FileType::kFile) {
    throw Error(Failure::kUsage, place.path + " is a socket, FIFO or device",
                "give a file or a folder");
  }
  const std::string name = name_of(place.path);
  return {.path = place.path, .root = parent_of(place.path), .names = {name}, .load_path = name};
}

bool SourceSpec::is_dropped_leftover(const std::string& entry) const {
  return drops_download_leftovers && is_download_leftover(entry);
}

bool SourceSpec::is_lone_file() const {
  return path != root && names.size() == 1 && parent_of(names.front()).empty() &&
         added_files.empty() && lacking.empty();
}

std::string SourceSpec::selection() const {
  if (derive) return std::string(trim(how_derived + " " + filter.describe()));
  if (takes_file) return how_chosen;
  return path == root && !names.empty() ? "loose files" : filter.describe();
}

PurgedError::PurgedError(const std::string& path, const std::vector<std::string>& lost,
                         std::string whole_copy)
    : Error(Error(Failure::kDamaged,
                  path + " has lost files, probably to the purge: " + some_of(lost), kForceRemedy)
                .about(path)),
      whole_copy_(std::move(whole_copy)) {}

Source::Source(Context& context, const SourceSpec& spec)
    : context_(context),
      spec_(spec),
      gate_(gate_of(context.disk, spec.root)),
      listing_(context, context.disk.enter_folder(spec.root), Links::kFollow,
               spec.derive ? Contents() : list()) {
  if (spec.derive) {
    derive();
    return;
  }
  for (const auto& added : spec.added_files)
    listing_.derive(added.first, [&added] { return pieces_of(added.second); });
  if (spec.names.empty())
    item_ = spec.force ? Item::find_usable(context, spec.root) : Item::find(context, spec.root);
  if (spec.names.empty() && !spec.keeps_packed_files) list_members();
  if (contents().files() == 0 && !spec.filter.include.empty() && shards_.damage.agree()) {
    throw Error(Failure::kNotFound,
                "no file in " + spec.path + " matches " + spec.filter.describe(),
                "check the pattern, and quote it so that the shell leaves it alone");
  }
  if (drops_additions()) drop_additions();
  if (spec.holds_files_open) listing_.hold_open();
  if (!spec.names.empty() || spec.force) return;
  if (item_) {
    item_->recall(contents());
    check_against_manifest();
  } else {
    check_without_manifest();
    if (!spec.keeps_packed_files) warn_of_stray_packed_files(context, spec.location(), contents());
  }
}

Source::Source(Context& context, const SourceSpec& spec, Contents listed)
    : context_(context),
      spec_(spec),
      listing_(context, context.disk.enter_folder("/"), Links::kKeep, std::move(listed)),
      is_only_listed_(true),
      has_files_(false) {}

Source::Source(Bundler& bundler, Contents stored)
    : context_(bundler.plain().context_),
      spec_(bundler.plain().spec_),
      gate_(bundler.plain().gate_),
      listing_(context_, bundler.plain().listing_.root().borrow(), Links::kFollow,
               std::move(stored)),
      bundler_(&bundler) {
  listing_.read_through(plain().listing_);
}

Source& Source::plain() { return bundler_ != nullptr ? bundler_->plain() : *this; }

void Source::list_members() {
  for (const std::string& tree : trees_) {
    // Most roots have a small file, and so cost no look at the folders above them.
    if (tree != spec_.root || (!item_ && !has_small_files(contents())))
      check_is_not_inside_a_bundle(context_, tree);
  }
  if (!item_ || !item_->is_bundled()) return warn_of_inner_bundles(context_, spec_, contents());
  Contents tree = item_->read_unbundled();
  const Filter filter = with_link_targets(tree, walked_spec().filter);
  if (!filter.link_targets.empty()) {
    if (!narrowed_) narrowed_.emplace(spec_);
    narrowed_->filter = filter;
    contents() = list_source(context_, *narrowed_, trees_);
  }
  // Additions go before the members come in, which are too many to be listed twice.
  if (drops_additions()) {
    std::deque<Entry> entries = contents().entries();
    std::erase_if(entries, [&](const Entry& entry) {
      return listed_at_or_above(tree, entry.path) == nullptr;
    });
    contents() = Contents(std::move(entries));
  }
  shards_ = unbundle(context_, *item_, std::move(tree), listing_, {filter, !spec_.force});
}

const Contents* Source::whole_shards() const {
  const ShardReader* reader = listing_.shard_reader();
  return reader != nullptr && shards_.has_all && !spec_.force ? &reader->shards() : nullptr;
}

// What was added to a teammate's item may be closed to the caller, or hold links that are refused.
Contents Source::list() {
  try {
    return list_source(context_, spec_, trees_);
  } catch (const Error& error) {
    if (error.failure() != Failure::kDenied || !spec_.drops_additions || spec_.force) throw;
    std::optional<Item> item = Item::find_usable(context_, spec_.root);
    if (!item || !item->is_immutable() || !spec_.names.empty()) throw;
    const Differences state = item->inspect(Reading::kNone);
    if (!state.agree()) throw;
    narrowed_.emplace(spec_).filter.beyond_weights.insert(state.added.begin(), state.added.end());
    return list_source(context_, *narrowed_, trees_);
  }
}

bool Source::drops_additions() const {
  return spec_.drops_additions && !spec_.force && item_ && item_->is_immutable();
}

void Source::drop_additions() {
  const Differences differences = compare_with_manifest();
  const std::vector<std::string>& added = differences.added;
  if (added.empty() || !differences.agree()) return;
  context_.reporter.detail("leaving out what was added to " + spec_.path + ": " + some_of(added));
  std::deque<Entry> entries = contents().entries();
  std::erase_if(entries, [&](const Entry& entry) {
    return item_->contents().find(entry.path) == nullptr &&
           (is_python_cache(entry.path) || std::ranges::binary_search(added, entry.path));
  });
  contents() = Contents(std::move(entries));
}

// An item that has lost its manifest is whole only if it hashes to the id that it was published
// with.
void Source::check_without_manifest() {
  if (!has_lost_manifest(context_, spec_.root)) return;
  if (const std::optional<Publication> published = Publications(context_).at(spec_.root)) {
    if (hash_all() == published->id) return;
    throw PurgedError(spec_.root, {join(kStateFolder, kManifestFile)});
  }
  throw Error(Failure::kDamaged,
              spec_.root + " has lost stage's list of its files, so other files may be missing too",
              kForceRemedy);
}

Digest Source::state() const {
  Xxh128 state;
  state.add_text(spec_.root);
  for (const Entry& entry : listing_.contents().entries()) {
    state.add_text(entry.path).add_number(static_cast<std::uint64_t>(entry.type));
    state.add_text(entry.target).add_number(sighting_of(entry.path, entry.stamp, {}));
  }
  return state.digest();
}

bool Source::is_hashed() { return std::ranges::count(contents().pieces(), kUnhashed) == 0; }

Digest Source::hash_all() {
  listing_.hash(compare(contents(), contents()).unread, {});
  return contents().id();
}

Differences Source::compare_to(const Contents& manifest) const {
  Differences differences = compare(manifest, listing_.contents());
  differences.ignore_python_cache();
  return differences;
}

std::string Source::load_path() const {
  if (input_) return "";
  if (is_packed() && spec_.is_lone_file()) return listing_.contents().entries().front().path;
  return item_ && spec_.filter.describe().empty() ? item_->header().load_path : spec_.load_path;
}

bool Source::is_version_in(const std::string& folder, const std::string& name) const {
  return item_ && (item_->is_immutable() || !item_->is_plain()) &&
         parent_of(spec_.path) == folder && name_without_version(name_of(spec_.path)) == name;
}

void Source::examine() {
  if (is_only_listed_ || input_) return;
  listing_.wait_out_tick();  // So that what is examined is what will be copied.
  if (spec_.examine) examination_ = spec_.examine(*this);
  const auto is_wanted = [&](const std::string& path) { return spec_.filter.takes(path); };
  if (const auto lacking = std::ranges::find_if(spec_.lacking, is_wanted);
      lacking != spec_.lacking.end())
    examination_.damage = {*lacking + " is missing", join(spec_.root, *lacking)};
  if (contents().files() == 0) examination_.damage = {"it holds no files"};
  if (!examination_.damage) return note_what_force_lets_pass();
  report_damage();
}

// Throws the damage that has been found, or only warns of it if the copy is forced.
void Source::report_damage() const {
  const std::string message = spec_.location() + " is not whole: " + examination_.damage.what;
  if (!spec_.force) {
    const std::string& file = examination_.damage.file;
    throw Error(Failure::kDamaged, message,
                "wait if it is still being written, " + std::string(kForceRemedy))
        .about(file.empty() ? spec_.location() : replace_all(file, spec_.path, spec_.location()));
  }
  context_.reporter.warn(message + "; using it anyway");
}

// A forced copy of a published item that has lost or changed files must not pass for whole. This
// goes by the digests that are known so far.
void Source::note_what_force_lets_pass() {
  if (!spec_.force || !spec_.examine || spec_.is_unattended || examination_.damage || !item_ ||
      !item_->is_immutable() || !item_->is_readable())
    return;
  const Contents& listed = item_->unbundled();
  Differences found = compare_to(listed);
  found.extra.clear();
  for (auto* paths : {&found.missing, &found.changed}) {
    std::erase_if(*paths, [&](const std::string& path) {
      return !listed.find(path)->is_file() || !spec_.filter.takes(path) ||
             spec_.is_dropped_leftover(path);
    });
  }
  if (found.agree()) return;
  examination_.damage = {"it has changed since stage wrote it (" + found.describe() + ")"};
  report_damage();
}

void Source::check_in_place() {
  const std::deque<Entry>& entries = contents().entries();
  for_each_index(context_.scheduler, entries.size(), context_.depth(), [&](std::size_t i) {
    if (entries[i].is_file() && !listing_.is_derived(entries[i]))
      listing_.root().open_to_read(entries[i].stored_path(), Links::kFollow);
  });
  if (!item_ || spec_.force) return;
  listing_.hash(compare(item_->contents(), contents()).unread, {});
  check_against_manifest();
}

void Source::check_apart_from(const std::string& destination) const {
  if (!destination.starts_with('/') || !spec_.origin.empty()) return;  // One side is remote.
  const bool overlaps = lies_in(context_.disk, spec_.path, destination) ||
                        std::ranges::any_of(trees_, [&](const std::string& tree) {
                          return lies_in(context_.disk, destination, tree);
                        });
  if (overlaps) {
    throw Error(Failure::kUsage,
                "the source " + spec_.path + " and the destination " + destination + " overlap",
                "choose a destination outside the source");
  }
}

void Source::check_unchanged() {
  if (bundler_ != nullptr) {
    bundler_->check_taken_shards();
    return plain().check_unchanged();
  }
  if (input_) return input_->check_unchanged();
  note_what_force_lets_pass();
  if (!has_files_) {
    if (item_ && !spec_.force) check_against_manifest();
    return;
  }
  std::optional<std::string> changed;
  Differences gained;
  std::size_t seen = 0;
  std::vector<bool> is_there(contents().entries().size());
  const bool is_bundled = listing_.shard_reader() != nullptr;
  for (std::size_t i = 0; is_bundled && i < is_there.size(); ++i) {
    is_there[i] = contents().entries()[i].form.is_in_shard;
    seen += is_there[i] ? 1 : 0;
  }
  const auto see = [&](const Entry& now) {
    const Entry* before = contents().find(now.path);
    if (is_bundled && (before == nullptr || before->form.is_in_shard)) return;
    if (before == nullptr) {
      if (spec_.filter.takes(now.path) && !is_python_cache(now.path))
        gained.extra.push_back(now.path);
      return;
    }
    is_there[contents().index_of(*before)] = true;
    ++seen;
    if (before->type != now.type || before->stamp != now.stamp || before->target != now.target) {
      changed = now.path;
    }
  };
  try {
    walk_source(context_, walked_spec(), see);
  } catch (const Error& error) {
    if (error.failure() != Failure::kNotFound || seen == is_there.size()) throw;
  }
  if (drops_additions()) gained.set_aside_additions(item_->contents());
  if (!gained.extra.empty()) changed = gained.extra.front();
  // If one of several files was replaced, the listing may have mixed two saves.
  const bool has_left = seen < is_there.size() || (changed && contents().files() == 1);
  if (has_left && listing_.held().are_all_unchanged()) return;
  if (seen < is_there.size()) {
    const auto gone = std::ranges::find(is_there, false) - is_there.begin();
    throw Error(Failure::kDamaged,
                join(spec_.root, contents().entries()[gone].path) + " disappeared during the copy",
                "wait until whatever changes the source has finished, then run the command again");
  }
  if (changed) throw ChangedError(join(spec_.root, *changed));
  if (item_ && !spec_.force) check_against_manifest();
}

// The shards and their members need no comparing here, since reading them checks their digests.
Differences Source::compare_large_files() {
  Contents expected;
  Contents found;
  for (const Entry* listed : files_in(item_->contents())) {
    if (shards_.names.contains(listed->path)) continue;
    expected.append(*listed, item_->contents().pieces_of(*listed));
    if (const Entry* file = contents().find(listed->path))
      found.append(*file, contents().pieces_of(*file));
  }
  return compare(expected, found);
}

Differences Source::compare_with_manifest() {
  Differences differences = listing_.shard_reader() != nullptr
                                ? compare_large_files()
                                : compare(item_->contents(), contents());
  const auto is_payload = [&](const std::string& path) {
    // The manifest's links are not compared: the walk may have rewritten, followed or dropped them.
    const Entry* listed = listed_at_or_above(item_->contents(), path);
    if (listed != nullptr && listed->type == FileType::kLink) return false;
    return walked_spec().filter.takes(path) && !spec_.is_dropped_leftover(path);
  };
  for (auto* paths : {&differences.missing, &differences.changed, &differences.extra}) {
    std::erase_if(*paths, [&](const std::string& path) { return !is_payload(path); });
  }
  differences.set_aside_additions(item_->contents());
  std::ranges::copy(shards_.damage.missing, std::back_inserter(differences.missing));
  std::ranges::copy(shards_.damage.changed, std::back_inserter(differences.changed));
  return differences;
}

void Source::check_against_manifest() {
  const Differences differences = compare_with_manifest();
  if (differences.agree()) return;
  const Tier* tier = context_.tier_of(spec_.root);
  if (tier != nullptr && tier->purge_after && !differences.is_edited()) {
    throw PurgedError(spec_.path, differences.missing);
  }
  throw Error(Failure::kDamaged,
              spec_.path + " has changed since stage wrote it (" + differences.describe() + ")",
              "to discard the changes, run: stage verify --repair " +
                  shell_quote(spec_.location()) + "; or add --force to copy it as it is now")
      .about(spec_.location());
}

ManifestHeader Source::header_for(ItemKind kind, ItemForm form) const {
  if (bundler_ != nullptr) {
    ManifestHeader header = bundler_->plain().header_for(kind, form);
    header.bundle = bundler_->rules();
    return header;
  }
  const bool has_members = spec_.origin.empty() && spec_.path != spec_.root &&
                           !spec_.names.empty() && !spec_.is_lone_file();
  return {.kind = kind,
          .load_path = load_path(),
          .provenance = Provenance{.source = spec_.location(),
                                   .root = has_members ? spec_.root : "",
                                   .alias = spec_.alias,
                                   .selection = spec_.selection(),
                                   .time = context_.caller.now(),
                                   .user = user_name(context_.caller.user.id),
                                   .host = host_name(),
                                   .job = context_.caller.job().value_or(""),
                                   .is_from_ending_tier = spec_.is_from_ending_tier,
                                   .promoted = spec_.promoted},
          .checkpoint = examination_.checkpoint,
          .damage = examination_.damage.what,
          .form = form,
          .lineage = lineage_for(kind)};
}

std::optional<Lineage> Source::lineage_for(ItemKind kind) const {
  if (input_) return input_->lineage_for(kind);
  if (item_ && item_->is_immutable()) return lineage_or_provenance(item_->header());
  if (kind == ItemKind::kPull || kind == ItemKind::kCopy || !spec_.origin.empty() ||
      !spec_.alias.empty())
    return std::nullopt;
  const std::optional<CheckpointFacts>& facts = examination_.checkpoint;
  std::optional<Lineage> noted =
      facts ? noted_lineage(context_, spec_.path, facts->run, facts->position.saved) : std::nullopt;
  return noted || spec_.is_unattended ? noted : own_lineage(context_, spec_.path);
}

}  // namespace stage
