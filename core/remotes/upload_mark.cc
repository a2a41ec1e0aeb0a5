#include "core/remotes/upload_mark.h"

#include <set>

#include "core/remotes/workbench.h"
#include "io/path.h"
#include "io/text_file.h"

namespace stage {
namespace {

constexpr std::string_view kMarkHeader = "stage-upload 2";
constexpr std::size_t kMaxMarkLineBytes = 1 << 16;

// What rclone calls a file while it writes it, on a backend that has renames.
bool is_rclones_partial(const std::string& path) { return path.ends_with(".partial"); }

std::string without_suffix(const std::string& stored) {
  return stored.substr(0, stored.size() - suffix_of(packing_by_suffix(stored)).size());
}

void read_mark(Context& context, const RemotePlace& item, const std::string& mark,
               const std::function<void(const std::string&)>& take_path) {
  const Workbench bench(context);
  const Entry entry{.path = mark};
  item.transport->fetch({bench.path(), item.path, {&entry}}, Existing::kReplaced, {});
  if (!bench.folder().status_of(mark)) throw ChangedError(item.location());
  const File file = bench.folder().open_to_read(mark);
  LineReader lines(file, kMaxMarkLineBytes);
  if (lines.next() != kMarkHeader) return;  // The first version lists nothing.
  while (const std::optional<std::string_view> line = lines.next()) take_path(std::string(*line));
}

}  // namespace

void send_mark(Context& context, const RemotePlace& item, const std::string& mark,
               const Contents& source) {
  const Workbench bench(context);
  make_private_folders(bench.folder(), kStateFolder);
  File file = bench.folder().create_file(mark, 0600);
  LineWriter lines(file);
  lines.add(kMarkHeader);
  for (const Entry* sent : files_in(source)) {
    // An inner item that the source no longer has may have been moved here.
    if (!sent->path.ends_with("/" + manifest_path())) lines.add(sent->path);
  }
  lines.flush();
  file.close();
  const Entry entry{.path = mark};
  item.transport->send({bench.path(), item.path, {&entry}}, Existing::kReplaced, {}, {});
}

std::vector<std::string> files_of_others(Context& context, const RemoteFolder& folder,
                                         const Contents& source) {
  std::set<std::string> unknown;
  for (const Entry* file : files_in(folder.payload())) {
    if (source.find(file->path) == nullptr && source.find(without_suffix(file->path)) == nullptr &&
        !is_rclones_partial(file->path)) {
      unknown.insert(file->path);
    }
  }
  for (const std::string& mark : folder.own_files()) {
    if (unknown.empty()) break;
    read_mark(context, folder.place(), mark, [&](const std::string& path) {
      for (const Packing packing : {Packing::kPlain, Packing::kTensor, Packing::kZstd})
        unknown.erase(stored_path(path, Form::in_item(packing)));
    });
  }
  return {unknown.begin(), unknown.end()};
}

}  // namespace stage
