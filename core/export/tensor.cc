#include "core/export/tensor.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/text.h"
#include "io/fs/bulk_file.h"

namespace stage {
namespace {

constexpr std::size_t kMaxComparisonsPerChunk = 4096;

bool do_overlap(const ModelTensor& tensor, std::size_t one, std::size_t other) {
  for (std::size_t d = 0; d < tensor.grid.size(); ++d) {
    if (tensor.start_of(one)[d] >= tensor.start_of(other)[d] + tensor.size_of(other)[d] ||
        tensor.start_of(other)[d] >= tensor.start_of(one)[d] + tensor.size_of(one)[d])
      return false;
  }
  return true;
}

// Returns the chunks in the order of their starts in the dimension that is cut most finely, and
// that dimension. In that order, a chunk can overlap only the next few.
std::pair<std::vector<std::size_t>, std::size_t> in_sweep_order(const ModelTensor& tensor) {
  std::vector<std::size_t> order(tensor.chunks.size());
  std::iota(order.begin(), order.end(), 0);
  if (tensor.grid.empty()) return {order, 0};
  std::vector<double> layers(tensor.grid.size());
  for (const std::size_t chunk : order) {
    for (std::size_t d = 0; d < layers.size(); ++d)
      layers[d] +=
          static_cast<double>(tensor.size_of(chunk)[d]) / static_cast<double>(tensor.grid[d]);
  }
  const std::size_t finest = std::ranges::min_element(layers) - layers.begin();
  std::ranges::sort(order, {},
                    [&](std::size_t i) { return std::pair(tensor.start_of(i)[finest], i); });
  return {order, finest};
}

}  // namespace

ModelTensor ModelTensor::whole(std::string name, const Entry& file, const StoredTensor& stored) {
  ModelTensor tensor{std::move(name), stored.dtype, nullptr,
                     stored.shape,    stored.shape, stored.strides};
  tensor.add({&file, stored.offset}, Extents(stored.shape.size()), stored.shape);
  return tensor;
}

void ModelTensor::add(const Chunk& chunk, std::span<const std::uint64_t> start,
                      std::span<const std::uint64_t> size) {
  if (count_elements(size) == 0) return;
  chunks.push_back(chunk);
  boxes.insert(boxes.end(), start.begin(), start.end());
  boxes.insert(boxes.end(), size.begin(), size.end());
}

std::uint64_t count_elements(std::span<const std::uint64_t> shape) {
  std::uint64_t count = 1;
  for (const std::uint64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count) || count > kMaxFileBytes)
      count = kMaxFileBytes + 1;
  }
  return count;
}

void check_chunks(ModelTensor& tensor, const std::string& source) {
  const std::string name = "the tensor " + quote(tensor.name);
  const std::uint64_t elements = count_elements(tensor.grid);
  if (tensor.grid.size() > kMaxTensorDims || elements > kMaxFileBytes / 8)
    throw cannot_export(source, name + " is too large, or has more than 8 dimensions");
  for (std::size_t i = 0; i < tensor.chunks.size(); ++i) {
    for (std::size_t d = 0; d < tensor.grid.size(); ++d) {
      if (tensor.size_of(i)[d] > tensor.grid[d] ||
          tensor.start_of(i)[d] > tensor.grid[d] - tensor.size_of(i)[d])
        throw damaged_for_export(source, "a chunk lies outside " + name);
    }
  }
  const auto [order, finest] = in_sweep_order(tensor);
  const ModelTensor all = tensor;
  tensor.chunks.clear();
  tensor.boxes.clear();
  std::vector<bool> is_replica(order.size());
  std::uint64_t covered = 0;
  std::size_t comparisons = 0;
  for (auto one = order.begin(); one != order.end(); ++one) {
    if (is_replica[*one]) continue;
    const std::span start = all.start_of(*one);
    const std::span size = all.size_of(*one);
    for (auto other = one + 1; other != order.end(); ++other) {
      if (!start.empty() && all.start_of(*other)[finest] >= start[finest] + size[finest]) break;
      if (++comparisons > kMaxComparisonsPerChunk * order.size())
        throw cannot_export(source, name + " is split into too many chunks to check");
      if (!do_overlap(all, *one, *other)) continue;
      if (!std::ranges::equal(start, all.start_of(*other)) ||
          !std::ranges::equal(size, all.size_of(*other)))
        throw damaged_for_export(source, "two chunks of " + name + " overlap in part");
      is_replica[*other] = true;
    }
    tensor.add(all.chunks[*one], start, size);
    covered += count_elements(size);
  }
  if (covered != elements)
    throw damaged_for_export(source, "the chunks of " + name + " leave a gap");
}

Error cannot_export(const std::string& path, const std::string& why, const std::string& remedy) {
  return Error(Failure::kUsage, "cannot export " + path + ": " + why, remedy).about(path);
}

Error damaged_for_export(const std::string& path, const std::string& why) {
  return Error(Failure::kDamaged, path + " is damaged: " + why, "use another checkpoint or copy")
      .about(path);
}

}  // namespace stage
