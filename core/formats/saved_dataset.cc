#include "core/formats/file_checks.h"
#include "core/formats/python_json.h"
#include "core/formats/reading.h"

namespace stage {
namespace {

constexpr std::size_t kMaxFileListBytes = 16 << 20;

// Other programs use the same file names, so only JSON whose first key is `key` is read. Each
// element of the array under that key gives the path of one needed file.
template <typename PathOf>
ContainerCheck check_file_list(const Prefetched& file, const std::string& key,
                               const PathOf& path_of) {
  return catch_unsound([&] {
    const std::size_t first = file.part().find_first_not_of("{ \t\r\n");
    if (first == std::string_view::npos || !file.part().substr(first).starts_with('"' + key + '"'))
      throw unknown_container(kUncheckedFormat);
    JsonFile list = read_json_text(read_whole(file, kMaxFileListBytes));
    require_sound(list.check);
    const nlohmann::json& elements = json_field(list.root, key);
    if (!elements.is_array()) throw unknown_container(kUncheckedFormat);
    for (const nlohmann::json& element : elements) {
      const std::string path = path_of(element);
      if (!stays_in_folder(path)) throw unknown_container(kUncheckedFormat);
      list.check.needed_files[path] = 1;
    }
    return list.check;
  });
}

}  // namespace

ContainerCheck check_dataset_state(const Prefetched& file) {
  return check_file_list(file, "_data_files",
                         [](const nlohmann::json& shard) { return json_text(shard, "filename"); });
}

ContainerCheck check_dataset_dict(const Prefetched& file) {
  return check_file_list(file, "splits", [](const nlohmann::json& split) {
    return split.is_string() ? split.get<std::string>() + "/state.json" : std::string();
  });
}

}  // namespace stage
