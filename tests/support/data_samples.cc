#include "support/data_samples.h"

#include <fmt/format.h>

namespace stage {
namespace {

std::string proto_varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

}  // namespace

std::string sample_table(const std::string& magic, std::size_t data_bytes) {
  return magic + std::string(data_bytes, 'd') + "footer" + little_endian_bytes(6, 4) + magic;
}

std::string arrow_message(const std::string& body) {
  std::string table = little_endian_bytes(16, 4);
  for (const unsigned offset : {12U, 16U, 0U, 0U, 0U, 8U}) table += little_endian_bytes(offset, 2);
  table += little_endian_bytes(12, 8) + little_endian_bytes(body.size(), 8);
  return "\xff\xff\xff\xff" + little_endian_bytes(table.size(), 4) + table + body;
}

std::string tar_member(const std::string& content, char type) {
  std::string header(512, '\0');
  header.replace(0, 5, "0.txt").replace(257, 5, "ustar").replace(148, 8, 8, ' ');
  header.replace(124, 11, fmt::format("{:011o}", content.size()))[156] = type;
  unsigned sum = 0;
  for (const char byte : header) sum += static_cast<unsigned char>(byte);
  header.replace(148, 6, fmt::format("{:06o}", sum));
  return header + content + std::string(-content.size() % 512, '\0');
}

std::string arrow_end() { return little_endian_bytes(0xffffffff, 8); }
std::string tar_end() { return little_endian_bytes(0, 1).append(1023, '\0'); }

std::string sample_token_index(const std::vector<std::uint32_t>& lengths, bool has_documents) {
  std::string index = std::string("MMIDIDX\0\0", 9) + little_endian_bytes(1, 8) + '\x08' +
                      little_endian_bytes(lengths.size(), 8);
  if (has_documents) index += little_endian_bytes(2, 8);
  for (const std::uint32_t length : lengths) index += little_endian_bytes(length, 4);
  std::uint64_t offset = 0;
  for (const std::uint64_t length : lengths) {
    index += little_endian_bytes(offset, 8);
    offset += 2 * length;
  }
  if (has_documents) index += little_endian_bytes(0, 8) + little_endian_bytes(lengths.size(), 8);
  return index;
}

std::string proto_field(std::uint64_t number, const std::string& content) {
  return proto_varint(number << 3 | 2) + proto_varint(content.size()) + content;
}

std::string external_tensor(const TextPairs& entries) {
  std::string tensor;
  for (const auto& [key, value] : entries)
    tensor += proto_field(13, proto_field(1, key) + proto_field(2, value));
  return tensor + proto_varint(14 << 3) + proto_varint(1);
}

std::string sample_onnx(const std::string& graph) {
  return "\x08\x0a" + proto_field(2, "test") + proto_field(7, graph) + proto_field(8, "\x10\x15");
}

}  // namespace stage
