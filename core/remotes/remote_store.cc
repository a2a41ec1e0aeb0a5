#include "core/remotes/remote_store.h"

#include <algorithm>
#include <utility>

#include "core/base/escape.h"
#include "core/items/version_name.h"
#include "core/records/record_store.h"
#include "core/remotes/parents.h"
#include "core/remotes/upload_mark.h"
#include "core/remotes/upload_source.h"
#include "core/settings/remote_keys.h"
#include "core/transfer/purged_source.h"
#include "core/transfer/source_walk.h"
#include "core/transfer/versions.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr const char* kRemoteItemsSection = "remote-items";
constexpr std::size_t kVersionsAtOnce = 4;

// What the user last knew to be at one location on a remote.
struct RemoteItemRecord {
  static constexpr const char* kFormat = "remote-item";

  static RemoteItemRecord decode(const StoredRecord& stored) {
    const StoredJson& fields = stored.json;
    return {fields.text("location"), fields.digest("id"), read_item_kind(fields),
            read_item_form(fields), fields.number("files_state")};
  }

  void encode(nlohmann::ordered_json& fields, const std::string& /*root*/) const {
    fields["location"] = escape_name(location);
    fields["id"] = id.hex();
    fields["kind"] = to_string(kind);
    fields["packing"] = to_string(form);
    fields["files_state"] = files_state;
  }

  bool operator==(const RemoteItemRecord&) const = default;

  std::string location;  // For a person who looks for the record.
  Digest id;
  ItemKind kind = ItemKind::kCopy;
  ItemForm form;
  std::uint64_t files_state = 0;  // See files_state_of(). Zero if the item was found to differ.
};

// The settings may give a remote's name to another host or bucket, so the name is not used.
std::string record_name_of(const RemotePlace& place) {
  const Remote& remote = place.transport->remote();
  return hash(remote.ssh + "\n" + remote.rclone + "\n" + place.path).hex() + ".json";
}

std::optional<RemoteItemRecord> find_record(Context& context, const RemotePlace& place) {
  std::optional<RemoteItemRecord> record;
  go_on_after(
      [&] {
        record =
            RecordStore<RemoteItemRecord>(context, kRemoteItemsSection).find(record_name_of(place));
      },
      [&](const Error& error) { context.reporter.detail(error.what()); });
  return record;
}

void put_record(Context& context, const RemotePlace& place, const RemoteItemRecord& record) {
  context.update_records("remember " + place.location(), [&] {
    RecordStore<RemoteItemRecord>(context, kRemoteItemsSection).put(record_name_of(place), record);
  });
}

// A hash of the sizes and times of the files that `manifest` lists.
std::uint64_t files_state_of(const RemoteFolder& folder, const Contents& manifest) {
  Fingerprint state;
  for (const Entry* listed : files_in(manifest)) {
    const Entry* file = folder.payload().find(listed->stored_path());
    if (file != nullptr && !is_python_cache(listed->path)) state.add(file->path, file->stamp);
  }
  return state.value();
}

}  // namespace

std::string RemoteStore::location(const std::string& name) const {
  return transport_.describe(join(folder_.path, name));
}

void RemoteStore::begin(Source& source, const Goal& goal) {
  source_ = &source;
  goal_ = goal;
  checked_.clear();
  forget_looks();
  const RemotePlace place = folder_.below(goal.name);
  check_can_take(source);
  TaskGroup looks(context_.scheduler, 2);
  looks.spawn([&] { check_lies_in_no_version(context_, place); });
  looks.spawn([&] { siblings_ = transport_.list(folder_.path, {.depth = 1}); });

  std::optional<Item> sent = find_sent_source(context_, source.spec());
  // A read-back compares the remote with the source's files, so those must be hashed anew.
  if (sent && !goal.verify && sent->is_readable()) sent->recall(source.contents());
  has_recalled_digests_ = std::ranges::any_of(
      source.contents().pieces(), [](const Digest& piece) { return piece != kUnhashed; });
  source_id_ = source.is_hashed() ? std::optional(source.contents().id()) : std::nullopt;
  // `copy` takes whatever the purge has left, so it does not replace the record of a version.
  const bool is_of_version = sent && sent->is_immutable();
  needs_source_record_ = goal.kind == ItemKind::kCopy
                             ? !is_of_version && !source_id_
                             : !is_of_version || source_id_ != sent->header().id;
  looks.join();
}

void RemoteStore::check_can_take(Source& source) const {
  Tree folders(source.listing().root(), Links::kFollow);
  for (const Entry& entry : source.contents().entries()) {
    // Nobody here knows who can read a copy there.
    if (entry.permissions.is_behind_foreign_link &&
        !anyone_can_read(exact_permissions(source, folders, entry)))
      throw foreign_link_refused(source, entry);
    const bool keeps_name = entry.is_file() && !(goal_.form.is_bundled && is_member(entry));
    const std::string why = keeps_name ? transport_.objection_to(entry.path, false) : "";
    if (why.empty()) continue;
    throw Error(Failure::kUsage,
                "cannot send " + printable(join(source.spec().root, entry.path)) + ": " + why,
                "rename it, or leave it out with --exclude");
  }
}

void RemoteStore::forget_looks() {
  looks_.clear();
  ++writes_;
}

std::shared_ptr<RemoteFolder> RemoteStore::look_at(const std::string& name) {
  if (const auto known = looks_.find(name); known != looks_.end()) return known->second;
  std::optional<RemoteFolder> folder = RemoteFolder::find(context_, folder_.below(name));
  return looks_[name] = folder ? std::make_shared<RemoteFolder>(std::move(*folder)) : nullptr;
}

StoredFolders RemoteStore::versions(const std::string& name) {
  if (source_ == nullptr) siblings_ = transport_.list(folder_.path, {.depth = 1});
  if (!siblings_) return {};
  const std::string stem = source_id_ ? version_name_of(name, *source_id_, goal_.form) : name;
  std::vector<std::string> names;
  for (const Entry& entry : siblings_->entries()) {
    if (entry.type == FileType::kFolder && name_without_version(entry.path) == name &&
        (entry.path == name || entry.path.starts_with(stem)))
      names.push_back(entry.path);
  }
  StoredFolders versions;
  for_each_index(context_.scheduler, names.size(), kVersionsAtOnce, [&](std::size_t i) {
    std::shared_ptr<StoredFolder> item = find_item(names[i]);
    if (item && item->header().kind != ItemKind::kCopy) versions.push_back(std::move(item));
  });
  sort_newest_first(versions);
  return versions;
}

std::optional<PublishedContent> RemoteStore::published_as(const std::string& name) {
  const std::optional<RemoteItemRecord> record =
      find_record(context_, {folder_.transport, join(folder_.path, name)});
  if (!record || record->kind == ItemKind::kCopy) return std::nullopt;
  return PublishedContent{record->id, record->form};
}

std::optional<FileType> RemoteStore::type_of(const std::string& name) {
  if (lost_names_.contains(name)) return FileType::kFolder;
  const Entry* entry = siblings_ ? siblings_->find(name) : nullptr;
  if (entry == nullptr) return std::nullopt;
  // A link on the way to a location is followed.
  if (entry->type == FileType::kLink && !transport_.find_file(join(folder_.path, name)))
    return FileType::kFolder;
  if (has_renames() || entry->type != FileType::kFolder || goal_.kind == ItemKind::kCopy)
    return entry->type;
  // A writer that may be alive could still overwrite what is published here, so its name is taken.
  bool is_free = false;
  unless_unusable(context_, [&] {
    const std::shared_ptr<RemoteFolder> folder = look_at(name);
    const UploadNames uploads(context_, source_->spec(), goal_.name);
    is_free = !folder || (uploads.has_only_own_marks(*folder) && uploads.have_ended(*folder) &&
                          files_of_others(context_, *folder, *source_).empty());
  });
  return is_free ? std::nullopt : std::optional(FileType::kFolder);
}

FillMethod RemoteStore::emptiness() {
  const std::shared_ptr<RemoteFolder> folder = look_at(goal_.name);
  if (!folder || folder->is_empty()) return FillMethod::kReplaceable;
  if (!UploadNames(context_, source_->spec(), goal_.name).has_only_own_marks(*folder))
    return FillMethod::kNotEmpty;
  const std::vector<std::string> others = files_of_others(context_, *folder, *source_);
  if (others.empty()) return FillMethod::kReplaceable;
  throw Error(Failure::kUsage,
              "cannot finish the copy to " + location(goal_.name) +
                  ": other files have appeared in it (" + some_of(others) + ")",
              "move those files elsewhere, or choose another destination");
}

std::optional<Entry> RemoteStore::find_identical_file() {
  const DraftSpec spec{.wanted = all_entries(source_->contents()), .forms = {{goal_.form.packing}}};
  if (!differing(*source_, spec, folder_.path, goal_.name).empty()) return std::nullopt;
  if (!context_.dry_run) folder_.below(goal_.name).make_durable();
  // Object storage has no modes, so there the file is as like its source as it can be.
  return has_renames() ? *siblings_->find(goal_.name) : *spec.wanted.front();
}

std::vector<std::string> RemoteStore::differing(Source& source, const DraftSpec& spec,
                                                const std::string& there, const std::string& name) {
  UploadSource upload(context_, source, spec, transport_.describe(join(there, name)));
  std::vector<std::string> paths;
  with_staging(upload.staging(), [&] {
    upload.prepare();
    paths = upload.differing(transport_, there, name, goal_.verify);
  });
  checked_ = kByHash;
  return paths;
}

std::unique_ptr<Claim> RemoteStore::claim() {
  // The claim lies on this side, so it makes only the user's own commands wait for each other.
  const std::string work = source_->spec().path + " to " + location(goal_.name);
  std::unique_ptr<Claim> claim = std::make_unique<Claim>(context_);
  context_.update_records("tell other processes to wait for " + work, [&] {
    Destination area(context_, staging_area(context_, 0));
    claim = Claim::take_elsewhere(context_, area, work);
  });
  return claim;
}

void RemoteStore::report(const Plan& plan, Outcome& outcome) {
  if (context_.dry_run && plan.action != Action::kNone) return;
  outcome.checked = checked_.empty() ? kBySize : checked_;
  if (plan.action == Action::kNone && outcome.checked == kBySize) outcome.reason = kSizesAreTheSame;
  if (outcome.form.packing != Packing::kPlain) outcome.bytes_packed = stored_bytes_;
}

void RemoteStore::remember(const std::string& name, ItemKind kind, const PublishedContent& content,
                           const RemoteFolder& folder, const Contents& manifest) {
  stored_bytes_ = manifest.stored_bytes();
  const RemotePlace place = folder_.below(name);
  const RemoteItemRecord record{place.location(), content.id, kind, content.form,
                                files_state_of(folder, manifest)};
  if (find_record(context_, place) != record) put_record(context_, place, record);
}

void RemoteStore::remember_source() {
  if (std::exchange(needs_source_record_, false))
    remember_sent_source(context_, *source_, goal_.kind);
}

bool is_as_remembered(Context& context, RemoteFolder& item) {
  const std::optional<RemoteItemRecord> record = find_record(context, item.place());
  return record && record->id == item.header().id &&
         record->files_state == files_state_of(item, item.manifest());
}

// A record of the kind kCopy reserves no name, and a name that is reserved stays so.
void remember_check_of(Context& context, RemoteFolder& item, bool is_intact) {
  const std::optional<RemoteItemRecord> known = find_record(context, item.place());
  const ManifestHeader& header = item.header();
  RemoteItemRecord record{item.place().location(), header.id, ItemKind::kCopy, header.form};
  if (known && known->kind != ItemKind::kCopy) record = *known;
  record.files_state =
      is_intact && record.id == header.id ? files_state_of(item, item.manifest()) : 0;
  if (known ? record != *known : is_intact) put_record(context, item.place(), record);
}

bool is_known_to_last(Context& context, const std::string& location) {
  const std::optional<RemotePlace> place = locate_remote(context, location);
  return place && is_lasting(context.settings, place->transport->remote(), place->tier) &&
         find_record(context, *place).value_or(RemoteItemRecord()).files_state != 0;
}

std::optional<std::string> remote_version_of(Context& context, const Digest& id) {
  std::optional<std::string> location;
  go_on_after(
      [&] {
        for (const RemoteItemRecord& record :
             RecordStore<RemoteItemRecord>(context, kRemoteItemsSection)
                 .all(context.log_errors())) {
          if (record.id == id && record.kind != ItemKind::kCopy && record.files_state != 0)
            location = record.location;
        }
      },
      context.log_errors());
  return location;
}

}  // namespace stage
