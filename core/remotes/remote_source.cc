#include "core/remotes/remote_source.h"

#include <algorithm>
#include <utility>

#include "core/base/escape.h"
#include "core/items/originals.h"
#include "core/locations/hub_cache.h"
#include "core/remotes/carry.h"
#include "core/remotes/landing.h"
#include "core/remotes/push.h"
#include "core/remotes/temp_folder.h"
#include "core/remotes/wording.h"
#include "core/runs/examine.h"
#include "core/tiers/create.h"
#include "core/transfer/split_model.h"
#include "core/transfer/versions.h"
#include "io/base/path.h"

namespace stage {
namespace {

// On object storage, the mark of an upload that has no manifest beside it.
std::optional<std::string> unfinished_upload_in(const RemoteFolder& folder) {
  for (const std::string& path : folder.own_files()) {
    if (!name_of(path).starts_with(kDraftPrefix) || name_of(parent_of(path)) != kStateFolder)
      continue;
    const std::string item = parent_of(parent_of(path));
    const bool has_manifest = item.empty()
                                  ? folder.is_item()
                                  : folder.payload().find(join(item, manifest_path())) != nullptr;
    if (!has_manifest) return join(folder.place().location(), item);
  }
  return std::nullopt;
}

bool is_to_blob(const Entry& entry) { return hub_blob_sum(entry.target).has_value(); }

bool has_links_to_blobs(const RemoteFolder& folder) {
  return std::ranges::any_of(folder.payload().entries(), is_to_blob);
}

// The only links out of a folder that are followed are those of a download cache's snapshot.
Contents with_blobs(const RemoteFolder& folder) {
  if (!has_links_to_blobs(folder)) return folder.payload();
  std::deque<Entry> entries = folder.payload().entries();
  const RemotePlace& place = folder.place();
  const Contents followed =
      place.transport->list(place.path, {.follows_links_out = true}).value_or(Contents());
  for (Entry& entry : entries) {
    const Entry* blob = is_to_blob(entry) ? followed.find(entry.path) : nullptr;
    if (blob != nullptr && blob->is_file()) entry = *blob;
  }
  return Contents(std::move(entries));
}

// Nobody here can tell who made a link there, or where its blob leads. Only the hash in its text
// shows that whoever made it had these bytes.
void check_blobs(Context& context, const RemoteFolder& folder, const std::string& tree) {
  Listing fetched(context, tree);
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

std::ptrdiff_t files_with_content(const Contents& contents) {
  return std::ranges::count_if(contents.entries(), [](const Entry& entry) {
    return entry.is_file() && !is_python_cache(entry.path);
  });
}

}  // namespace

void RemoteSource::run(Context& context, const Request& request,
                       const std::function<void(RemoteSource&)>& work) {
  RemoteSource source(context, request);
  with_staging(source.staging_, [&] { work(source); });
}

RemoteSource::RemoteSource(Context& context, const Request& request)
    : context_(context), request_(request), place_(request.place) {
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
    Entry named = *file;
    named.path = name_of(place_.path);
    take(Contents({named}));
  } else {
    throw request.place.absence();
  }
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
                  "use another copy, or take the other parts with --force");
    }
  }
  take(Contents(std::move(found)));
}

void RemoteSource::list_folder(RemoteFolder& folder) {
  if (const auto unfinished = unfinished_upload_in(folder); unfinished && !request_.force) {
    throw Error(Failure::kNotFound, *unfinished + " is not there yet: its upload has not finished",
                "run the command that sends it again, or wait for it");
  }
  try {
    if (folder.is_item()) manifest_ = &folder.manifest();
  } catch (const Error& error) {
    if (error.failure() != Failure::kDamaged || !request_.force) throw;
  }
  if (!is_item()) return take(with_blobs(folder));
  Differences differences = folder.compare_sizes(*manifest_);
  for (auto* paths : {&differences.missing, &differences.changed, &differences.extra}) {
    std::erase_if(*paths, [&](const std::string& path) { return !request_.filter.takes(path); });
  }
  damage_ = differences.describe();
  if (damage_.empty() || !request_.force) return take(*manifest_);
  Contents as_it_is = folder.payload();
  Originals(*manifest_).reveal(as_it_is);
  take(as_it_is);
}

void RemoteSource::take(const Contents& listed) {
  const Filter& filter = request_.filter;
  for (const Entry& entry : listed.entries()) {
    const bool is_folder = entry.type == FileType::kFolder;
    if (is_folder ? filter.excludes(entry.path) : !filter.takes(entry.path)) continue;
    if (!request_.is_for_copy && is_python_cache(entry.path)) continue;
    // Partial files are fetched, since the examination goes by them.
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
      context_.reporter.warn("skipping " + location + ": a socket, FIFO or device");
    } else {
      taken_.append(entry, listed.pieces_of(entry));
    }
  }
}

std::optional<CheckpointFacts> RemoteSource::checkpoint() {
  return folder_ && is_item() ? folder_->header().checkpoint : std::nullopt;
}

Load RemoteSource::load_for(const std::string& here, const Contents& stored) const {
  return {here, is_folder() ? place_.path : parent_of(place_.path), files_in(stored)};
}

bool RemoteSource::is_held_by(Item& item) {
  Differences differences = compare(taken_, item.contents());
  differences.ignore_python_cache();
  // A filter leaves out folders that have become empty, and object storage has none.
  const auto is_folder_in = [](const Contents& contents) {
    return [&](const std::string& path) { return contents.find(path)->type == FileType::kFolder; };
  };
  if (!request_.filter.include.empty()) std::erase_if(differences.missing, is_folder_in(taken_));
  if (!is_item() && !place_.transport->is_file_system()) {
    std::erase_if(differences.extra, is_folder_in(item.contents()));
  }
  if (!differences.agree() || differences.identical()) return differences.identical();
  // Names and sizes prove nothing, so the remote is asked for hashes.
  return !is_item() && !item.is_packed() &&
         place_.transport->differing(load_for(item.path(), taken_), false).empty();
}

std::optional<Outcome> RemoteSource::find_among(std::vector<Item> items, Packing packing,
                                                bool verify) {
  for (Item& item : items) {
    if (item.header().packing != packing || (!item.header().damage.empty() && !request_.force) ||
        !item.is_readable() || files_with_content(item.contents()) != files_with_content(taken_) ||
        !item.inspect(verify ? Reading::kEverything : Reading::kAsNeeded).identical() ||
        !is_held_by(item)) {
      continue;
    }
    item.sync_name();
    Outcome outcome = outcome_of(item, place_.location(), kItemIsUnchanged);
    outcome.checked = kByHash;
    return outcome;
  }
  return std::nullopt;
}

Outcome RemoteSource::to_version(const std::string& folder, const std::string& name, ItemKind kind,
                                 const TransferOptions& options) {
  Versions versions(context_, folder, name, kind, options);
  // Whoever held the claim may have been fetching the same.
  if (!claim_) claim_ = claim_remote(context_, place_.location());
  if (std::optional<Outcome> same =
          find_among(find_versions(context_, folder, name), versions.packing(), options.verify)) {
    return *same;
  }
  if (versions.packing() == Packing::kPlain) {  // Before hours go into fetching it.
    plan_room_for(context_, folder, {.size = {taken_.bytes(), taken_.files()}});
  }
  const std::string path = join(folder, name);
  return to(
      path + (context_.disk.status_of(path) ? "@ID" : ""),
      [&](const SourceSpec& spec) { return transfer(context_, spec, versions, options); }, folder);
}

Outcome RemoteSource::to_remote_version(const RemotePlace& folder, const std::string& name,
                                        ItemKind kind, const TransferOptions& options) {
  return to(folder.below(name).location(), [&](const SourceSpec& spec) {
    return push_version(context_, spec, folder, name, kind, options).outcome;
  });
}

Outcome RemoteSource::to_copy(const std::string& path, CopyRules rules) {
  const auto make_target = is_folder() || is_split_ ? make_tree_copy : make_file_copy;
  const std::unique_ptr<Target> target = make_target(context_, path, rules);
  if (!claim_) claim_ = claim_remote(context_, place_.location());
  if (std::optional<Item> item = is_folder() ? Item::find_usable(context_, path) : std::nullopt) {
    if (std::optional<Outcome> same = find_among({*item}, rules.packing, rules.verify)) {
      same->path = same->item;
      return *same;
    }
    Differences differences = compare(taken_, item->contents());
    if (!rules.update && item->header().files != taken_.files()) {
      throw copy_differs(path, differences.describe());
    }
  }
  const auto copy = [&](const SourceSpec& spec) {
    Outcome outcome = transfer(context_, spec, *target, {.verify = rules.verify});
    outcome.path = outcome.item;
    return outcome;
  };
  return to(path, copy, parent_of(path));
}

Outcome RemoteSource::to(const std::string& item, const Transfer& transfer,
                         const std::string& near) {
  if (!damage_.empty() && !request_.force) {
    throw Error(Failure::kDamaged,
                place_.location() + " is not as its manifest says (" + damage_ + ")",
                "use another copy, or take it as it is with --force");
  }
  if (context_.dry_run) {
    return {.action = Action::kPublish,
            .reason = "it must be fetched",
            .source = place_.location(),
            .item = item,
            .path = item,
            .files = taken_.files(),
            .bytes_total = taken_.bytes(),
            .bytes_copied = taken_.stored_bytes(),
            .bytes_read = taken_.stored_bytes()};
  }
  const std::string there = place_.transport->describe(load_for("", {}).there);
  try {
    const std::string tree = staging_ ? staging_->tree() : fetch(near);
    const bool has_parts = is_split_ && taken_.files() > 0;
    const std::string file = has_parts ? taken_.entries().front().path : name_of(place_.path);
    SourceSpec spec =
        with_all_parts(context_, place_at(context_, is_folder() ? tree : join(tree, file)));
    spec.origin = place_.location();
    spec.filter = request_.filter;
    spec.force = request_.force;
    spec.keeps_dangling_links = request_.is_for_copy;
    if (!request_.is_for_copy) {
      spec.drops_download_leftovers = true;
      spec.examine = [this](Source& listed) { return examine_tree(context_, listed); };
    }
    Outcome outcome = transfer(spec);
    outcome.source = place_.location();
    outcome.bytes_copied = bytes_fetched_;
    outcome.bytes_read = std::exchange(bytes_fetched_, 0);
    const bool is_hashed = is_checked_by_manifest() || place_.transport->checks_hashes(place_.path);
    outcome.checked = is_hashed && outcome.checked != kBySize ? kByHash : kBySize;
    return outcome;
  } catch (const Error& error) {
    // Only what is wrong with the content is the remote's fault.
    if (!staging_ || (error.failure() != Failure::kDamaged && error.failure() != Failure::kUsage &&
                      error.failure() != Failure::kNotFound)) {
      throw;
    }
    throw reworded(error, staging_->tree(), there);
  }
}

std::string RemoteSource::fetch(const std::string& near) {
  const Contents stored = as_stored(taken_);
  Xxh128 key;
  if (folder_) key.add_digest(folder_->state());
  for (const Entry& entry : stored.entries()) {
    key.add_text(entry.path).add_number(entry.size()).add_number(entry.stamp.mtime_ns);
  }
  if (!claim_) claim_ = claim_remote(context_, place_.location());
  const std::string tree = staging_
                               .emplace(context_, staging_area(context_, stored.bytes(), near),
                                        "fetch " + place_.location(), key.digest(), stored.bytes())
                               .tree();

  Transport& transport = *place_.transport;
  const Contents present = prepare_landing(context_, tree, stored);
  const Load load = load_for(tree, stored);
  // Unless a manifest's hashes will show a change, a second listing must.
  if (!is_checked_by_manifest())
    wait_out_far_tick(context_, transport, folder_ ? folder_->payload() : stored);
  {
    const Progress progress(context_.reporter, "fetching", bytes_lacking(transport, load, present));
    bytes_fetched_ = carry(transport, load, present, std::bind_front(&Transport::fetch, &transport),
                           [&](std::uint64_t bytes) { progress.add(bytes); });
  }
  finish_landing(context_, tree, stored);
  if (!is_checked_by_manifest()) check_unchanged();
  if (folder_ && is_item()) {
    const Folder root = context_.disk.open_folder(tree);
    make_private_folders(root, kStateFolder);
    const Folder state = root.open_folder(kStateFolder);
    replace_file(state, kManifestFile, {0600, state.status().group},
                 [&](const File& file) { write_manifest(file, folder_->header(), *manifest_); });
  } else if (folder_ && has_links_to_blobs(*folder_)) {
    check_blobs(context_, *folder_, tree);
  }
  return tree;
}

void RemoteSource::check_unchanged() const {
  if (folder_) {
    const std::optional<RemoteFolder> now = RemoteFolder::find(context_, place_);
    if (now && now->state() == folder_->state()) return;
  } else {
    const auto is_unchanged = [&](const Entry& file) {
      const std::optional<Entry> now =
          place_.transport->find_file(join(parent_of(place_.path), file.path));
      return now && now->stamp == file.stamp;
    };
    if (std::ranges::all_of(taken_.entries(), is_unchanged)) return;
  }
  throw ChangedError(place_.location());
}

}  // namespace stage
