#include "core/remotes/remote_source.h"

#include <algorithm>
#include <deque>
#include <set>
#include <span>
#include <utility>

#include "core/base/escape.h"
#include "core/items/originals.h"
#include "core/items/unbundle.h"
#include "core/locations/hub_cache.h"
#include "core/remotes/carry.h"
#include "core/remotes/remote_store.h"
#include "core/remotes/staging_folder.h"
#include "core/remotes/temp_folder.h"
#include "core/remotes/wording.h"
#include "core/runs/examine.h"
#include "core/settings/remote_keys.h"
#include "core/tiers/create.h"
#include "core/transfer/split_model.h"
#include "core/transfer/versions.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr int kMaxFetches = 3;
// Stands for the digests of a remote file of which no local copy is known.
constexpr Digest kUnlikeAnyDigest{1, 1};

// Throws if an upload to an object store has its mark in `folder`, but no manifest yet.
void check_uploads_have_finished(const RemoteFolder& folder) {
  for (const std::string& path : folder.own_files()) {
    if (!name_of(path).starts_with(kDraftPrefix) || name_of(parent_of(path)) != kStateFolder)
      continue;
    const std::string item = parent_of(parent_of(path));
    const bool has_manifest = item.empty()
                                  ? folder.is_item()
                                  : folder.payload().find(join(item, manifest_path())) != nullptr;
    if (has_manifest) continue;
    throw Error(
        Failure::kNotFound,
        join(folder.place().location(), item) + " is incomplete: its upload has not finished",
        "wait for the upload to finish; if it was interrupted, run the upload again");
  }
}

// An absolute link to something in the remote folder `root` becomes relative, as in a local copy.
Entry made_portable(Entry entry, const std::string& root) {
  const std::string& target = entry.target;
  if (!target.starts_with('/') || !is_within(target, root) || !is_tidy_relative(target.substr(1)))
    return entry;
  const std::string way = relative_to(relative_to(target, root), parent_of(entry.path));
  entry.target = way.empty() ? "." : way;
  return entry;
}

bool is_link_to_blob(const Entry& entry) { return hub_blob_sum(entry.target).has_value(); }

bool has_links_to_blobs(const RemoteFolder& folder) {
  return std::ranges::any_of(folder.payload().entries(), is_link_to_blob);
}

// Lists each link from a download cache's snapshot to a blob as the file that it leads to. No other
// link out of a remote folder is followed.
Contents with_blobs(const RemoteFolder& folder) {
  if (!has_links_to_blobs(folder)) return folder.payload();
  std::deque<Entry> entries = folder.payload().entries();
  const RemotePlace& place = folder.place();
  const Contents followed =
      place.transport->list(place.path, {.follows_links_out = true}).value_or(Contents());
  for (Entry& entry : entries) {
    const Entry* blob = is_link_to_blob(entry) ? followed.find(entry.path) : nullptr;
    if (blob != nullptr && blob->is_file()) entry = *blob;
  }
  return Contents(std::move(entries));
}

// Checks each fetched blob against the hash in its link. Anyone may have made a link on the remote,
// and it may lead to a private file. The hash shows that its maker already had these bytes.
void check_blobs(Context& context, const RemoteFolder& folder, const std::string& tree) {
  Listing fetched(context, tree);
  fetched.skip_tick_wait();
  std::vector<const Entry*> blobs;
  for (const Entry* file : files_in(fetched.contents())) {
    const Entry* link = folder.payload().find(file->path);
    if (const auto sum = link != nullptr ? hub_blob_sum(link->target) : std::nullopt) {
      fetched.expect(file->path, *sum);
      blobs.push_back(file);
    }
  }
  fetched.for_each(
      blobs, [&](const Entry& blob) { fetched.read(blob, {.consume = [](const Piece&) {}}); });
}

// Gives the selected entries the folders that a copy of them has. An object store lists none, and
// --include keeps a folder that it does not match only for the sake of what is in it.
Contents with_needed_folders(const Contents& selected, const Filter& filter) {
  std::set<std::string> paths;
  for (const Entry& entry : selected.entries()) {
    if (entry.type == FileType::kFolder && !filter.takes(entry.path)) continue;
    for (std::string path = entry.path; !path.empty(); path = parent_of(path)) paths.insert(path);
  }
  Contents contents;
  for (const std::string& path : paths) {
    const Entry folder{.path = path, .type = FileType::kFolder};
    const Entry* entry = selected.find(path);
    contents.append(entry != nullptr ? *entry : folder,
                    entry != nullptr ? selected.pieces_of(*entry) : std::span<const Digest>());
  }
  return contents;
}

// The settings do not say which tiers of a remote are purged. A tier is taken to be purged if it is
// not known to last, and the tier of the same name here is purged.
bool is_in_purged_tier(const Settings& settings, const RemotePlace& place) {
  const Tier* namesake = settings.find_tier(place.tier);
  return namesake != nullptr && namesake->purge_after &&
         !is_lasting(settings, place.transport->remote(), place.tier);
}

}  // namespace

void RemoteSource::run(Context& context, const Request& request,
                       const std::function<void(RemoteSource&)>& work) {
  RemoteSource source(context, request);
  try {
    work(source);
  } catch (const Error& error) {
    const Failure failure = error.failure();
    const bool may_resume =
        failure == Failure::kStopped || failure == Failure::kIo || failure == Failure::kDenied;
    if (source.fetched_ && may_resume) source.fetched_->keep();
    throw;
  }
}

RemoteSource::RemoteSource(Context& context, const Request& request)
    : context_(context), request_(request), filter_(request.filter), place_(request.place) {
  const std::optional<Entry> file = place_.transport->find_file(place_.path);
  if (!file) folder_ = RemoteFolder::find(context, place_);
  const std::vector<std::string> parts = split_parts(name_of(place_.path));
  if (!folder_ && !parts.empty()) place_ = place_.parent().below(parts.front());
  if (!folder_ && (!file || !request.is_for_copy)) {
    folder_ = RemoteFolder::find_item_loaded_at(context, place_);
  }
  if (folder_) {
    place_ = folder_->place();
    list_folder(*folder_);
  } else if (file && !parts.empty()) {
    list_parts(parts);
  } else if (file) {
    list_file(*file);
  } else {
    throw request.place.absence();
  }
}

void RemoteSource::list_file(Entry file) {
  file.path = name_of(place_.path);
  if (!place_.transport->is_file_system()) look_above();
  if (const Entry* known = described_.find(file.path)) file.permissions = known->permissions;
  select(Contents({file}));
}

// The source may be a part of an upload, or of an item. Only that item's manifest says which files
// are packed, and has what object storage cannot hold.
void RemoteSource::look_above() {
  std::vector<RemoteFolder> holders = RemoteFolder::find_holders(context_, place_);
  if (!request_.force) std::ranges::for_each(holders, check_uploads_have_finished);
  const auto item = std::ranges::find_if(holders, &RemoteFolder::is_item);
  if (item == holders.end()) return;
  bool is_bundled = false;
  unless_unusable(context_, [&] {
    described_ = item->manifest_below(remote_root());
    is_bundled = item->header().form.is_bundled;
    if (folder_ && described_.packing() != Packing::kPlain)
      folder_->take_for_item(item->header(), described_);
  });
  if (folder_ && is_bundled)
    throw is_inside_a_bundle(item->place().location(),
                             relative_to(place_.path, item->place().path));
}

void RemoteSource::list_parts(const std::vector<std::string>& parts) {
  is_split_ = true;
  std::deque<Entry> found;
  for (const std::string& part : parts) {
    const RemotePlace place = place_.parent().below(part);
    if (const std::optional<Entry> file = place_.transport->find_file(place.path)) {
      found.emplace_back(*file).path = part;
    } else if (!request_.force && request_.filter.takes(part)) {
      throw Error(Failure::kDamaged, place.location() + " is missing",
                  "use another copy; --force would copy the incomplete set of files");
    }
  }
  select(Contents(std::move(found)));
}

void RemoteSource::list_folder(RemoteFolder& folder) {
  if (!request_.force) check_uploads_have_finished(folder);
  const bool holds_only_files = !place_.transport->is_file_system();
  const auto may_be_packed = [](const Entry& entry) {
    return packing_by_suffix(entry.path) != Packing::kPlain;
  };
  if (!folder.is_item() && (holds_only_files || !has_small_files(folder.payload()) ||
                            std::ranges::any_of(folder.payload().entries(), may_be_packed)))
    look_above();
  try {
    if (folder.is_item()) manifest_ = &folder.manifest();
  } catch (const Error& error) {
    if (error.failure() != Failure::kDamaged || !request_.force) throw;
  }
  if (!is_item()) {
    const bool lacks_parts = holds_only_files && !described_.entries().empty();
    return select(lacks_parts ? with_unstored_parts(folder.payload(), described_)
                              : with_blobs(folder));
  }
  if (folder.header().form.is_bundled) choose_members();
  if (!request_.force) damage_ = folder.compare_sizes(*manifest_);
  for (auto* paths : {&damage_.missing, &damage_.changed, &damage_.extra}) {
    std::erase_if(*paths, [&](const std::string& path) { return !takes({.path = path}); });
  }
  const bool takes_additions = request_.is_for_copy || folder.header().kind == ItemKind::kCopy;
  has_more_than_members_ = members_ && takes_additions && !damage_.added.empty();
  const bool is_as_listed = members_ ? !has_more_than_members_ : !takes_additions;
  if ((is_as_listed && !request_.force) || !damage_.agree()) return select(*manifest_);
  Contents as_it_is = folder.payload();
  Originals(*manifest_).reveal(as_it_is);
  if (holds_only_files) as_it_is = with_unstored_parts(as_it_is, *manifest_);
  for (const Entry* file : files_in(as_it_is)) {
    const Entry* known = request_.force ? nullptr : manifest_->find(file->path);
    if (known != nullptr && known->size() == file->size() && !is_python_cache(file->path))
      std::ranges::copy(manifest_->pieces_of(*known), as_it_is.pieces_of(*file).begin());
  }
  select(as_it_is);
}

void RemoteSource::choose_members() {
  const Contents& tree = folder_->unbundled();
  filter_ = with_link_targets(tree, filter_);
  const BundleLayout layout(tree, folder_->header().bundle);
  for (const BundleLayout::Shard& shard : layout.shards()) {
    bool& is_needed = needs_shard_[shard.name];
    for (std::size_t i = shard.first; i < shard.end && !is_needed; ++i)
      is_needed = is_member(tree.entries()[i]) && filter_.takes(tree.entries()[i].path);
  }
  members_.emplace();
  for (const Entry& entry : tree.entries()) {
    if (takes(entry)) members_->append(entry, tree.pieces_of(entry));
  }
}

bool RemoteSource::takes(const Entry& stored) const {
  if (const auto shard = needs_shard_.find(stored.path); shard != needs_shard_.end())
    return shard->second;
  return stored.type == FileType::kFolder ? !filter_.excludes(stored.path)
                                          : filter_.takes(stored.path);
}

void RemoteSource::select(const Contents& listed) {
  for (const Entry& entry : listed.entries()) {
    if (!takes(entry)) continue;
    if (!request_.is_for_copy && is_python_cache(entry.path)) continue;
    // Of a download's leftovers, partial files are fetched: they show that it has not finished.
    if (!request_.is_for_copy && entry.path.ends_with(kLockSuffix) &&
        is_download_leftover(entry.path))
      continue;
    const std::string location = printable(join(place_.location(), entry.path));
    const std::string why =
        entry.is_file() ? place_.transport->objection_to(entry.path, false) : "";
    if (!why.empty()) {
      throw Error(Failure::kUsage, "cannot fetch " + location + ": " + why,
                  "leave it out with --exclude");
    }
    if (entry.type == FileType::kSpecial) {
      context_.reporter.warn("skipping " + location + ": it is a socket, FIFO or device");
    } else {
      selected_.append(made_portable(entry, remote_root()), listed.pieces_of(entry));
    }
  }
  has_all_digests_ =
      is_checked_by_manifest() && std::ranges::count(selected_.pieces(), kUnhashed) == 0;
}

std::optional<CheckpointFacts> RemoteSource::checkpoint() {
  return is_item() ? folder_->header().checkpoint : std::nullopt;
}

Outcome RemoteSource::to_version(const std::string& folder, const std::string& name, ItemKind kind,
                                 const TransferOptions& options) {
  Versions versions(context_, folder, name, kind, options);
  Outcome outcome = to_target(versions, options);
  if (outcome.form.is_plain() && !context_.dry_run) note_local_copies(outcome.item, {});
  return outcome;
}

// Object storage has no modes. So unless a manifest knows better, a file that an update finds at
// `path` stays executable.
void RemoteSource::keep_execute_bits_of(const std::string& path) {
  const std::optional<FileStatus> status = context_.disk.status_of(path);
  if (!status || place_.transport->is_file_system()) return;
  const Contents local = status->type == FileType::kFolder
                             ? stage::list_folder(context_, context_.disk.open_folder(path))
                             : Contents({Entry::from_status(name_of(place_.path), *status)});
  const Contents& known = is_item() ? *manifest_ : described_;
  Contents amended;
  for (Entry entry : selected_.entries()) {
    const std::span<const Digest> pieces = selected_.pieces_of(entry);
    const Entry* namesake = known.find(entry.path) == nullptr ? local.find(entry.path) : nullptr;
    if (namesake != nullptr && namesake->is_executable()) entry.permissions.mode |= 0100;
    amended.append(std::move(entry), pieces);
  }
  selected_ = std::move(amended);
}

Outcome RemoteSource::to_copy(const std::string& path, CopyRules rules) {
  if (rules.update) keep_execute_bits_of(path);
  const auto make_target = folder_ || is_split_ ? make_tree_copy : make_file_copy;
  Outcome outcome = to_target(*make_target(context_, path, rules), {.verify = rules.verify});
  outcome.path = outcome.item;
  return outcome;
}

Outcome RemoteSource::to(const std::string& item, const Transfer& transfer) {
  check_is_undamaged();
  if (context_.dry_run) return unfetched(item);
  return transfer_fetched([&] { fetch_to_staging_area({}); }, transfer);
}

// A local transfer starts over if its draft is taken or its destination changes. If the fetched
// tree has gone by then, the fetch must start over too.
Outcome RemoteSource::to_target(Target& target, const TransferOptions& options) {
  for (int tries = 1;; ++tries) {
    // This comes before the plan, because the holder of the claim may be fetching the same.
    if (!claim_) claim_ = claim_remote(context_, place_.location());
    try {
      return try_target(target, options);
    } catch (const Error& error) {
      if (error.failure() == Failure::kStopped || tries == kMaxFetches || !fetched_) throw;
      const bool is_used_up = fetched_->is_spent() && error.failure() == Failure::kNotFound;
      if (!is_used_up && !fetched_->was_taken()) throw;
      context_.reporter.detail(error.what());
    }
    fetched_->keep();
    fetched_.reset();
    claim_.reset();
  }
}

Outcome RemoteSource::try_target(Target& target, TransferOptions options) {
  // A purge may have thinned the item, and `pull` then serves a whole copy.
  if (target.goal().kind != ItemKind::kPull || damage_.is_edited()) check_is_undamaged();
  const std::optional<Plan> plan = plan_by_listing(target);
  const bool is_compared = !plan || check_unfetched(*plan, target);
  Outcome outcome = unfetched(plan ? plan->item : target.location());
  if (plan && plan->action == Action::kNone) {
    if (!damage_.agree())
      context_.reporter.warn(damage().what() + ("; using the complete copy " + plan->item));
    outcome.action = Action::kNone;
    outcome.reason = plan->reason;
    outcome.bytes_copied = outcome.bytes_read = 0;
    if (const std::optional<Item> item = Item::find_usable(context_, plan->item))
      outcome = outcome_of(*item, place_.location(), plan->reason);
    outcome.checked = is_compared ? kByHash : kBySize;
    if (!is_compared && damage_.agree()) outcome.reason = kSizesAreTheSame;
    remember_check(true);
    return outcome;
  }
  check_is_undamaged();
  Destination& destination = target.destination();
  // Files that are to be packed or unpacked must be written anew, so they wait elsewhere.
  const bool keeps_form =
      form() == target.form() && (!members_ || request_.filter.describe().empty()) &&
      !has_more_than_members_ && (folder_ || !place_.path.ends_with(suffix_of(Packing::kTensor)));
  const RoomRequest room{.size = {content().bytes(), content().files()},
                         .slot = slot_of(context_, destination, {.name = target.name()}).hex(),
                         .mends = plan ? plan->draft.mends : ""};
  // A lack of room should show before hours go into fetching.
  if (target.form().is_plain() && (context_.dry_run || !keeps_form) &&
      (!plan || plan->action == Action::kPublish))
    outcome.deleted = plan_room_for(context_, destination.path(), room);
  if (context_.dry_run) return outcome;

  Steps deleted;
  const auto fetch_for_target = [&] {
    keeps_form ? fetch(destination, room, deleted) : fetch_to_staging_area(destination.path());
  };
  outcome = transfer_fetched(fetch_for_target, [&](SourceSpec spec) {
    if (keeps_form && fetched_->lies_in(destination)) {
      spec.bytes_in_place = fetched_->bytes_written();
      options.node_tasks = {};
      options.carrier = [&](Source& source, Draft& draft, Destination& now) {
        if (fetched_->lies_in(now)) fetched_->move_files_into(draft, source);
      };
    }
    return transfer(context_, spec, target, options);
  });
  outcome.deleted.insert(outcome.deleted.begin(), deleted.begin(), deleted.end());
  remember_check(true);
  return outcome;
}

// The plan has gone by the manifest for the files that it does not fetch, but they may have been
// edited since. Throws if so. Returns false if only their sizes and times were compared.
bool RemoteSource::check_unfetched(const Plan& plan, const Target& target) {
  if (!is_checked_by_manifest() || plan.action == Action::kPublish) return true;
  const bool reads_back = target.goal().verify;
  const bool is_plain = form().is_plain() && target.form().is_plain();
  if (!damage_.agree() || (!is_plain && context_.dry_run) ||
      (!reads_back && is_as_remembered(context_, *folder_)))
    return false;
  // No local copy stands in for a packed file or a shard, so a patch fetches them all.
  if (plan.action == Action::kPatch && !form().is_plain()) return true;
  FileBatch batch{plan.item, remote_root()};
  std::vector<std::string> paths;
  for (const Entry* file : files_in(selected_)) {
    if (file->size() == 0 || !selected_.is_hashed(*file) || is_python_cache(file->path) ||
        std::ranges::binary_search(lacking_, file->path))
      continue;
    batch.files.push_back(file);
    paths.push_back(file->path);
  }
  if (paths.empty()) return true;
  damage_.changed =
      is_plain ? place_.transport->differing(batch, reads_back) : folder_->read_back(paths);
  if (!damage_.agree()) remember_check(false);
  check_is_undamaged();
  return true;
}

// Once all of an item has been found intact, its sizes and times spare the next command a reading.
void RemoteSource::remember_check(bool is_intact) {
  const bool is_of_all = damage_.agree() && request_.filter.describe().empty();
  if (is_checked_by_manifest() && (is_of_all || !is_intact))
    remember_check_of(context_, *folder_, is_intact);
}

// Returns nothing where only the fetched files can show what is to be done. The plan's draft lists
// no entries.
std::optional<Plan> RemoteSource::plan_by_listing(Target& target) {
  if (has_more_than_members_) return std::nullopt;
  const std::string path = target.location();
  Contents listed = with_needed_folders(content(), filter_);
  const bool has_digests = std::ranges::count(listed.pieces(), kUnhashed) == 0;
  const bool can_compare = form().is_plain() && target.form().is_plain();
  if (request_.is_for_copy) {
    if ((!folder_ && !is_split_) || (!has_digests && !can_compare)) return std::nullopt;
    const std::optional<FileStatus> status = context_.disk.status_of(path);
    if (!has_digests && status && status->type == FileType::kFolder)
      learn_digests(listed, path, target.goal().verify);
  } else if (!has_digests && can_compare) {
    for (Item& version : find_versions(context_, parent_of(path), name_of(path))) {
      if (!version.is_plain() || !version.is_readable()) continue;
      if (compare(listed, version.contents()).has_all())
        learn_digests(listed, version.path(), target.goal().verify);
    }
  }
  std::ranges::replace(listed.pieces(), kUnhashed, kUnlikeAnyDigest);
  const bool has_links = std::ranges::count(listed.entries(), FileType::kLink, &Entry::type) > 0;
  const SourceSpec spec = with_request({.path = place_.location(), .root = "/"});
  Source source(context_, spec, std::move(listed));
  try {
    Plan plan = plan_transfer(source, target);
    if (plan.action == Action::kPatch) note_local_copies(plan.item, plan.draft.wanted);
    lacking_.clear();
    for (const Entry* entry : std::exchange(plan.draft.wanted, {})) lacking_.push_back(entry->path);
    plan.bundler.reset();
    return plan;
  } catch (const Error& error) {
    // A copy may have its links rewritten, and so seem to differ from the listing.
    if (error.failure() != Failure::kUsage || !has_links) throw;
    return std::nullopt;
  }
}

// Names, sizes and times prove nothing. So the remote is asked which of its files have the same
// bytes as their namesakes in the local `folder`, and those get the digests of the local files.
void RemoteSource::learn_digests(Contents& listed, const std::string& folder,
                                 bool reads_back) const {
  Listing local(context_, folder);
  FileBatch batch{folder, remote_root()};
  for (const Entry* file : files_in(listed)) {
    const Entry* namesake = local.contents().find(file->path);
    if (!listed.is_hashed(*file) && namesake != nullptr && namesake->is_file() &&
        namesake->size() == file->size())
      batch.files.push_back(file);
  }
  if (batch.files.empty()) return;
  const std::vector<std::string> unlike = place_.transport->differing(batch, reads_back);
  std::vector<std::string> alike;
  for (const Entry* file : batch.files) {
    if (!std::ranges::binary_search(unlike, file->path)) alike.push_back(file->path);
  }
  if (std::optional<Item> item = Item::find_usable(context_, folder); item && item->is_readable())
    item->recall(local.contents());
  local.hash(alike, {});
  for (const std::string& path : alike) {
    std::ranges::copy(local.contents().pieces_of(*local.contents().find(path)),
                      listed.pieces_of(*listed.find(path)).begin());
  }
}

// Notes that the local `folder` has all files of the source except for the sorted `lacking`.
void RemoteSource::note_local_copies(const std::string& folder,
                                     const std::vector<const Entry*>& lacking) {
  for (const Entry* file : files_in(selected_)) {
    if (!std::ranges::binary_search(lacking, file->path, {}, &Entry::path))
      local_copies_[file->path] = join(folder, file->path);
  }
}

Outcome RemoteSource::unfetched(const std::string& item) const {
  return {.action = Action::kPublish,
          .reason = "it must be downloaded",
          .source = place_.location(),
          .item = item,
          .path = item,
          .files = content().files(),
          .bytes_total = content().bytes(),
          .bytes_copied = selected_.stored_bytes(),
          .bytes_read = selected_.stored_bytes()};
}

Error RemoteSource::damage() const {
  return Error(Failure::kDamaged,
               place_.location() + " has changed since stage wrote it (" + damage_.describe() + ")",
               "use another copy; --force would copy the files as they are, damage included")
      .about(place_.location());
}

void RemoteSource::check_is_undamaged() const {
  if (!damage_.agree()) throw damage();
}

SourceSpec RemoteSource::with_request(SourceSpec spec) const {
  spec.origin = place_.location();
  spec.origin_is_purged = is_in_purged_tier(context_.settings, place_);
  spec.filter = request_.filter;
  spec.force = request_.force;
  spec.keeps_dangling_links = request_.is_for_copy;
  if (!request_.is_for_copy) {
    spec.drops_download_leftovers = true;
    spec.examine = [this](Source& listed) {
      fetched_->check_stand_ins(listed.contents());
      return examine_tree(context_, listed);
    };
  }
  return spec;
}

// Calls `fetch_tree` unless an earlier destination has left the fetched tree whole.
Outcome RemoteSource::transfer_fetched(const std::function<void()>& fetch_tree,
                                       const Transfer& transfer) {
  try {
    if (!fetched_ || fetched_->is_spent()) fetch_tree();
    const bool has_parts = is_split_ && selected_.files() > 0;
    const std::string file = has_parts ? selected_.entries().front().path : name_of(place_.path);
    const ResolvedLocation place = place_at(context_, join(fetched_->tree(), folder_ ? "" : file));
    Outcome outcome = transfer(with_request(with_all_parts(context_, place)));
    outcome.source = place_.location();
    outcome.bytes_copied = outcome.bytes_read = std::exchange(bytes_fetched_, 0);
    const bool is_hashed = has_all_digests_ || place_.transport->checks_hashes(place_.path);
    outcome.checked = is_hashed && outcome.checked != kBySize ? kByHash : kBySize;
    return outcome;
  } catch (const PurgedError&) {
    throw;  // It names the remote already, and `pull` acts on its type.
  } catch (const Error& error) {
    // Only an error about the content should name the remote in place of the fetched tree.
    if (!fetched_ || (error.failure() != Failure::kDamaged && error.failure() != Failure::kUsage &&
                      error.failure() != Failure::kNotFound)) {
      throw;
    }
    throw reworded(error, fetched_->tree(), place_.transport->describe(remote_root()));
  }
}

void RemoteSource::fetch_to_staging_area(const std::string& near) {
  Destination area(context_, staging_area(context_, selected_.stored_bytes(), near));
  Steps deleted;  // Each is reported as it happens.
  // The files only pass through, so they must not make a budget evict anything.
  fetch(area, {.slot = hash(place_.location()).hex(), .mends = place_.location()}, deleted);
}

void RemoteSource::fetch(Destination& area, RoomRequest room, Steps& deleted) {
  Transport& transport = *place_.transport;
  const Contents stored = as_stored(selected_);
  const Fingerprint listed =
      folder_ ? folder_->fingerprint() : Fingerprint(stored, transport.clock());
  const Digest key =
      Xxh128().add_number(listed.value()).add_number(Fingerprint(stored).value()).digest();
  if (!claim_) claim_ = claim_remote(context_, place_.location());
  room.size = {stored.bytes(), stored.files()};
  try {
    fetched_.emplace(context_, area, place_.location(), key, stored);
  } catch (const Error& error) {
    if (error.failure() != Failure::kNoRoom) throw;
    // There is not even room for the folder, so room is made first.
    const Reservation made(context_, area, room, [] { return std::uint64_t{0}; }, deleted);
    fetched_.emplace(context_, area, place_.location(), key, stored);
  }
  FetchFolder& folder = *fetched_;

  // A lone file or a packed one is recognised only where it is no link.
  if (!folder_ || !form().is_plain()) local_copies_.clear();
  const FileBatch batch{folder.tree(), remote_root(), folder.lay_out(local_copies_)};
  const Contents present = folder.resume(batch.files, claim_ && claim_->is_held());
  room.size = {total_size(batch.files), batch.files.size()};
  folder.reserve(area, room, deleted);
  // Unless a manifest's hashes will show a change of the source, a second listing must.
  std::optional<TreeState> state;
  if (!has_all_digests_) state.emplace(context_, listed);
  {
    const std::uint64_t lacking = bytes_lacking(transport, batch, present);
    context_.reporter.note_resumed(room.size.bytes - lacking, room.size.bytes);
    const Progress progress(context_.reporter, "fetching", lacking);
    bytes_fetched_ +=
        copy_resuming(transport, batch, present, std::bind_front(&Transport::fetch, &transport),
                      [&](std::uint64_t bytes) {
                        progress.add(bytes);
                        folder.count_fetched(bytes);
                      });
  }
  folder.finish();
  if (state && !state->matches(list_again())) throw ChangedError(place_.location());
  if (is_item()) {
    const Folder root = context_.disk.open_folder(folder.tree());
    make_private_folders(root, kStateFolder);
    File file = root.create_file(manifest_path(), 0600);
    write_manifest(file, folder_->header(), *manifest_, folder_->unbundled());
    file.close();
  } else if (folder_ && has_links_to_blobs(*folder_)) {
    check_blobs(context_, *folder_, folder.tree());
  }
}

Fingerprint RemoteSource::list_again() const {
  Fingerprint now(place_.transport->clock());
  if (folder_) {
    const std::optional<RemoteFolder> folder = RemoteFolder::find(context_, place_);
    return folder ? folder->fingerprint() : now;
  }
  for (const Entry& file : selected_.entries()) {
    if (const auto found = place_.transport->find_file(join(remote_root(), file.path)))
      now.add(file.path, found->stamp);
  }
  return now;
}

}  // namespace stage
