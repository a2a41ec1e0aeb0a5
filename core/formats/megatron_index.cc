#include <array>

#include "core/formats/file_checks.h"
#include "core/formats/reading.h"

namespace stage {
namespace {

constexpr std::string_view kTokenIndexMagic{"MMIDIDX\0\0", 9};
// The bytes of a token, by the code of its type. Writers disagree on which of the codes 6 and 7 is
// a double, so both count as a float.
constexpr auto kTokenBytes = std::to_array<std::uint64_t>({1, 1, 1, 2, 4, 8, 4, 4, 2, 4, 8});
// The index has a 32-bit length for each sequence, and then a 64-bit offset for each.
constexpr std::uint64_t kBytesPerSequence = 12;

}  // namespace

ContainerCheck check_megatron_index(const Prefetched& file, const std::string& tokens) {
  return catch_unsound([&] {
    if (!begins_like(file.part(), kTokenIndexMagic)) throw unknown_container(kUncheckedFormat);
    const auto number = [&](std::uint64_t at, std::size_t width) {
      return little_endian(read_exactly(file, at, width));
    };
    const std::uint64_t type = number(17, 1);
    if (number(9, 8) != 1 || type >= kTokenBytes.size()) throw unknown_container(kUncheckedFormat);
    const std::uint64_t sequences = number(18, 8);
    const std::uint64_t table_bytes = multiply_sizes(sequences, kBytesPerSequence);
    // fairseq's tables begin here, and its first offset is 0. Megatron adds a list of documents.
    std::uint64_t lengths_at = 26;
    if (file.size() - lengths_at != table_bytes ||
        (sequences > 0 && number(lengths_at + 4 * sequences, 8) != 0)) {
      const std::uint64_t documents = number(lengths_at, 8);
      lengths_at += 8;
      if (documents >> 32 != 0) throw unknown_container(kUncheckedFormat);
      const std::uint64_t end = add_sizes(table_bytes, lengths_at + 8 * documents);
      if (file.size() < end) throw wrong_length(file.size(), end);
      // A multimodal data set has one more byte for each sequence.
      if (file.size() != end && file.size() - end != sequences)
        throw unknown_container("has extra bytes after its tables");
    }
    ContainerCheck result{Soundness::kSound};
    if (sequences == 0) return result;
    const std::uint64_t last_length = number(lengths_at + 4 * (sequences - 1), 4);
    const std::uint64_t last_offset = number(lengths_at + table_bytes - 8, 8);
    result.needed_files[tokens] = add_sizes(last_offset, last_length * kTokenBytes.at(type));
    return result;
  });
}

}  // namespace stage
