#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "support/containers.h"

// Small valid files of the formats of data sets, as far as core/formats reads them.
namespace stage {

// Parquet, or with another magic an Arrow or Feather file.
std::string sample_table(const std::string& magic = "PAR1", std::size_t data_bytes = 20);
// These two lack their end marks, so that they can be joined.
std::string arrow_message(const std::string& body);
std::string tar_member(const std::string& content, char type = '0');
std::string arrow_end();
std::string tar_end();
// The index of sequences of 16-bit tokens. Without `has_documents` it is fairseq's.
std::string sample_token_index(const std::vector<std::uint32_t>& lengths,
                               bool has_documents = true);

// A field of Protocol Buffers that has a length.
std::string proto_field(std::uint64_t number, const std::string& content);
std::string external_tensor(const TextPairs& entries);
std::string sample_onnx(const std::string& graph);

}  // namespace stage
