#include "core/remotes/shipment.h"

#include <algorithm>

#include "core/base/escape.h"
#include "core/items/originals.h"
#include "core/remotes/convert.h"
#include "core/remotes/known_source.h"
#include "core/transfer/source_walk.h"
#include "io/base/path.h"

namespace stage {
namespace {

bool can_anyone_read(const Source& source, Tree& folders, const Entry& entry) {
  return entry.type == FileType::kLink ||
         anyone_can_read(exact_permissions(source, folders, entry));
}

bool can_anyone_read_all(Context& context, Source& source) {
  const std::deque<Entry>& entries = source.contents().entries();
  Tree folders(source.listing().root(), Links::kFollow);
  // The root's own names need not be listed, only reached.
  bool can = anyone_can_read(behind(source.gate(), open_gate()));
  for_each_index(context.scheduler, entries.size(), context.depth(), [&](std::size_t i) {
    if (can && !can_anyone_read(source, folders, entries[i])) can = false;
  });
  return can;
}

}  // namespace

Shipment::Shipment(Context& context, const SourceSpec& spec, RemotePlace to, ItemKind kind,
                   Packing packing)
    : context_(context),
      to_(std::move(to)),
      kind_(kind),
      packing_(packing),
      source_(context, spec) {
  // Who can read a copy there is not known here.
  Tree folders(source_.listing().root(), Links::kFollow);
  for (const Entry& entry : source_.contents().entries()) {
    if (entry.permissions.is_behind_foreign_link && !can_anyone_read(source_, folders, entry))
      throw foreign_link_refused(source_, entry);
  }
}

void Shipment::run(Context& context, const SourceSpec& spec, const RemotePlace& to, ItemKind kind,
                   Packing packing, const std::function<void(Shipment&)>& work) {
  const std::unique_ptr<Claim> claim = claim_remote(context, spec.path + " to " + to.location());
  for (int changes = 0;;) {
    try {
      Shipment shipment(context, spec, to, kind, packing);
      return with_staging(shipment.staging_, [&] { work(shipment); });
    } catch (const ChangedError& error) {
      if (!may_start_over(context, error, changes)) throw;
    }
  }
}

// Groups there are not those here, so a copy stays private unless anyone could read its source.
RemoteAccess Shipment::access() {
  RemoteAccess access{.others = 050, .read_only = kind_ != ItemKind::kCopy};
  if (to_.transport->remote().group) return access;
  if (!is_open_) is_open_ = can_anyone_read_all(context_, source_);
  access.others = *is_open_ ? 055 & ~context_.caller.umask : 0;
  return access;
}

Digest Shipment::key() const {
  return Xxh128().add_digest(source_.state()).add_text(to_string(packing_)).digest();
}

void Shipment::examine() {
  if (is_examined_) return;
  for (const Entry* file : files_in(source_.contents())) {
    const std::string why = to_.transport->objection_to(file->path, false);
    if (why.empty()) continue;
    throw Error(Failure::kUsage,
                "cannot send " + printable(join(source_.spec().root, file->path)) + ": " + why,
                "rename it, or leave it out with --exclude");
  }
  if (source_.spec().examine) source_.examine();
  is_examined_ = true;
}

Digest Shipment::id() {
  if (!id_) id_ = known_id(context_, source_);
  if (id_) return *id_;
  examine();
  is_read_ = !needs_staging() && !source_.item();
  remember_id(context_, source_, id_.emplace(hashed_id(source_)));
  return *id_;
}

bool Shipment::is_described_by(const ManifestHeader& header) {
  return (header.damage.empty() || source_.spec().force) && header.packing == packing_ &&
         header.files == source_.contents().files() && header.bytes == source_.contents().bytes() &&
         header.id == id();
}

bool Shipment::needs_staging() {
  return source_.contents().packing() != packing_ ||
         (source_.is_packed() && source_.spec().is_lone_file());
}

Source& Shipment::stored() {
  if (!needs_staging()) return source_;
  if (in_staging_) return *in_staging_;
  // Its copy reserves its own room.
  const StagingFolder& staging =
      staging_.emplace(context_, staging_area(context_, source_.contents().bytes()),
                       "send " + source_.spec().path + " " + to_.location(), key(), 0);
  convert_into(context_, source_.spec(), packing_, staging);
  staging_spec_ = {.path = staging.tree(), .root = staging.tree(), .keeps_dangling_links = true};
  return in_staging_.emplace(context_, staging_spec_);
}

void Shipment::read(const Meter& meter) {
  if (is_read_) return;
  Listing& listing = stored().listing();
  listing.wait_out_tick();
  listing.read_through_cache();  // The transport reads the same files at about the same time.
  listing.for_each(files_in(listing.contents()), [&](const Entry& file) {
    listing.read(file, {.consume = [&](const Piece& piece) { meter(piece.bytes.size()); }});
  });
  is_read_ = true;
}

void Shipment::confirm() {
  source_.check_unchanged();
  if (in_staging_) in_staging_->check_unchanged();
  const Digest id = contents().id();
  if (id_ && id != *id_) {
    throw Error(Failure::kDamaged, source_.spec().path + " no longer has the hash that it had",
                "use another copy");
  }
  if (!id_) remember_id(context_, source_, id_.emplace(id));
}

std::vector<Load> Shipment::loads(const std::string& there,
                                  const std::optional<std::vector<std::string>>& paths) {
  const SourceSpec& spec = stored().spec();
  if (!files_) files_ = as_stored(contents());
  std::vector<Load> loads{{spec.root, there}};
  if (!spec.added_files.empty()) loads.push_back({"", there});
  if (!spec.added_files.empty() && !added_) {
    added_.emplace(context_);
    for (const auto& [name, text] : spec.added_files) {
      const Entry* listed = contents().find(name);
      if (listed != nullptr) added_->write(name, text, listed->permissions.mode);
    }
  }
  if (added_) loads.back().here = added_->path();
  for (const Entry* file : files_in(contents())) {
    if (paths && !std::ranges::binary_search(*paths, file->path)) continue;
    Load& load = spec.added_files.contains(file->path) ? loads.back() : loads.front();
    load.files.push_back(files_->find(file->stored_path()));
  }
  std::erase_if(loads, [](const Load& load) { return load.files.empty(); });
  return loads;
}

Load Shipment::load_as(const std::string& name, const std::string& there) {
  const Load load = loads(there).front();
  const TempFolder& bench = renamed_.emplace(context_);
  bench.folder().make_link(name, join(load.here, load.files.front()->path));
  renamed_file_ = *load.files.front();
  renamed_file_.path = name;
  return {bench.path(), there, {&renamed_file_}};
}

std::uint64_t Shipment::send_over(const RemoteFolder& there, std::vector<std::string> paths) {
  std::ranges::sort(paths);
  std::vector<Entry> layout;
  std::uint64_t bytes = 0;
  for (const Entry* entry : entries_at(contents(), paths)) {
    const bool is_there = there.payload().find(entry->path) != nullptr;
    if (entry->type == FileType::kLink || (!entry->is_file() && !is_there))
      layout.push_back(*entry);
    bytes += entry->stamp.size;
  }
  Transport& transport = *to_.transport;
  const std::string& path = there.place().path;
  transport.lay_out(path, layout, access());
  const Progress progress(context_.reporter, "sending", bytes);
  for (const Load& load : loads(path, paths)) {
    transport.send(load, Existing::kReplaced, access(), [&](std::uint64_t n) { progress.add(n); });
  }
  transport.sync(path);
  return bytes;
}

void Shipment::send_manifest(const RemotePlace& item, const Contents& listed) {
  const TempFolder bench(context_);
  make_private_folders(bench.folder(), kStateFolder);
  File file = bench.folder().create_file(manifest_path(), 0600);
  write_manifest(file, source_.header_for(kind_, packing_), listed);
  const Entry entry = Entry::from_status(manifest_path(), file.status());
  file.close();
  item.transport->send({bench.path(), item.path, {&entry}}, Existing::kReplaced,
                       {access().others, true}, {});
}

std::vector<std::string> Shipment::differing(const RemotePlace& there, bool reads_back,
                                             const std::optional<std::vector<std::string>>& paths) {
  std::vector<std::string> all;
  Originals originals(contents());
  for (const Load& load : loads(there.path, paths)) {
    for (const std::string& path : there.transport->differing(load, reads_back)) {
      const Entry* packed = originals.packed_at(path);
      all.push_back(packed != nullptr ? packed->path : path);
    }
  }
  std::ranges::sort(all);
  return all;
}

Outcome Shipment::outcome_at(const std::string& item) {
  const bool is_packed = packing_ != Packing::kPlain;
  Outcome outcome{
      .source = source_.spec().path,
      .item = item,
      .path = is_packed || kind_ == ItemKind::kCopy ? item : join(item, source_.load_path()),
      .packing = packing_,
      .files = source_.contents().files(),
      .bytes_total = source_.contents().bytes()};
  if (is_packed && files_) outcome.bytes_packed = files_->bytes();
  return outcome;
}

}  // namespace stage
