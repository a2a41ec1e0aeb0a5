#include "io/fs/stripes.h"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "io/fs/bulk_file.h"

namespace stage {
namespace {

constexpr std::uint32_t kPlainLayoutMagic = 0x0BD10BD0;  // Pools and composite layouts have others.
constexpr std::uint32_t kRoundRobin = 1;
constexpr std::uint16_t kAnyServer = 0xFFFF;

// A plain layout as Lustre stores it, which is little-endian.
struct PlainLayout {
  std::uint32_t magic = kPlainLayoutMagic;
  std::uint32_t pattern = kRoundRobin;
  std::array<std::uint64_t, 2> object_id{};
  std::uint32_t stripe_bytes = kPieceBytes;  // Each piece is then one request to one server.
  std::uint16_t stripes = 0;
  std::uint16_t first_server = kAnyServer;
};
static_assert(sizeof(PlainLayout) == 32 && std::endian::native == std::endian::little);

}  // namespace

std::string layout_with_stripes(unsigned count) {
  const PlainLayout layout{.stripes = static_cast<std::uint16_t>(count)};
  return {reinterpret_cast<const char*>(&layout), sizeof(layout)};
}

bool is_single_stripe(std::string_view layout) {
  if (layout.size() != sizeof(PlainLayout)) return layout.empty();
  PlainLayout plain;
  std::memcpy(&plain, layout.data(), sizeof(plain));
  return plain.magic == kPlainLayoutMagic && plain.stripes <= 1;
}

}  // namespace stage
