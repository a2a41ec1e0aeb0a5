#include "core/items/listing.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "core/base/units.h"
#include "core/items/file_bytes.h"
#include "core/items/shard_reader.h"
#include "core/tiers/fitness.h"
#include "core/tiers/state.h"
#include "io/base/error.h"
#include "io/base/path.h"
#include "io/fs/nfs.h"
#include "io/pipeline/piece_source.h"

namespace stage {
namespace {

// Thrown to stop hashing at the first piece that differs.
struct FoundDifference {};

// Whether `error`, from reading one file, says nothing about the other files.
bool is_the_files_fault(const Error& error) {
  return error.failure() == Failure::kDamaged || error.code() == EIO;
}

// Takes each piece from `damaged` if it has the `expected` digest there, and else from `fallback`.
class PiecesWithFallback final : public PieceSource {
 public:
  PiecesWithFallback(PieceSource& damaged, std::span<const Digest> expected, PieceSource& fallback)
      : damaged_(damaged), expected_(expected), fallback_(fallback) {}

  bool needs_spare() const override { return damaged_.needs_spare() || fallback_.needs_spare(); }

  Digest read(std::uint64_t index, std::span<std::byte> piece,
              std::span<std::byte> spare) override {
    try {
      if (damaged_.read(index, piece, spare) == expected_[index]) return expected_[index];
    } catch (const Error& error) {
      if (!is_the_files_fault(error)) throw;
    }
    return fallback_.read(index, piece, spare);
  }

 private:
  PieceSource& damaged_;
  std::span<const Digest> expected_;
  PieceSource& fallback_;
};

// On NFS, another node can delete a file from under its reader.
bool is_still_there(const File& file) {
  try {
    file.status();
    return true;
  } catch (const Error& error) {
    return error.code() != ENOENT;
  }
}

// Whether this is another user's folder that the caller may not open, such as a cache that a
// teammate's loader has made in their item. It is listed as empty.
bool is_closed_folder(const Context& context, const WalkEntry& found) {
  const FileStatus& status = found.status;
  if (status.type != FileType::kFolder || context.is_mine(status) || (status.mode & 077) != 0)
    return false;
  try {
    found.parent.open_folder(found.name);
    return false;
  } catch (const Error& error) {
    return error.failure() == Failure::kDenied;
  }
}

// The kernel creates one file at a time in a folder, so files are taken from several in turn.
std::vector<const Entry*> across_folders(const std::vector<const Entry*>& files) {
  constexpr std::size_t kFoldersAtOnce = Tree::kMaxOpenFolders / 2;
  const auto folder_of = [](const Entry* file) {
    return std::string_view(file->path).substr(0, file->path.rfind('/') + 1);
  };
  std::vector<const Entry*> ordered;
  ordered.reserve(files.size());
  std::deque<std::span<const Entry* const>> turns;
  for (auto rest = files.begin(); ordered.size() < files.size();) {
    while (turns.size() < kFoldersAtOnce && rest != files.end()) {
      const auto first = rest;
      while (rest != files.end() && folder_of(*rest) == folder_of(*first)) ++rest;
      turns.emplace_back(first, rest);
    }
    ordered.push_back(turns.front().front());
    if (turns.front().size() > 1) turns.push_back(turns.front().subspan(1));
    turns.pop_front();
  }
  return ordered;
}

}  // namespace

bool is_state(const std::string& path, FileType type) {
  if (path == kStateFolder) return type == FileType::kFolder;
  const std::string name = name_of(path);
  if (is_deleted_but_open(name)) return true;
  return std::ranges::any_of(std::array{kDraftPrefix, kClaimPrefix, kUserStatePrefix, kProbePrefix},
                             [&](std::string_view prefix) { return name.starts_with(prefix); });
}

void check_limits(const std::string& root, std::size_t count, const Entry& entry) {
  if (count >= Contents::kMaxEntries) {
    throw Error(
        Failure::kUsage,
        root + " holds more than " + std::to_string(Contents::kMaxEntries) + " files and folders",
        "copy its folders one by one");
  }
  if (entry.size() > kMaxFileBytes) {
    throw Error(Failure::kUsage,
                join(root, entry.path) + " is larger than " + format_size(kMaxFileBytes),
                "split it, or leave it out with --exclude");
  }
}

void for_each_stored(Context& context, const Folder& root, const std::function<void(Entry)>& take) {
  std::size_t count = 0;
  walk(root, context.depth(), [&](const WalkEntry& found) {
    if (is_state(found.path, found.status.type)) return false;
    Entry entry = Entry::from_status(found.path, found.status);
    if (entry.type == FileType::kLink) entry.target = found.parent.read_link(found.name);
    check_limits(root.path(), count++, entry);
    take(std::move(entry));
    return !is_closed_folder(context, found);
  });
}

Contents list_folder(Context& context, const Folder& root) {
  std::deque<Entry> entries;
  for_each_stored(context, root, [&](Entry entry) { entries.push_back(std::move(entry)); });
  return Contents(std::move(entries));
}

Listing::Listing(Context& context, Folder root, Links links, Contents contents)
    : context_(context),
      root_(std::move(root)),
      links_(links),
      contents_(std::move(contents)),
      tree_(root_, links),
      held_(context, root_.path()) {}

Listing::Listing(Context& context, const std::string& folder)
    : Listing(context, context.disk.open_folder(folder), Links::kKeep, {}) {
  contents_ = list_folder(context, root_);
}

const Entry* Listing::in_other(const Entry& file) const {
  return other_ != nullptr && !derived_.contains(file.path) ? other_->contents().find(file.path)
                                                            : nullptr;
}

bool Listing::is_derived(const Entry& file) const {
  if (const Entry* same = in_other(file)) return other_->is_derived(*same);
  return file.form.is_in_shard || derived_.contains(file.path);
}

void Listing::hold_open() {
  std::vector<const Entry*> files = files_in(contents_);
  std::erase_if(files, [this](const Entry* file) { return is_derived(*file); });
  held_.hold(files, [this](const Entry& file) { return open_stored(file); });
}

void Listing::wait_out_tick() {
  if (!needs_tick_wait_) return;
  if (other_ != nullptr) other_->wait_out_tick();
  const TreeState waited(context_, Fingerprint(contents_));
  needs_tick_wait_ = false;
}

void Listing::for_each(const std::vector<const Entry*>& files,
                       const std::function<void(const Entry&)>& body) {
  wait_out_tick();
  // Files from shards keep their order, in which each piece of a shard is read once.
  const std::vector<const Entry*> mixed =
      shard_reader_ ? std::vector<const Entry*>() : across_folders(files);
  const std::vector<const Entry*>& ordered = shard_reader_ ? files : mixed;
  context_.pipeline().for_each_file(
      ordered.size(), [&](std::size_t i) { return ordered[i]->size(); },
      [&](std::size_t i) { body(*ordered[i]); });
}

void Listing::read(const Entry& file, Pass pass, bool from_storage) {
  if (const Entry* same = in_other(file)) {
    note_digests_in(pass, file);
    return other_->read(*same, std::move(pass), from_storage);
  }
  if (is_derived(file)) {
    note_digests_in(pass, file);
    const std::unique_ptr<PieceSource> pieces =
        file.form.is_in_shard ? shard_reader_->pieces_of(file) : derived_.at(file.path)();
    return context_.pipeline().run(*pieces, pass);
  }
  if (const auto sum = expected_.find(file.path); sum != expected_.end())
    check_sum_in(pass, file, sum->second);
  read_stored(file, std::move(pass), from_storage);
}

void Listing::note_digests_in(Pass& pass, const Entry& file) {
  pass.size = file.size();
  pass.consume = [this, &file, consume = std::move(pass.consume)](const Piece& piece) {
    Digest& known = contents_.pieces_of(file)[piece.index];
    if (known != kUnhashed && known != piece.digest)
      throw changed_piece(root_.path_of(file.stored_path()), piece.index);
    known = piece.digest;
    consume(piece);
  };
}

void Listing::check_sum_in(Pass& pass, const Entry& file, const PublishedSum& sum) {
  const std::shared_ptr<StreamHash> whole = sum.start(file.size());
  pass.skip = nullptr;
  pass.observe_in_order = [this, whole, &file, &sum](const Piece& piece) {
    context_.pipeline().compute(piece.bytes.size(), [&] { whole->add(piece.bytes); });
    if (piece.index + 1 < piece_count(file.size()) || whole->finish_hex() == sum.hex) return;
    throw Error(Failure::kDamaged,
                root_.path_of(file.path) + " is damaged: it does not match its published checksum",
                "download the file again, as with: hf download --force-download REPO FILE")
        .with_detail("the expected hash is " + sum.hex);
  };
}

std::unique_ptr<Bytes> Listing::open(const Entry& file) {
  if (const Entry* same = in_other(file)) return other_->open(*same);
  if (file.form.is_packed() || is_derived(file))
    return bytes_of(
        context_.scheduler, [this, &file](Pass pass) { read(file, std::move(pass)); }, file.size());
  if (const std::shared_ptr<BulkFile> held = held_.find(file))
    return bytes_of(std::shared_ptr<const File>(held, &held->file()), file.size());
  std::optional<File> stored =
      tree_.folder_holding(file.path)->find_file(name_of(file.path), links_);
  if (!stored) throw ChangedError(root_.path_of(file.path));
  return bytes_of(std::move(*stored), file.size());
}

BulkFile Listing::open_stored(const Entry& file) {
  try {
    // Only what is expected to be large bypasses the cache.
    return BulkFile::to_read(*tree_.folder_holding(file.path), name_of(file.stored_path()), links_,
                             reads_through_cache_ ? 0 : file.size());
  } catch (const Error& error) {
    if (error.failure() != Failure::kNotFound && error.code() != ELOOP) throw;
    throw ChangedError(root_.path_of(file.stored_path()));
  }
}

void Listing::run_pass(const Entry& file, BulkFile& stored, const Pass& pass) {
  Pipeline& pipeline = context_.pipeline();
  const std::unique_ptr<PieceSource> own =
      pieces_of(pipeline, stored, file.form.packing, file.size());
  const Entry* remains = damaged_ != nullptr ? damaged_->contents().find(file.path) : nullptr;
  if (remains == nullptr || !remains->is_file() || !is_large(file.size()))
    return pipeline.run(*own, pass);

  std::optional<BulkFile> damaged_file;
  std::unique_ptr<PieceSource> damaged;
  try {
    damaged_file = damaged_->open_stored(*remains);
    damaged = pieces_of(pipeline, *damaged_file, remains->form.packing, file.size());
  } catch (const Error& error) {
    if (error.failure() == Failure::kStopped) throw;
    return pipeline.run(*own, pass);
  }
  const Contents& manifest = *manifest_of_damaged_;
  PiecesWithFallback pieces(*damaged, manifest.pieces_of(*manifest.find(file.path)), *own);
  pipeline.run(pieces, pass);
}

void Listing::read_stored(const Entry& file, Pass pass, bool from_storage) {
  wait_out_tick();
  const std::string path = root_.path_of(file.stored_path());
  const std::shared_ptr<BulkFile> held = held_.find(file);
  std::optional<BulkFile> own;
  BulkFile& opened = held ? *held : own.emplace(open_stored(file));
  const auto is_unchanged = [&] {
    return held ? held_.is_unchanged(file) : opened.file().status().stamp == file.stamp;
  };
  // A large file is checked beforehand too, since its pieces are used before the last check.
  if (is_large(file.size()) && !is_unchanged()) throw ChangedError(path);
  if (from_storage) opened.file().drop_cache();

  const std::span<Digest> known = contents_.pieces_of(file);
  note_digests_in(pass, file);
  try {
    run_pass(file, opened, pass);
    if (!is_unchanged()) throw ChangedError(path);
  } catch (const ChangedError&) {
    std::ranges::fill(known, kUnhashed);
    throw;
  } catch (const Error& error) {
    const bool has_gone = error.code() == ENOENT && !is_still_there(opened.file());
    if (!has_gone && (error.failure() != Failure::kDamaged || is_unchanged())) throw;
    std::ranges::fill(known, kUnhashed);
    throw ChangedError(path);
  }
}

void Listing::hash(const std::vector<std::string>& paths, const HashOptions& options) {
  std::vector<const Entry*> files;
  std::uint64_t bytes = 0;
  for (const std::string& path : paths) {
    const Entry* entry = contents_.find(path);
    if (entry == nullptr || contents_.is_hashed(*entry)) continue;
    files.push_back(entry);
    bytes += entry->size();
  }
  if (files.empty()) return;
  const Progress progress(context_.reporter, "checking", bytes);
  try {
    for_each(files, [&](const Entry& file) { hash_file(file, options, progress); });
  } catch (const FoundDifference&) {
    return;  // The caller will find the difference among the digests.
  }
}

void Listing::hash_file(const Entry& file, const HashOptions& options, const Progress& progress) {
  const std::span<const Digest> known = contents_.pieces_of(file);
  const Contents* other = options.while_equal_to;
  const std::span<const Digest> expected =
      other != nullptr ? other->pieces_of(*other->find(file.path)) : known;
  const Pass pass{.skip = [&](std::uint64_t index) { return known[index] != kUnhashed; },
                  .consume =
                      [&](const Piece& piece) {
                        progress.add(piece.bytes.size());
                        if (piece.digest != expected[piece.index]) throw FoundDifference();
                      }};
  try {
    read(file, pass, options.from_storage);
  } catch (const Error& error) {
    if (!options.from_storage || !is_the_files_fault(error)) throw;
    context_.reporter.warn(error.what());
  }
}

}  // namespace stage
