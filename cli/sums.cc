#include "core/commands/sums.h"

#include "cli/print.h"
#include "core/base/text.h"

namespace stage {
namespace {

// A name with a line break is escaped, and its line starts with a backslash. Other names are left
// alone, since older versions of xxh128sum know no escapes.
std::string checksum_line(const FileSum& file) {
  const std::string path = file.path == "-" ? "./-" : file.path;
  if (path.find_first_of("\n\r") == std::string::npos) return file.hex + "  " + path;
  const std::string escaped = replace_all(replace_all(path, "\\", "\\\\"), "\n", "\\n");
  return "\\" + file.hex + "  " + replace_all(escaped, "\r", "\\r");
}

void run_sums(const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const SumsRequest request{.location = arguments.required("LOCATION"),
                            .filter = arguments.filter(),
                            .sha256 = arguments.has("--sha256")};
  const Sums result = sums(invocation.context, request);
  if (invocation.wants_json()) {
    Json files = Json::array();
    for (const FileSum& file : result.files)
      files.push_back({{"path", file.path}, {"hash", file.hex}});
    return print_json(invocation.out, {{"folder", result.folder},
                                       {"algorithm", request.sha256 ? "sha256" : "xxh128"},
                                       {"files", files}});
  }
  std::string text;
  for (const FileSum& file : result.files) text += result_line(invocation.out, checksum_line(file));
  invocation.out.write(text);
}

}  // namespace

Command sums_command() {
  return {"sums",
          "Print checksums for xxh128sum -c or sha256sum -c",
          "With this list, someone who does not have stage can check a copy.",
          "stage sums \"$MODEL\" --sha256 > model.sha256",
          with_reading_options(with_filter_options({
              {"LOCATION", Option::kRequired, "", "Any file or folder"},
              {"--sha256", Option::kSwitch, "", "SHA-256 instead of XXH3-128"},
          })),
          run_sums};
}

}  // namespace stage
