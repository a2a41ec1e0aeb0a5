#include "core/transfer/fill.h"

#include <algorithm>
#include <vector>

#include "io/engine/tasks.h"

namespace stage {
namespace {

// Progress is saved every second, so a kill or a power cut loses little work. A quick copy of large
// files is also saved after each 32nd of its bytes. On a network, a save costs two requests for
// each open file, so saves are rarer there.
constexpr std::chrono::seconds kSaveInterval{1};
constexpr int kSlowerSavesOnNetwork = 4;
constexpr std::uint64_t kSavesInAQuickCopy = 32;
constexpr std::uint64_t kFewestBytesToSave = 16 * kPieceBytes;

std::vector<DraftWriter*> wanting(std::span<DraftWriter* const> drafts, const Entry& file) {
  std::vector<DraftWriter*> some;
  for (DraftWriter* draft : drafts) {
    if (draft->placement_of(file)) some.push_back(draft);
  }
  return some;
}

bool all_have(std::span<DraftWriter* const> drafts, const Entry& file, std::uint64_t index) {
  return std::ranges::all_of(drafts,
                             [&](DraftWriter* draft) { return draft->has_piece(file, index); });
}

std::uint64_t bytes_lacking(std::span<DraftWriter* const> drafts, const Entry& file) {
  std::uint64_t bytes = 0;
  for (std::uint64_t index = 0; index < piece_count(file.size()); ++index) {
    if (all_have(drafts, file, index)) continue;
    bytes += piece_size(file.size(), index);
  }
  return bytes;
}

// How many files may be open at once. The tuning allows for the descriptors of only one draft.
std::size_t files_at_once(Context& context, std::size_t drafts) {
  if (drafts < 2) return context.depth();
  constexpr std::size_t kForAllElse = 32;
  // A side is the source or one draft. On each, a file takes a buffered descriptor, a direct one,
  // and one for its folder.
  constexpr std::size_t kPerFileAndSide = 3;
  constexpr std::size_t kPerSide = Tree::kMaxOpenFolders + 6;
  const std::size_t sides = drafts + 1;
  const std::size_t allowed = context.caller.limits.open_files;
  const std::size_t spare = allowed - std::min(allowed, kForAllElse + kPerSide * sides);
  return std::clamp<std::size_t>(spare / (kPerFileAndSide * sides), 1, context.depth());
}

}  // namespace

void fill(Context& context, Listing& source, std::span<DraftWriter* const> drafts,
          std::uint64_t& bytes_read) {
  std::vector<const Entry*> files;
  files.reserve(source.contents().files());
  std::uint64_t total = 0;
  for (const Entry& entry : source.contents().entries()) {
    if (!entry.is_file()) continue;
    const std::vector<DraftWriter*> takers = wanting(drafts, entry);
    if (takers.empty()) continue;
    files.push_back(&entry);
    total += bytes_lacking(takers, entry);
  }

  const Progress progress(context.reporter, "copying", total);
  const int slower =
      std::ranges::all_of(drafts, &DraftWriter::is_on_network) ? kSlowerSavesOnNetwork : 1;
  const std::uint64_t bytes_worth_saving =
      std::max(total / kSavesInAQuickCopy, slower * kFewestBytesToSave);
  std::uint64_t unsaved_bytes = 0;
  Ticker saves(context.scheduler, slower * kSaveInterval, [&] {
    unsaved_bytes = 0;
    for (DraftWriter* draft : drafts) draft->save_progress();
  });
  Semaphore descriptors(context.scheduler, files_at_once(context, drafts.size()));
  source.for_each(files, [&](const Entry& file) {
    const Semaphore::Permit permit(descriptors);
    const std::vector<DraftWriter*> takers = wanting(drafts, file);
    const auto write = [&](const Piece& piece) {
      if (all_have(takers, file, piece.index)) return;  // It was read only for the file's checksum.
      for (DraftWriter* draft : takers) {
        if (!draft->has_piece(file, piece.index)) draft->write_piece(file, piece);
      }
      bytes_read += piece.bytes.size();
      progress.add(piece.bytes.size());
      if (is_large(file.size())) unsaved_bytes += piece.bytes.size();
      if (unsaved_bytes >= bytes_worth_saving) saves.hurry();
    };
    for (DraftWriter* draft : takers) draft->open_file(file);
    if (bytes_lacking(takers, file) > 0) {
      const auto packs = [&](DraftWriter* draft) {
        return draft->placement_of(file).value().form.is_packed();
      };
      const auto give_up = [&] {
        for (DraftWriter* draft : takers) draft->give_up_on(file);
      };
      source.read(file, {.skip = [&](std::uint64_t index) { return all_have(takers, file, index); },
                         .consume = write,
                         .needs_spare = std::ranges::any_of(takers, packs),
                         .on_failure = give_up});
    }
    for (DraftWriter* draft : takers) draft->finish_file(file);
  });
}

}  // namespace stage
