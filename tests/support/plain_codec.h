#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

namespace stage {

// What a frame was found to use.
struct FrameTraits {
  std::set<unsigned> shapes;
  std::set<unsigned> codecs;
  std::set<unsigned> node_kinds;  // Of the nodes that gave a symbol.
};

// Opens a frame of the tensor format as docs/internals/compression.md defines it, one bit at a
// time, sharing no code with the product. Nothing if it breaks a rule or does not hold `size`
// bytes.
std::optional<std::vector<std::uint8_t>> open_frame_plainly(const std::vector<std::uint8_t>& frame,
                                                            std::size_t size,
                                                            FrameTraits* traits = nullptr);

}  // namespace stage
