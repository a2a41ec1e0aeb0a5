#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/stored_json.h"
#include "core/records/labels.h"
#include "core/records/record_file.h"
#include "core/tiers/context.h"
#include "core/tiers/state.h"

namespace stage {

// One record as it was read.
struct StoredRecord {
  StoredJson json;
  std::string name;         // The name of the record's file.
  std::string root;         // The root of its tier, or "/" for one of the user's own records.
  std::uint32_t owner = 0;  // The file's owner. Only a file of root's may name someone else.
};

using WantsLabel = std::function<bool(std::string_view label)>;

// For records that are labelled by path_key(): wants those at, above and below `path`.
inline WantsLabel near(const std::string& path) {
  return [key = path_key(path)](std::string_view label) { return may_overlap(label, key); };
}

// A folder of small files, each of which is written atomically. This is the untyped half of
// RecordStore.
//
// In a dry run nothing is written. If a change to one of the user's own records is not written,
// because of a dry run or a failure, later reads by the same command still see it.
class RecordFiles {
 public:
  // The first constructor is for the user's own records (see UserState), and the second for a
  // tier's.
  RecordFiles(Context& context, std::string_view section);
  RecordFiles(Context& context, TierState tier, StateSection section);

  // The folder that the paths inside the records are relative to.
  std::string root() const { return tier_ ? tier_->root() : "/"; }
  std::optional<Folder> folder() const;
  // Returns the sorted file names of the records that start with `prefix`.
  std::vector<std::string> names(std::string_view prefix = {}) const;
  // Lists the records in `opened`, the result of folder(), sorted by their names.
  std::vector<ListedRecord> list_in(const std::optional<Folder>& opened) const;
  // Removes a record, and returns whether it existed. The removal is durable on return, even if a
  // killed command had already unlinked the file.
  bool remove(const std::string& name) const;

  // Makes the existing records durable, in case their writer was killed before it had synced them.
  void sync() const;

 protected:
  using Visit = std::function<void(const StoredRecord&)>;
  // Returns the new text, or nothing to leave the record as it is.
  using Change = std::function<std::optional<std::string>(const std::optional<StoredRecord>&)>;

  std::optional<StoredRecord> read_in(const std::optional<Folder>& folder, const std::string& name,
                                      std::string_view format) const;
  void read_each(const std::function<bool(const ListedRecord&)>& wants, std::string_view format,
                 const Visit& visit, const Problem& unreadable) const;
  bool write(const std::string& name, const std::string& text,
             const std::optional<std::string>& label, bool replaces) const;
  void mend_labels(std::string_view format,
                   const std::function<std::string(const StoredRecord&)>& label_of) const;
  void change(const std::string& name, std::string_view format, const Change& change) const;
  void add_label(const std::string& name, const std::string& label) const;

 private:
  // Runs `save`, unless this is a dry run. If nothing was saved, keeps `text` in memory as the
  // record's content.
  void save_or_remember(const std::string& name, const std::optional<std::string>& text,
                        const std::function<void()>& save) const;
  Folder make() const;
  Permissions permissions_in(const Folder& folder) const;

  Context* context_;
  std::optional<UserState> own_;
  std::optional<TierState> tier_;
  StateSection section_{};
};

// Records of one kind, each a JSON object with a format and a version, in a file whose name ends in
// ".json". A `Record` has:
//
//   static constexpr const char* kFormat;
//   static Record decode(const StoredRecord& stored);
//   void encode(nlohmann::ordered_json& json, const std::string& root) const;
//
// A kind of which there can be thousands also has:
//
//   std::string label(const std::string& root) const;
//
// The label says in a few characters what the record is about. It is stored as the name of a hard
// link to the record, so one listing of the folder shows which records are worth reading. A label
// is only an index: a record that has none, or that has been replaced since, is always read.
//
// Reading a record that is damaged, or from a later release, throws: see is_bad_record().
template <typename Record>
class RecordStore : public RecordFiles {
 public:
  using RecordFiles::RecordFiles;

  std::optional<Record> find(const std::string& name) const { return find_in(folder(), name); }

  // As find(), with the result of folder(). This saves requests when many records are read.
  std::optional<Record> find_in(const std::optional<Folder>& opened,
                                const std::string& name) const {
    const std::optional<StoredRecord> stored = read_in(opened, name, Record::kFormat);
    return stored ? std::optional(Record::decode(*stored)) : std::nullopt;
  }

  // Returns the records whose names start with `prefix`, in no particular order. Passes the error
  // to `unreadable` for each record that cannot be read.
  std::vector<Record> all(const Problem& unreadable, std::string_view prefix = {}) const {
    return read([&](const ListedRecord& one) { return one.name.starts_with(prefix); }, unreadable);
  }

  // As all(), but passes over the records whose labels are not wanted.
  std::vector<Record> labelled(const WantsLabel& wants, const Problem& unreadable) const {
    return read([&](const ListedRecord& one) { return !one.label || wants(*one.label); },
                unreadable);
  }

  // Labels the caller's records that lack a label, and removes the labels of records that are gone.
  void mend_labels() const {
    RecordFiles::mend_labels(Record::kFormat, [&](const StoredRecord& stored) {
      return Record::decode(stored).label(root());
    });
  }

  // Writes or replaces a record. Do not mix this with update(), which could undo the write.
  void put(const std::string& name, const Record& record) const {
    write(name, text_of(record), label_of(record), true);
  }

  // Returns false, and changes nothing, if the name is taken.
  bool add(const std::string& name, const Record& record) const {
    return write(name, text_of(record), label_of(record), false);
  }

  // Applies `edit` to the stored record, or to a default one if there is none, and writes the
  // result if it differs. Concurrent updates from any nodes are never lost, so `edit` may be called
  // more than once. Requires: the store holds the user's own records.
  void update(const std::string& name, const std::function<void(Record&)>& edit) const {
    std::optional<std::string> label;
    change(name, Record::kFormat, [&](const std::optional<StoredRecord>& stored) {
      Record record = stored ? Record::decode(*stored) : Record();
      const std::string before = text_of(record);
      edit(record);
      std::string after = text_of(record);
      label = after != before ? label_of(record) : std::nullopt;
      return after != before ? std::optional(std::move(after)) : std::nullopt;
    });
    if (label) add_label(name, *label);
  }

 private:
  std::vector<Record> read(const std::function<bool(const ListedRecord&)>& wants,
                           const Problem& unreadable) const {
    std::vector<Record> records;
    const auto add = [&](const StoredRecord& stored) { records.push_back(Record::decode(stored)); };
    read_each(wants, Record::kFormat, add, unreadable);
    return records;
  }

  std::optional<std::string> label_of(const Record& record) const {
    if constexpr (requires { record.label(root()); }) return record.label(root());
    return std::nullopt;
  }

  std::string text_of(const Record& record) const {
    nlohmann::ordered_json json = new_stored_json(Record::kFormat);
    record.encode(json, root());
    return json.dump() + "\n";
  }
};

}  // namespace stage
