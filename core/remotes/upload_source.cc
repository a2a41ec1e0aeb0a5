#include "core/remotes/upload_source.h"

#include <algorithm>
#include <array>

#include "core/items/originals.h"
#include "core/remotes/remote_folder.h"
#include "core/transfer/bundler.h"
#include "core/transfer/draft.h"
#include "core/transfer/fill.h"
#include "io/base/path.h"
#include "io/fs/tree.h"

namespace stage {

Digest upload_key(const Source& source, const DraftSpec& spec, Packing packing) {
  Xxh128 key;
  key.add_digest(source.state()).add_text(to_string(packing));
  if (spec.mends.empty() && spec.wanted.size() == source.contents().entries().size())
    return key.digest();
  for (const Entry* entry : spec.wanted) key.add_text(entry->path);
  return key.add_text(spec.mends).digest();
}

void UploadSource::prepare() {
  const auto is_in_other_form = [&](const Entry* entry) {
    return entry->form != spec_.form_of(*entry) ||
           (source_.listing().is_derived(*entry) &&
            !source_.spec().added_files.contains(entry->path));
  };
  if (std::ranges::any_of(spec_.wanted, is_in_other_form) ||
      (source_.is_packed() && source_.spec().is_lone_file())) {
    convert();
  } else if (spec_.wanted.size() < source_.contents().entries().size()) {
    contents_.emplace();
    for (const Entry* entry : spec_.wanted)
      contents_->append(*entry, source_.contents().pieces_of(*entry));
  }
  stored_ = as_stored(contents());
  source_.listing().wait_out_tick();  // The transport reads the files for itself.
}

// The files are converted by a local draft, which resumes and reserves its room as any other does.
void UploadSource::convert() {
  if (context_.dry_run) {
    throw Error(
        Failure::kUsage,
        "a dry run cannot compare the source with the differently packed or bundled copy at " +
            location_,
        "leave out --dry-run; without --update, the copy is not changed");
  }
  const auto packed = std::ranges::find_if(spec_.forms, &Form::is_packed);
  const Packing packing = packed != spec_.forms.end() ? packed->packing : Packing::kPlain;
  const StagingFolder& staging = staging_.emplace(
      context_, staging_area(context_, source_.contents().bytes()),
      "send " + source_.spec().path + " " + location_, upload_key(source_, spec_, packing), 0);
  std::optional<Item> earlier = Item::find_usable(context_, staging.tree());
  if (earlier && earlier->is_readable() && earlier->inspect(Reading::kAsNeeded).identical()) {
    earlier->recall(source_.contents());
    contents_ = earlier->contents();
    if (Bundler* bundler = source_.bundler())
      bundler->collect_digests(context_.disk.open_folder(staging.tree()), *contents_);
    return;
  }
  const std::string name = name_of(staging.tree());
  if (staging.folder().status_of(name)) remove_tree(staging.folder(), name, context_.depth());

  Destination destination(context_, staging.folder().path());
  std::uint64_t bytes = 0;
  Steps deleted;
  Draft draft(
      context_, destination, source_,
      {.name = name, .wanted = spec_.wanted, .rule = destination.rule(), .forms = spec_.forms},
      true, bytes);
  draft.prepare(deleted);
  try {
    fill(context_, source_.listing(), std::array{&draft.writer()}, bytes);
  } catch (const Error& error) {
    if (error.failure() == Failure::kStopped) draft.keep();
    throw;
  }
  draft.sync();
  draft.write_manifest(source_.header_for(ItemKind::kCopy, {packing}));
  if (!draft.publish(destination.make(), name)) throw ChangedError(staging.tree());
  contents_ = draft.contents();
}

void UploadSource::hash(bool checks_known, const Meter& meter) {
  Listing& listing = source_.listing();
  std::vector<const Entry*> files = spec_.wanted;
  std::erase_if(files, [&](const Entry* entry) {
    return !entry->is_file() ||
           (listing.contents().is_hashed(*entry) && (staging_ || !checks_known));
  });
  listing.read_through_cache();  // The transport reads the same files at about the same time.
  listing.for_each(files, [&](const Entry& file) {
    listing.read(file, {.consume = [&](const Piece& piece) { meter(piece.bytes.size()); }});
  });
}

std::vector<FileBatch> UploadSource::batches(const std::string& there, const std::string& name) {
  const SourceSpec& spec = source_.spec();
  FileBatch on_storage{staging_ ? staging_->tree() : spec.root, there};
  FileBatch extra{"", there};
  for (const Entry* file : files_in(stored_)) {
    const bool is_added = !staging_ && spec.added_files.contains(file->path);
    (is_added ? extra : on_storage).files.push_back(file);
  }
  if (!extras_ && (!extra.files.empty() || !name.empty())) {
    extras_.emplace(context_);
    for (const Entry* file : extra.files)
      extras_->write(file->path, spec.added_files.at(file->path), file->permissions.mode);
    if (!name.empty())
      extras_->folder().make_link(name, join(on_storage.here, on_storage.files.front()->path));
  }
  if (extras_) extra.here = extras_->path();
  if (!name.empty()) {
    renamed_ = *on_storage.files.front();
    renamed_.path = name;
    return {{extra.here, there, {&renamed_}}};
  }
  std::vector<FileBatch> batches{on_storage, extra};
  std::erase_if(batches, [](const FileBatch& batch) { return batch.files.empty(); });
  return batches;
}

std::vector<std::string> UploadSource::differing(Transport& transport, const std::string& there,
                                                 const std::string& name, bool reads_back) {
  std::vector<std::string> paths;
  Originals originals(contents());
  for (const FileBatch& batch : batches(there, name)) {
    for (const std::string& path : transport.differing(batch, reads_back)) {
      const Entry* packed = originals.packed_at(path);
      paths.push_back(packed != nullptr ? packed->path : path);
    }
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace stage
