#include "core/formats/ocdbt.h"

#include "core/formats/reading.h"

namespace stage {
namespace {

constexpr std::string_view kMagic = "\x0c\xdb\x3a\x2a";

}  // namespace

ContainerCheck check_ocdbt_manifest(const Bytes& bytes) {
  return check_with([&] {
    const Prefetched head(bytes, 0, kHeadBytes);
    if (!begins_like(head.part(), kMagic)) throw unknown_container("is not an OCDBT manifest");
    Fields fields(head.part(), "is cut short inside its header");
    fields.take(kMagic.size());
    const std::uint64_t length = fields.number(8);
    if (length != bytes.size()) throw wrong_length(bytes.size(), length);
  });
}

}  // namespace stage
