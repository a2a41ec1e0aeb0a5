#include "core/export/gather.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "core/base/text.h"
#include "core/export/convert.h"
#include "io/pipeline/pipeline.h"

namespace stage {
namespace {

constexpr std::uint64_t kMaxRowGapBytes = 32 << 10;  // Reading across costs less than a request.
constexpr std::uint64_t kMaxBlockGapBytes = 4096;    // What lies between tensors is not wanted.
constexpr std::uint64_t kSmallArchiveBytes = 1 << 20;
constexpr std::size_t kMaxPendingBlocks = 2048;
constexpr std::size_t kFilesPerPiece = 4;

// A box of elements that goes from a source file to the exported file. Steps are in bytes.
struct Block {
  struct Axis {
    std::uint64_t size = 1;
    std::uint64_t in_step = 0;
    std::uint64_t out_step = 0;
  };

  const ModelTensor* tensor = nullptr;
  std::uint64_t in = 0;  // The offsets of its first element in the two files.
  std::uint64_t out = 0;
  std::size_t dims = 1;
  std::array<Axis, kMaxTensorDims + 1>
      axes;  // The innermost first. Its elements are adjacent in `out`.

  std::uint64_t reach(std::uint64_t Axis::* step) const {
    std::uint64_t bytes = 0;
    for (std::size_t d = 0; d < dims; ++d) bytes += (axes[d].size - 1) * (axes[d].*step);
    return bytes;
  }
  std::uint64_t in_end() const { return in + reach(&Axis::in_step) + tensor->dtype->bytes; }
  std::uint64_t last_out() const { return out + reach(&Axis::out_step); }

  // The axis with the longest step, among those that can be cut.
  std::size_t longest(std::uint64_t Axis::* step) const {
    const auto length = [&](const Axis& axis) { return axis.size > 1 ? axis.*step + 1 : 0; };
    return std::ranges::max_element(std::span(axes).first(dims), {}, length) -
           std::span(axes).first(dims).begin();
  }

  // Keeps the first `count` steps along the axis `d`, and returns the rest.
  Block cut(std::size_t d, std::uint64_t count) {
    Block rest = *this;
    axes[d].size = count;
    rest.axes[d].size -= count;
    rest.in += count * axes[d].in_step;
    rest.out += count * axes[d].out_step;
    return rest;
  }
};

// One chunk of a tensor that begins at the offset `out` of the exported file.
struct PlacedChunk {
  const ModelTensor* tensor = nullptr;
  std::size_t index = 0;
  std::uint64_t out = 0;
  bool is_cut = false;  // Only a part of it is in the range that is being filled.

  const Chunk& chunk() const { return tensor->chunks[index]; }

  // The elements begin at `in`. Empty `strides` mean that they have no gaps.
  Block block(std::uint64_t in, const Extents& strides) const {
    std::uint64_t dense_step = tensor->dtype->bytes;
    std::uint64_t out_step = tensor->exported_dtype().bytes;
    Block whole{tensor, in, out};
    whole.axes[0] = {1, dense_step, out_step};
    for (std::size_t d = tensor->grid.size(); d-- > 0;) {
      const Block::Axis axis{tensor->size_of(index)[d],
                             strides.empty() ? dense_step : strides[d] * tensor->dtype->bytes,
                             out_step};
      Block::Axis& inner = whole.axes[whole.dims - 1];
      const bool follows_in_out = axis.out_step == inner.size * inner.out_step;
      if (axis.size > 1 && follows_in_out && inner.size == 1) {
        inner = axis;
      } else if (follows_in_out && axis.in_step == inner.size * inner.in_step) {
        inner.size *= axis.size;
      } else if (axis.size > 1) {
        whole.axes[whole.dims++] = axis;
      }
      whole.out += tensor->start_of(index)[d] * out_step;
      dense_step *= axis.size;
      out_step *= tensor->grid[d];
    }
    return whole;
  }
};

// Consecutive pieces of the exported file, which are filled together.
struct OutputRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::span<const std::span<std::byte>> pieces;

  // Converts the elements of `block`, which lie at `in`. Returns false if one overflows.
  bool put(const Block& block, std::size_t d, const std::byte* in, std::uint64_t out) const {
    const Block::Axis& axis = block.axes[d];
    const Dtype& from = *block.tensor->dtype;
    const Dtype& to = block.tensor->exported_dtype();
    bool fits = true;
    for (std::uint64_t done = 0, some = 1; done < axis.size; done += some) {
      const std::byte* const first = in + done * axis.in_step;
      const std::uint64_t at = out + done * axis.out_step;
      if (d > 0) {
        fits &= put(block, d - 1, first, at);
        continue;
      }
      const std::span room = pieces[(at - begin) / kPieceBytes].subspan(at % kPieceBytes);
      some = std::min(axis.size - done, room.size() / to.bytes);
      fits &= convert_elements(from, first, axis.in_step / from.bytes, to, room.data(), some);
    }
    return fits;
  }
};

// Moves what one source file has for a range, with as few reads as the buffer allows.
class FileGather {
 public:
  FileGather(ChunkFiles& files, const Entry& file, const OutputRange& range)
      : input_(files.input()), file_(file), range_(range), reader_(files, file) {}

  void run(std::span<PlacedChunk> chunks) {
    std::ranges::sort(chunks, {}, [](const PlacedChunk& one) { return one.chunk().offset; });
    for (; !chunks.empty(); chunks = chunks.subspan(1)) {
      const PlacedChunk& placed = chunks.front();
      const Chunk& chunk = placed.chunk();
      if (chunk.archive_bytes == 0) {
        add(placed.block(chunk.offset, placed.tensor->strides));
        continue;
      }
      if (!reader_.holds(chunk.offset, chunk.offset + chunk.archive_bytes)) {
        move_pending();
        load_small_archives(chunks);
      }
      const StoredTensor& stored = reader_.locate(chunk, placed.is_cut);
      if (stored.dtype != placed.tensor->dtype ||
          !std::ranges::equal(stored.shape, placed.tensor->size_of(placed.index))) {
        throw damaged_for_export(
            input_.path_of(file_.path),
            "its chunk of " + quote(placed.tensor->name) + " is not what the metadata describes");
      }
      add(placed.block(chunk.offset + stored.offset, stored.strides));
    }
    move_pending();
  }

 private:
  // Small archives that follow each other are read at once, with their headers.
  void load_small_archives(std::span<const PlacedChunk> chunks) {
    const std::uint64_t begin = chunks.front().chunk().offset;
    std::uint64_t end = begin;
    for (const PlacedChunk& placed : chunks) {
      const Chunk& chunk = placed.chunk();
      if (chunk.archive_bytes > (placed.is_cut ? kMaxRowGapBytes : kSmallArchiveBytes) ||
          !can_join(begin, end, chunk.offset, chunk.offset + chunk.archive_bytes))
        break;
      end = std::max(end, chunk.offset + chunk.archive_bytes);
    }
    if (end > begin) reader_.load(begin, end);
  }

  static bool can_join(std::uint64_t begin, std::uint64_t end, std::uint64_t next_begin,
                       std::uint64_t next_end) {
    return next_begin <= end + kMaxBlockGapBytes && next_end - begin <= ChunkFiles::kReadBytes;
  }

  // Cuts `block` until each part lies in the range, and is fit for one read.
  void add(Block block) {
    while (block.out < range_.end && block.last_out() >= range_.begin) {
      const bool begins_before = block.out < range_.begin;
      std::size_t d = block.longest(&Block::Axis::out_step);
      std::uint64_t count = 0;
      if (begins_before || block.last_out() >= range_.end) {
        count = ((begins_before ? range_.begin : range_.end) - block.out) / block.axes[d].out_step;
      } else {
        d = block.longest(&Block::Axis::in_step);
        const Block::Axis& axis = block.axes[d];
        const std::uint64_t span = block.in_end() - block.in;
        const std::uint64_t row = span - (axis.size - 1) * axis.in_step;
        const bool is_sparse = axis.size > 1 && axis.in_step > row + kMaxRowGapBytes;
        if (!is_sparse && span <= ChunkFiles::kReadBytes) {
          pending_.push_back(block);
          if (pending_.size() == kMaxPendingBlocks) move_pending();
          return;
        }
        if (!is_sparse && row < ChunkFiles::kReadBytes)
          count = (ChunkFiles::kReadBytes - row) / axis.in_step + 1;
      }
      Block first = block;
      block = first.cut(d, std::clamp<std::uint64_t>(count, 1, block.axes[d].size - 1));
      add(first);
    }
  }

  void move_pending() {
    std::ranges::sort(pending_, {}, &Block::in);
    const auto is_held = [&](const Block& block) {
      return reader_.holds(block.in, block.in_end());
    };
    for (auto first = pending_.begin(); first != pending_.end();) {
      if (!is_held(*first)) {
        std::uint64_t end = first->in;
        for (auto next = first;
             next != pending_.end() && can_join(first->in, end, next->in, next->in_end()); ++next)
          end = std::max(end, next->in_end());
        reader_.load(first->in, end);
      }
      const std::span<const Block> held(first, std::find_if_not(first, pending_.end(), is_held));
      const ModelTensor* overflowing = nullptr;
      // Short rows that go far apart are much work too.
      std::uint64_t work = 0;
      for (const Block& block : held) work += block.reach(&Block::Axis::out_step);
      input_.context.pipeline().compute(work, [&] {
        for (const Block& block : held) {
          if (!range_.put(block, block.dims - 1, reader_.at(block.in), block.out))
            overflowing = block.tensor;
        }
      });
      if (overflowing != nullptr) {
        throw cannot_export(input_.source.spec().path,
                            "the tensor " + quote(overflowing->name) +
                                " has a value that overflows " +
                                std::string(overflowing->exported_dtype().torch_name),
                            "choose another --dtype, or leave out --dtype");
      }
      first += std::ssize(held);
    }
    pending_.clear();
  }

  const ExportInput& input_;
  const Entry& file_;
  const OutputRange& range_;
  ChunkReader reader_;
  std::vector<Block> pending_;
};

class GatheredPieces final : public PieceSource {
 public:
  GatheredPieces(ChunkFiles& files, const ExportedFile& file)
      : files_(files), file_(file), starts_{file.header.size()} {
    std::set<const Entry*> sources;
    for (const ModelTensor& tensor : file.tensors) {
      starts_.push_back(starts_.back() + exported_bytes(tensor));
      for (const Chunk& chunk : tensor.chunks) sources.insert(chunk.file);
    }
    pieces_at_once_ = std::max<std::size_t>(1, sources.size() / kFilesPerPiece);
  }

  // Each file holds a part of every piece, so with many files only many pieces make long reads.
  std::size_t pieces_at_once() const override { return pieces_at_once_; }

  Digest read(std::uint64_t index, std::span<std::byte> piece,
              std::span<std::byte> /*spare*/) override {
    read_together(index, {&piece, 1});
    Digest digest;
    files_.input().context.pipeline().compute(piece.size(), [&] { digest = hash(piece); });
    return digest;
  }

  std::size_t read_together(std::uint64_t first,
                            std::span<const std::span<std::byte>> pieces) override {
    const OutputRange range{first * kPieceBytes,
                            (first + pieces.size() - 1) * kPieceBytes + pieces.back().size(),
                            pieces};
    const std::span header = std::as_bytes(std::span(file_.header));
    for (std::size_t i = 0, at = range.begin; i < pieces.size() && at < header.size();
         at += pieces[i++].size())
      std::ranges::copy(header.subspan(at, std::min(header.size() - at, pieces[i].size())),
                        pieces[i].begin());

    std::map<const Entry*, std::vector<PlacedChunk>> by_file;
    for (std::size_t t = 0; t < file_.tensors.size() && starts_[t] < range.end; ++t) {
      if (starts_[t + 1] <= range.begin) continue;
      for (std::size_t i = 0; i < file_.tensors[t].chunks.size(); ++i) {
        PlacedChunk placed{&file_.tensors[t], i, starts_[t]};
        const Block block = placed.block(0, {});
        placed.is_cut = block.out < range.begin || block.last_out() >= range.end;
        if (block.out < range.end && block.last_out() >= range.begin)
          by_file[placed.chunk().file].push_back(placed);
      }
    }
    Scheduler& scheduler = files_.input().context.scheduler;
    TaskGroup readers(scheduler, files_.readers());
    for (auto& of_file : by_file) {
      scheduler.check_stop();
      readers.spawn([&] { FileGather(files_, *of_file.first, range).run(of_file.second); });
    }
    readers.join();
    return pieces.size();
  }

 private:
  ChunkFiles& files_;
  const ExportedFile& file_;
  std::vector<std::uint64_t> starts_;  // Of each tensor in the file, and then the file's end.
  std::size_t pieces_at_once_ = 1;
};

}  // namespace

std::uint64_t exported_bytes(const ModelTensor& tensor) {
  return count_elements(tensor.grid) * tensor.exported_dtype().bytes;
}

std::unique_ptr<PieceSource> gathered_pieces(ChunkFiles& files, const ExportedFile& file) {
  return std::make_unique<GatheredPieces>(files, file);
}

}  // namespace stage
