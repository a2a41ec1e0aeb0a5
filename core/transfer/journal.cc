#include "core/transfer/journal.h"

#include <fmt/format.h>

#include <charconv>

#include "io/error.h"

namespace stage {
namespace {

constexpr const char* kJournalFile = "journal";
constexpr std::string_view kHeader = "stage-journal 1";
constexpr std::size_t kMaxLineBytes = 4096;

std::string encode(const SyncedPiece& piece) {
  const std::string fields = fmt::format("{} {}", piece.number, piece.digest.hex());
  return fmt::format("{} {:016x}", fields, hash(fields).low);
}

std::optional<SyncedPiece> decode(std::string_view line) {
  SyncedPiece piece;
  std::from_chars(line.data(), line.data() + line.size(), piece.number);
  piece.digest = Digest::from_hex(line.substr(line.find(' ') + 1, 32)).value_or(Digest{});
  if (encode(piece) != line) return std::nullopt;
  return piece;
}

}  // namespace

Journal::Journal(const Folder& draft)
    : file_(draft.create_file(kJournalFile, 0600)), lines_(file_) {
  lines_.add(kHeader);
}

void Journal::append(std::span<const SyncedPiece> pieces) {
  for (const SyncedPiece& piece : pieces) lines_.add(encode(piece));
  lines_.flush();
  file_.sync();
}

std::vector<SyncedPiece> Journal::read(const Folder& draft) {
  std::vector<SyncedPiece> pieces;
  const std::optional<File> file = draft.find_file(kJournalFile);
  if (!file) return pieces;
  try {
    LineReader lines(*file, kMaxLineBytes);
    if (lines.next() != kHeader) return pieces;
    while (const std::optional<std::string_view> line = lines.next()) {
      if (const std::optional<SyncedPiece> piece = decode(*line)) pieces.push_back(*piece);
    }
  } catch (const Error& error) {
    if (error.failure() != Failure::kDamaged) throw;  // A power cut can leave a long run of zeros.
  }
  return pieces;
}

}  // namespace stage
