// usage: codec_speed FILE...
//
// Holds the files in memory. For each line on its input, packs and unpacks them as the pipeline
// does, with both hashes, and prints the stored bytes and the CPU seconds of each direction.

#include <algorithm>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <vector>

#include "core/formats/tensors.h"
#include "io/codec/coder.h"
#include "io/codec/packed_index.h"
#include "io/fs/bulk_file.h"

namespace stage {
namespace {

class Subject final : public Bytes {
 public:
  explicit Subject(std::string path)
      : path_(std::move(path)),
        original_(std::filesystem::file_size(path_)),
        frames_(original_.size() + Coder::frame_limit(kPieceBytes) + original_.size() / 32),
        restored_(original_.size()) {
    std::ifstream(path_, std::ios::binary)
        .read(reinterpret_cast<char*>(original_.data()),
              static_cast<std::streamsize>(original_.size()));
  }

  std::uint64_t size() const override { return original_.size(); }
  std::string read(std::uint64_t offset, std::size_t count) const override {
    const std::string_view all(reinterpret_cast<const char*>(original_.data()), original_.size());
    return std::string(all.substr(std::min(offset, size()), count));
  }

  std::uint64_t pack(Coder& coder) {
    const TensorMap tensors = map_tensors(path_, *this);
    index_ = PackedIndex({Packing::kTensor, size()});
    for (std::uint64_t i = 0; i < piece_count(size()); ++i) {
      const auto piece = std::span(original_).subspan(i * kPieceBytes, piece_size(size(), i));
      const Digest digest = hash(piece);
      const auto room = std::span(frames_).subspan(index_.end());
      index_.add(coder.pack(Packing::kTensor, piece, i * kPieceBytes, tensors, room), digest);
    }
    return index_.end();
  }

  void unpack(Coder& coder) {
    for (std::uint64_t i = 0; i < piece_count(size()); ++i) {
      const PackedIndex::Row& row = index_.rows()[i];
      coder.unpack(Packing::kTensor, std::span(frames_).subspan(row.offset, row.frame.size),
                   row.frame.digest,
                   std::span(restored_).subspan(i * kPieceBytes, piece_size(size(), i)),
                   row.original);
    }
  }

  void check_and_clear() {
    STAGE_CHECK(std::memcmp(restored_.data(), original_.data(), size()) == 0);
    std::ranges::fill(restored_, std::byte{});
  }

 private:
  std::string path_;
  std::vector<std::byte> original_;
  std::vector<std::byte> frames_;
  std::vector<std::byte> restored_;
  PackedIndex index_{{}};
};

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

void serve(std::span<char*> paths) {
  std::vector<Subject> subjects(paths.begin(), paths.end());
  Coder coder;
  for (std::string line; std::getline(std::cin, line);) {
    std::uint64_t stored = 0;
    const double start = cpu_seconds();
    for (Subject& subject : subjects) stored += subject.pack(coder);
    const double packed = cpu_seconds();
    for (Subject& subject : subjects) subject.unpack(coder);
    const double unpacked = cpu_seconds();
    for (Subject& subject : subjects) subject.check_and_clear();
    std::cout << stored << ' ' << packed - start << ' ' << unpacked - packed << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace stage

int main(int count, char** arguments) {
  try {
    stage::serve(std::span(arguments, count).subspan(1));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
