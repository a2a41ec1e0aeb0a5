#include "core/transfer/journal.h"

#include <fmt/format.h>

#include <charconv>
#include <utility>

#include "io/base/error.h"

namespace stage {
namespace {

constexpr std::string_view kHeader = "stage-journal 1";
constexpr std::size_t kMaxLineBytes = 4096;

std::string encode(const SyncedPiece& piece) {
  std::string fields = fmt::format("{} {}", piece.number, piece.digest.hex());
  if (piece.frame.size > 0)
    fields += fmt::format(" {} {}", piece.frame.size, piece.frame.digest.hex());
  return fmt::format("{} {:016x}", fields, hash(fields).low);
}

std::optional<SyncedPiece> decode(std::string_view line) {
  std::string_view rest = line;
  const auto take = [&](auto& number, Digest& digest) {
    std::from_chars(rest.data(), rest.data() + rest.size(), number);
    rest.remove_prefix(rest.find(' ') + 1);
    digest = Digest::from_hex(rest.substr(0, rest.find(' '))).value_or(Digest{});
    rest.remove_prefix(rest.find(' ') + 1);
  };
  SyncedPiece piece;
  take(piece.number, piece.digest);
  if (rest.find(' ') != std::string_view::npos) take(piece.frame.size, piece.frame.digest);
  if (encode(piece) != line) return std::nullopt;
  return piece;
}

}  // namespace

Journal::Journal(const Folder& draft, const std::string& name,
                 std::function<void()> before_first_piece)
    : file_(draft.create_file(name, 0600)),
      lines_(file_),
      before_first_piece_(std::move(before_first_piece)) {
  lines_.add(kHeader);
}

void Journal::append(std::span<const SyncedPiece> pieces) {
  if (!has_pieces_ && before_first_piece_) before_first_piece_();
  for (const SyncedPiece& piece : pieces) lines_.add(encode(piece));
  lines_.flush();
  file_.sync();
  has_pieces_ = true;
}

std::vector<SyncedPiece> Journal::read(const Folder& draft, const std::string& name) {
  std::vector<SyncedPiece> pieces;
  const std::optional<File> file = draft.find_file(name);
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
