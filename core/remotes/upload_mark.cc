#include "core/remotes/upload_mark.h"

#include <algorithm>
#include <functional>
#include <map>

#include "core/remotes/temp_folder.h"
#include "io/base/path.h"
#include "io/fs/text_file.h"

namespace stage {
namespace {

using TakePath = std::function<void(const std::string&)>;

constexpr std::string_view kMarkHeader = "stage-upload 2";
constexpr std::size_t kMaxMarkLineBytes = 1 << 16;

// On a backend that has renames, rclone writes a file as NAME.1a2b3c4d.partial.
std::string final_path(const std::string& path) {
  constexpr std::size_t kAddedBytes = std::string_view(".1a2b3c4d.partial").size();
  const bool is_partial = path.ends_with(".partial") && path.size() > kAddedBytes &&
                          path[path.size() - kAddedBytes] == '.';
  return is_partial ? path.substr(0, path.size() - kAddedBytes) : path;
}

// In both forms, since only packing a file shows which it gets.
void for_each_path_sent(Shipment& shipment, const TakePath& take) {
  for (const Entry* file : files_in(shipment.source().contents())) {
    take(file->path);
    if (shipment.packing() != Packing::kPlain)
      take(stored_path(file->path, Form::in_item(shipment.packing())));
  }
}

// Returns false for the first version, which lists nothing.
bool read_mark(Context& context, const RemotePlace& item, const std::string& mark,
               const TakePath& take) {
  const TempFolder bench(context);
  const Entry entry{.path = mark};
  item.transport->fetch({bench.path(), item.path, {&entry}}, Existing::kReplaced, {});
  if (!bench.folder().status_of(mark)) throw ChangedError(item.location());
  const File file = bench.folder().open_to_read(mark);
  LineReader lines(file, kMaxMarkLineBytes);
  if (lines.next() != kMarkHeader) return false;
  while (const std::optional<std::string_view> line = lines.next()) take(std::string(*line));
  return true;
}

// Such an item may have been moved there, whatever the source had under that name.
std::vector<std::string> manifests_of_others(const RemoteFolder& folder, Source& source) {
  std::vector<std::string> others;
  Load namesakes{source.spec().root, folder.place().path};
  for (const Entry* file : files_in(folder.payload())) {
    if (!file->path.ends_with("/" + manifest_path())) continue;
    if (const Entry* ours = source.contents().find(file->path); ours && !ours->form.is_packed()) {
      namesakes.files.push_back(ours);
    } else {
      others.push_back(file->path);
    }
  }
  std::ranges::copy(folder.place().transport->differing(namesakes, false),
                    std::back_inserter(others));
  return others;
}

}  // namespace

void send_mark(Context& context, const RemotePlace& item, const std::string& mark,
               Shipment& shipment) {
  const TempFolder bench(context);
  make_private_folders(bench.folder(), kStateFolder);
  File file = bench.folder().create_file(mark, 0600);
  LineWriter lines(file);
  lines.add(kMarkHeader);
  for_each_path_sent(shipment, [&](const std::string& path) { lines.add(path); });
  lines.flush();
  file.close();
  const Entry entry{.path = mark};
  item.transport->send({bench.path(), item.path, {&entry}}, Existing::kReplaced, {}, {});
}

std::vector<std::string> files_of_others(Context& context, const RemoteFolder& folder,
                                         Shipment& shipment) {
  std::multimap<std::string, std::string> unlisted;  // By their final paths.
  for (const Entry* file : files_in(folder.payload()))
    unlisted.emplace(final_path(file->path), file->path);
  const TakePath strike = [&](const std::string& path) { unlisted.erase(final_path(path)); };
  for (const std::string& mark : folder.own_files()) {
    if (!unlisted.empty() && !read_mark(context, folder.place(), mark, strike))
      for_each_path_sent(shipment, strike);
  }
  if (unlisted.empty()) return manifests_of_others(folder, shipment.source());
  std::vector<std::string> paths;
  for (const auto& file : unlisted) paths.push_back(file.second);
  return paths;
}

}  // namespace stage
