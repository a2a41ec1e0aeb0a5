#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "core/transfer/source.h"

// An export is an ordinary transfer whose source is derived from a checkpoint:
//
//   1. read_model.h    finds the model's tensors, as chunks at offsets of the checkpoint's files.
//   2. export.cc       lays them out in safetensors files.
//   3. gather.h        makes any piece of such a file from the chunks, when the transfer asks.
namespace stage {

// The values of --dtype.
inline constexpr std::array<std::pair<const char*, const char*>, 3> kExportDtypes{
    {{"bf16", "BF16"}, {"fp16", "F16"}, {"fp32", "F32"}}};

struct ExportOptions {
  std::optional<std::string> dtype;  // One of kExportDtypes.
  std::optional<std::string> key;
  std::uint64_t shard_bytes = 5'000'000'000;  // Only a shard of one tensor holds more.
};

// Throws Failure::kUsage for an unknown dtype.
void check_export_options(const ExportOptions& options);

// The name of the item that is exported from the checkpoint or copy `name`.
std::string export_name(const std::string& name, const std::optional<std::string>& dtype);

// Makes `spec`, the source of a checkpoint, the source of its model in Hugging Face's form.
void export_model(Context& context, const ExportOptions& options, SourceSpec& spec);

}  // namespace stage
