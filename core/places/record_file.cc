#include "core/places/record_file.h"

#include "core/places/cluster.h"
#include "core/places/state.h"
#include "core/places/trust.h"
#include "io/path.h"
#include "io/text_file.h"

namespace stage {
namespace {

constexpr std::size_t kMaxRecordBytes = std::size_t{8} << 20;

StoredJson parse_record(const File& file, std::string_view format) {
  StoredJson record(read_whole(file, kMaxRecordBytes), file.path());
  record.expect_format(format);
  return record;
}

}  // namespace

std::optional<StoredJson> read_record(const std::optional<Folder>& folder, const std::string& name,
                                      std::string_view format) {
  const std::optional<StoredFile> stored = folder ? find_stored(*folder, name) : std::nullopt;
  if (!stored) return std::nullopt;
  return parse_record(stored->file, format);
}

std::optional<SharedRecord> read_shared_record(const std::optional<Folder>& folder,
                                               const std::string& name, std::string_view format) {
  const std::optional<StoredFile> stored = folder ? find_stored(*folder, name) : std::nullopt;
  if (!stored) return std::nullopt;
  StoredJson json = parse_record(stored->file, format);
  const auto claimed = static_cast<std::uint32_t>(json.number("owner"));
  return SharedRecord{std::move(json), stored->owner == 0 ? claimed : stored->owner};
}

WriteFile record_writer(const nlohmann::ordered_json& record) {
  return [text = record.dump() + "\n"](const File& file) { file.write(0, text); };
}

bool remove_record(const std::optional<Folder>& folder, const std::string& name) {
  if (!folder) return false;
  const bool is_there = folder->status_of(name).has_value();
  if (is_there) folder->remove_file(name);
  folder->sync();
  return is_there;
}

bool is_bad_record(const Error& error) {
  return error.failure() == Failure::kDamaged || error.failure() == Failure::kUsage;
}

std::string record_name_for(std::string_view path) { return hash(path).hex() + ".json"; }

std::string short_hash(std::string_view text) { return hash(text).hex().substr(0, 16); }

Folder make_own_folders(Context& context, const std::string& absolute_path) {
  const std::string path = resolve_path(context.disk, absolute_path).path;
  const std::string start = nearest_folder(context.disk, path);
  Folder folder = context.disk.open_folder(start);
  const std::uint32_t group = access_rule_in(context, start).group;
  for (const std::string& name : split_path(relative_to(path, start))) {
    folder = make_lasting_folder(context, folder, name, {0700, group});
  }
  return folder;
}

std::string user_state_root(const Caller& caller) {
  const std::string state = caller.variable("XDG_STATE_HOME");
  if (state.starts_with('/')) return join(state, "stage");
  const std::string home =
      caller.variable("HOME").starts_with('/') ? caller.variable("HOME") : caller.user.home;
  return home.starts_with('/') ? join(home, ".local/state/stage") : "";
}

UserState::UserState(Context& context, std::string_view section)
    : context_(context), section_(section == "updates" ? "/updates" : section) {}

const std::string& UserState::path() const {
  const std::string root = user_state_root(context_.caller);
  if (root.empty()) return path_;
  if (section_.starts_with('/')) return path_ = root + section_;
  return path_ = join(join(root, folder_of_cluster(this_cluster(context_).number)), section_);
}

std::optional<Folder> UserState::find() const {
  const std::string at = path();
  if (at.empty()) return std::nullopt;
  return context_.disk.find_folder(at, Links::kFollow);
}

Folder UserState::make() const {
  if (!path().empty() && !section_.starts_with('/')) note_storage(context_);
  if (std::optional<Folder> folder = find()) return std::move(*folder);
  if (path_.empty()) {
    throw Error(Failure::kUsage, "there is no place for your records",
                "set $HOME or $XDG_STATE_HOME");
  }
  return make_own_folders(context_, path_);
}

void UserState::write(const std::string& name, const nlohmann::ordered_json& record) const {
  const Folder folder = make();
  sync_name_of(folder);
  replace_file(folder, name, file_permissions(folder), record_writer(record));
}

}  // namespace stage
