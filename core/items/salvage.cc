#include "core/items/salvage.h"

#include <cerrno>

namespace stage {
namespace {

class Salvage final : public PieceSource {
 public:
  Salvage(PieceSource& damaged, std::span<const Digest> expected, PieceSource& other)
      : damaged_(damaged), expected_(expected), other_(other) {}

  bool needs_spare() const override { return damaged_.needs_spare() || other_.needs_spare(); }

  Digest read(std::uint64_t index, std::span<std::byte> piece,
              std::span<std::byte> spare) override {
    try {
      if (damaged_.read(index, piece, spare) == expected_[index]) return expected_[index];
    } catch (const Error& error) {
      if (!is_the_files_fault(error)) throw;
    }
    return other_.read(index, piece, spare);
  }

 private:
  PieceSource& damaged_;
  std::span<const Digest> expected_;
  PieceSource& other_;
};

}  // namespace

std::unique_ptr<PieceSource> salvage(PieceSource& damaged, std::span<const Digest> expected,
                                     PieceSource& other) {
  return std::make_unique<Salvage>(damaged, expected, other);
}

bool is_the_files_fault(const Error& error) {
  return error.failure() == Failure::kDamaged || error.code() == EIO;
}

}  // namespace stage
