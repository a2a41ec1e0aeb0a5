#include "core/transfer/split_model.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/whole_number.h"
#include "io/base/path.h"

namespace stage {

std::vector<std::string> split_parts(const std::string& name) {
  constexpr std::string_view kEnding = "-00001-of-00003.gguf";
  if (name.size() < kEnding.size() || !name.ends_with(".gguf")) return {};
  const std::string stem = name.substr(0, name.size() - kEnding.size());
  const std::string_view digits =
      std::string_view(name).substr(stem.size() + kEnding.rfind('-') + 1, 5);
  const unsigned count = whole_number<unsigned>(digits).value_or(0);
  std::vector<std::string> parts;
  for (unsigned number = 1; number <= count; ++number)
    parts.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", stem, number, count));
  if (count < 2 || !std::ranges::binary_search(parts, name)) return {};
  return parts;
}

ResolvedLocation first_part_of(const Context& context, const ResolvedLocation& place) {
  const std::vector<std::string> parts = split_parts(name_of(place.path));
  if (parts.empty() || place.is_folder() || parts.front() == name_of(place.path)) return place;
  const ResolvedLocation first = place_at(context, join(parent_of(place.path), parts.front()));
  // A move may have taken all parts, and the record of that move names the first part.
  return first.status || !place.status ? first : place;
}

SourceSpec with_all_parts(Context& context, const ResolvedLocation& place) {
  SourceSpec spec = SourceSpec::of(place);
  const std::vector<std::string> parts = split_parts(name_of(place.path));
  if (parts.empty() || place.is_folder()) return spec;
  spec.names.clear();
  for (const std::string& part : parts) {
    const std::optional<FileStatus> status =
        context.disk.status_of(join(spec.root, part), Links::kFollow);
    (status && status->type == FileType::kFile ? spec.names : spec.lacking).push_back(part);
  }
  if (spec.names.empty()) throw ChangedError(place.path);
  spec.load_path = spec.names.front();
  return spec;
}

}  // namespace stage
