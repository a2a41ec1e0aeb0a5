#include "core/remotes/upload_mark.h"

#include <algorithm>
#include <functional>
#include <map>

#include "core/records/record_store.h"
#include "core/remotes/temp_folder.h"
#include "core/transfer/purged_source.h"
#include "io/base/path.h"
#include "io/fs/text_file.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

using TakePath = std::function<void(const std::string&)>;

constexpr std::string_view kMarkHeader = "stage-upload 2";
constexpr std::size_t kMaxMarkLineBytes = 1 << 16;

// The path that a file will have. On a backend with renames, rclone first writes
// NAME.1a2b3c4d.partial.
std::string final_path(const std::string& path) {
  constexpr std::size_t kAddedBytes = std::string_view(".1a2b3c4d.partial").size();
  const bool is_partial = path.ends_with(".partial") && path.size() > kAddedBytes &&
                          path[path.size() - kAddedBytes] == '.';
  return is_partial ? path.substr(0, path.size() - kAddedBytes) : path;
}

// Says that the writer of a draft or a mark has ended. The record's name says of which.
struct EndedUpload {
  static constexpr const char* kFormat = "ended-upload";
  static EndedUpload decode(const StoredRecord& /*stored*/) { return {}; }
  void encode(nlohmann::ordered_json& /*json*/, const std::string& /*root*/) const {}
};

// Passes each path that `mark` lists to `take`. A mark of an unknown version lists none.
void read_mark(Context& context, const RemotePlace& item, const std::string& mark,
               const TakePath& take) {
  const TempFolder temporary(context);
  const Entry entry{.path = mark};
  item.transport->fetch({temporary.path(), item.path, {&entry}}, Existing::kReplaced, {});
  if (!temporary.folder().status_of(mark)) throw ChangedError(item.location());
  const File file = temporary.folder().open_to_read(mark);
  LineReader lines(file, kMaxMarkLineBytes);
  if (lines.next() != kMarkHeader) return;
  while (const std::optional<std::string_view> line = lines.next()) take(std::string(*line));
}

// The manifests of inner items that differ from the source's. Such an item may have been moved
// there, whatever the source had under that name.
std::vector<std::string> manifests_of_others(const RemoteFolder& folder, Source& source) {
  std::vector<std::string> others;
  FileBatch namesakes{source.spec().root, folder.place().path};
  for (const Entry* file : files_in(folder.payload())) {
    if (!file->path.ends_with("/" + manifest_path())) continue;
    if (const Entry* ours = source.contents().find(file->path); ours && ours->form.is_plain()) {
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

UploadNames::UploadNames(Context& context, const SourceSpec& spec, const std::string& name)
    : context_(context),
      slot_(std::string(kDraftPrefix) +
            short_hash(user_name(context.caller.user.id) + "\n" + spec.location() + "\n" + name) +
            "-") {}

std::string UploadNames::new_name(const Digest& key) const {
  return slot_ + short_hash(key.hex()) + "." + unique_suffix() + "." + process_token();
}

std::string UploadNames::doomed_name() const {
  return slot_ + unique_suffix() + "." + process_token();
}

bool UploadNames::has_key(const std::string& name, const Digest& key) const {
  return name.starts_with(slot_ + short_hash(key.hex()));
}

// A process sends to a name with one draft at a time, so its own earlier drafts have no writer.
bool UploadNames::has_ended(const std::string& name) const {
  const std::string writer = name.substr(name.rfind('.') + 1);
  bool has = writer == process_token() || is_proved_dead(writer);
  go_on_after(
      [&] {
        has = has ||
              RecordStore<EndedUpload>(context_, kRemotesSection).find(short_hash(name) + ".json");
      },
      [&](const Error& error) { context_.reporter.detail(error.what()); });
  return has;
}

void UploadNames::sign_off(const std::string& name) const {
  RecordStore<EndedUpload>(context_, kRemotesSection).put(short_hash(name) + ".json", {});
}

bool UploadNames::has_only_own_marks(const RemoteFolder& folder) const {
  const std::vector<std::string>& marks = folder.own_files();
  return !marks.empty() && std::ranges::all_of(marks, [&](const std::string& path) {
    return path.starts_with(join(kStateFolder, slot_));
  });
}

// The marks of the first release name no writer. They are resumed, as that release did.
bool UploadNames::have_ended(const RemoteFolder& folder) const {
  return std::ranges::all_of(folder.own_files(), [&](const std::string& path) {
    return name_of(path).rfind('.') == 0 || has_ended(name_of(path));
  });
}

bool UploadNames::is_alive_here(const RemoteFolder& folder) const {
  // A token's last two fields tell a process from the others on its node.
  const std::string& own = process_token();
  const std::string node = own.substr(0, own.rfind('-', own.rfind('-') - 1) + 1);
  return std::ranges::any_of(folder.own_files(), [&](const std::string& path) {
    return path.substr(path.rfind('.') + 1).starts_with(node) && !has_ended(name_of(path));
  });
}

void send_mark(Context& context, const RemotePlace& item, const std::string& name,
               const Contents& stored) {
  const std::string mark = join(kStateFolder, name);
  const TempFolder temporary(context);
  make_private_folders(temporary.folder(), kStateFolder);
  File file = temporary.folder().create_file(mark, 0600);
  LineWriter lines(file);
  lines.add(kMarkHeader);
  for (const Entry* sent : files_in(stored)) lines.add(sent->stored_path());
  lines.flush();
  file.close();
  const Entry entry{.path = mark};
  item.transport->send({temporary.path(), item.path, {&entry}}, Existing::kReplaced, {}, {});
}

std::vector<std::string> files_of_others(Context& context, const RemoteFolder& folder,
                                         Source& source) {
  std::multimap<std::string, std::string> unlisted;  // By their final paths.
  for (const Entry* file : files_in(folder.payload()))
    unlisted.emplace(final_path(file->path), file->path);
  const TakePath strike = [&](const std::string& path) { unlisted.erase(final_path(path)); };
  for (const std::string& mark : folder.own_files()) {
    if (!unlisted.empty()) read_mark(context, folder.place(), mark, strike);
  }
  if (unlisted.empty()) return manifests_of_others(folder, source);
  std::vector<std::string> paths;
  for (const auto& file : unlisted) paths.push_back(file.second);
  return paths;
}

}  // namespace stage
