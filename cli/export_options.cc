#include "cli/export_options.h"

#include "core/base/units.h"

namespace stage {

std::vector<Option> with_export_options(const std::string& help, std::vector<Option> own) {
  own.insert(
      own.end(),
      {{"--safetensors", Option::kSwitch, "", help},
       {"--dtype", Option::kValue, "bf16|fp16|fp32", "Convert the exported floats to this type"},
       {"--key", Option::kValue, "KEY", "The key under which the checkpoint holds the model"},
       {"--shard-size", Option::kValue, "SIZE",
        "The largest size of an exported file (default: 5GB)"}});
  return own;
}

std::optional<ExportOptions> export_options_if_asked(const Arguments& arguments) {
  if (!arguments.has("--safetensors")) {
    for (const std::string flag : {"--dtype", "--key", "--shard-size"}) {
      if (arguments.has(flag))
        throw Error(Failure::kUsage, flag + " needs --safetensors",
                    "add --safetensors to export the model");
    }
    return std::nullopt;
  }
  ExportOptions options{arguments.value("--dtype"), arguments.value("--key")};
  if (const auto size = arguments.value("--shard-size")) options.shard_bytes = parse_size(*size);
  check_export_options(options);
  return options;
}

}  // namespace stage
