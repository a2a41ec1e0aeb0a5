#include "core/records/record_store.h"

#include <cerrno>
#include <chrono>
#include <map>

#include <algorithm>
#include <functional>
#include "core/tiers/create.h"
#include "core/tiers/trust.h"
#include "io/base/path.h"
#include "io/engine/scheduler.h"
#include "io/engine/tasks.h"
#include "io/fs/text_file.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

constexpr std::size_t kMaxStoredBytes = std::size_t{8} << 20;
constexpr std::size_t kReadAtOnce = 16;
constexpr const char* kUpdatesSection = "/updates";
constexpr std::chrono::seconds kLongestLock{5};
constexpr std::chrono::seconds kLongestUpdate{60};
constexpr std::chrono::milliseconds kLockPoll{5};

std::optional<std::string> text_in(const std::optional<StoredFile>& stored) {
  return stored ? std::optional(read_whole(stored->file, kMaxStoredBytes)) : std::nullopt;
}

std::optional<StoredFile> file_in(const std::optional<Folder>& folder, const std::string& name) {
  return folder ? find_stored(*folder, name) : std::nullopt;
}

// A lock for updating one record. The lock is the temporary file that will become the new record,
// and its creator holds the lock once it has seen no other such file. Removing the file breaks the
// lock safely, because the holder's rename then fails. So no update is lost if a writer that was
// taken for dead wakes up.
class UpdateLock {
 public:
  UpdateLock(Folder updates, const std::string& record, Instant deadline)
      : updates_(std::move(updates)), prefix_(record + "."), deadline_(deadline) {}
  UpdateLock(const UpdateLock&) = delete;
  UpdateLock& operator=(const UpdateLock&) = delete;
  ~UpdateLock() {
    try {
      withdraw();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next writer removes the file.
    }
  }

  // Waits for the lock. If several writers have created their files at once, the one with the
  // lowest name keeps its file, and the others withdraw and try again later.
  void take(const Permissions& permissions) {
    for (std::vector<std::string> contenders;; contenders = live_contenders()) {
      if (file_ && contenders.empty()) return;
      if (Scheduler::now() > deadline_) {
        throw Error(Failure::kIo, "other commands keep updating " + updates_.path_of(prefix_ + "*"),
                    "run the command again");
      }
      if (contenders.empty()) {
        name_ = prefix_ + unique_suffix() + "." + process_token();
        file_ = updates_.create_file(name_, permissions.mode);
        continue;
      }
      if (contenders.front() < name_) withdraw();
      updates_.scheduler().sleep_for(kLockPoll * (1 + hash(unique_suffix()).low % 8));
    }
  }

  // Makes `text` the record `name` in `folder`. Returns false if the lock has been broken.
  bool commit(const std::string& text, const Folder& folder, const std::string& name) {
    try {
      file_->write(0, text);
      file_->sync();
      file_->close();
      updates_.rename(name_, folder, name);
    } catch (const Error& error) {
      if (error.code() != ENOENT && error.code() != ESTALE) throw;
      return false;
    }
    file_.reset();
    folder.sync();
    return true;
  }

 private:
  void withdraw() {
    if (std::exchange(file_, std::nullopt)) updates_.remove_file(name_);
  }

  std::vector<std::string> live_contenders() {
    std::vector<std::string> contenders;
    for (const std::string& name : updates_.names()) {
      if (!name.starts_with(prefix_) || name == name_) continue;
      const Instant since = first_seen_.try_emplace(name, Scheduler::now()).first->second;
      if (Scheduler::now() > since + kLongestLock ||
          is_proved_dead(name.substr(name.rfind('.') + 1))) {
        updates_.remove_file(name);
      } else {
        contenders.push_back(name);
      }
    }
    return contenders;
  }

  const Folder updates_;
  const std::string prefix_;
  const Instant deadline_;
  std::string name_;
  std::optional<File> file_;
  std::map<std::string, Instant> first_seen_;
};

}  // namespace

RecordFiles::RecordFiles(Context& context, std::string_view section)
    : context_(&context), own_(std::in_place, context, section) {}

RecordFiles::RecordFiles(Context& context, TierState tier, StateSection section)
    : context_(&context), tier_(std::move(tier)), section_(section) {}

std::optional<Folder> RecordFiles::folder() const {
  return tier_ ? tier_->find(section_) : own_->find();
}

// The folder's creator may have been killed before syncing its name, so it is synced here.
Folder RecordFiles::make() const {
  Folder made = tier_ ? tier_->make(section_) : own_->make();
  sync_name_of(made);
  return made;
}

Permissions RecordFiles::permissions_in(const Folder& folder) const {
  return tier_ ? tier_->file_permissions() : own_->file_permissions(folder);
}

std::vector<std::string> RecordFiles::names(std::string_view prefix) const {
  std::vector<std::string> names;
  for (ListedRecord& record : list_in(folder())) {
    if (record.name.starts_with(prefix)) names.push_back(std::move(record.name));
  }
  return names;
}

std::vector<ListedRecord> RecordFiles::list_in(const std::optional<Folder>& opened) const {
  std::vector<ListedRecord> records;
  if (opened) records = list_records(*opened).records;
  for (const auto& [path, unsaved] : *context_->caller.unsaved_records) {
    if (!own_ || parent_of(path) != own_->path()) continue;
    auto at = std::ranges::lower_bound(records, name_of(path), {}, &ListedRecord::name);
    if (at == records.end() || at->name != name_of(path)) at = records.insert(at, {name_of(path)});
    at->label.reset();
  }
  return records;
}

std::optional<StoredRecord> RecordFiles::read_in(const std::optional<Folder>& folder,
                                                 const std::string& name,
                                                 std::string_view format) const {
  const std::optional<StoredFile> stored = file_in(folder, name);
  std::optional<std::string> text = text_in(stored);
  const std::string path = own_ ? join(own_->path(), name) : stored ? stored->file.path() : "";
  const auto& unsaved = *context_->caller.unsaved_records;
  if (const auto found = unsaved.find(path); found != unsaved.end() && found->second.stored == text)
    text = found->second.changed;
  if (!text) return std::nullopt;
  StoredRecord record{StoredJson(*text, path), name, root(),
                      stored ? stored->owner : context_->caller.user.id};
  record.json.expect_format(format);
  if (record.owner == 0)
    record.owner = static_cast<std::uint32_t>(record.json.number_or_zero("owner"));
  return record;
}

void RecordFiles::read_each(const std::function<bool(const ListedRecord&)>& wants,
                            std::string_view format, const Visit& visit,
                            const Problem& unreadable) const {
  const std::optional<Folder> opened = folder();
  std::vector<ListedRecord> files = list_in(opened);
  std::erase_if(files, std::not_fn(wants));
  for_each_index(context_->scheduler, files.size(), kReadAtOnce, [&](std::size_t i) {
    const auto read_one = [&] {
      if (const std::optional<StoredRecord> record = read_in(opened, files[i].name, format))
        visit(*record);
    };
    go_on_after(read_one, unreadable);
  });
}

void RecordFiles::save_or_remember(const std::string& name, const std::optional<std::string>& text,
                                   const std::function<void()>& save) const {
  const auto remember = [&] {
    if (!own_) return;
    UnsavedRecord record{.changed = text};
    go_on_after([&] { record.stored = text_in(file_in(folder(), name)); }, [](const Error&) {});
    (*context_->caller.unsaved_records)[join(own_->path(), name)] = std::move(record);
  };
  if (context_->dry_run) return remember();
  go_on_after(save, [&](const Error& error) {
    remember();
    throw Error(error);
  });
  if (own_) context_->caller.unsaved_records->erase(join(own_->path(), name));
}

bool RecordFiles::write(const std::string& name, const std::string& text,
                        const std::optional<std::string>& label, bool replaces) const {
  if (context_->dry_run && !replaces && file_in(folder(), name)) return false;
  bool is_written = true;
  save_or_remember(name, text, [&] {
    const Folder made = make();
    const WriteFile fill = [&](const File& file) { file.write(0, text); };
    if (replaces) {
      replace_file(made, name, permissions_in(made), fill);
    } else {
      is_written = add_file(made, name, permissions_in(made), fill);
    }
    if (is_written && label) context_->best_effort([&] { write_label(made, name, *label); });
  });
  return is_written;
}

void RecordFiles::add_label(const std::string& name, const std::string& label) const {
  if (context_->dry_run) return;
  context_->best_effort([&] {
    if (const std::optional<Folder> opened = folder()) write_label(*opened, name, label);
  });
}

void RecordFiles::mend_labels(
    std::string_view format,
    const std::function<std::string(const StoredRecord&)>& label_of) const {
  const std::optional<Folder> opened = context_->dry_run ? std::nullopt : folder();
  if (!opened) return;
  const RecordListing listing = list_records(*opened);
  for (const std::string& link : listing.stale_labels)
    context_->best_effort([&] { opened->remove_file(link); });
  for (const ListedRecord& listed : listing.records) {
    if (listed.label) continue;
    context_->best_effort([&] {
      const std::optional<StoredRecord> record = read_in(opened, listed.name, format);
      if (record && record->owner == context_->caller.user.id)
        write_label(*opened, listed.name, label_of(*record));
    });
  }
}

bool RecordFiles::remove(const std::string& name) const {
  const std::optional<Folder> opened = folder();
  const bool is_there = opened && opened->status_of(name);
  save_or_remember(name, std::nullopt, [&] {
    if (is_there) opened->remove_file(name);
    if (opened) opened->sync();
  });
  return is_there;
}

void RecordFiles::sync() const {
  const std::optional<Folder> opened = context_->dry_run ? std::nullopt : folder();
  if (!opened) return;
  opened->sync();
  sync_name_of(*opened);
}

void RecordFiles::change(const std::string& name, std::string_view format,
                         const Change& change) const {
  STAGE_CHECK(own_.has_value());
  const std::optional<std::string> wanted = change(read_in(folder(), name, format));
  if (!wanted) return;
  save_or_remember(name, wanted, [&] {
    const Instant deadline = Scheduler::now() + kLongestUpdate;
    for (bool is_done = false; !is_done;) {
      const Folder made = make();
      UpdateLock lock(UserState(*context_, kUpdatesSection).make(), name, deadline);
      lock.take(permissions_in(made));
      const std::optional<std::string> text = change(read_in(folder(), name, format));
      is_done = !text || lock.commit(*text, made, name);
    }
  });
}

}  // namespace stage
