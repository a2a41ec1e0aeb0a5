#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/stored_json.h"
#include "core/records/record_file.h"
#include "core/tiers/context.h"
#include "core/tiers/state.h"

namespace stage {

// One record as it was read.
struct StoredRecord {
  StoredJson json;
  std::string name;         // Of its file.
  std::string root;         // Of its tier, or "/" for one of the user's own.
  std::uint32_t owner = 0;  // Who wrote it, whatever it says. Root may write for anyone.
};

// A folder of small files that each appear whole. RecordStore gives them a type.
//
// In a dry run nothing is written. Among the user's own records, a change that is not written, for
// that reason or because writing throws, still holds for the rest of the command.
class RecordFiles {
 public:
  // Among the user's own records, which no purge reaches.
  RecordFiles(Context& context, std::string_view section);
  RecordFiles(Context& context, State tier, Section section);

  // What the paths in its records start from.
  std::string root() const { return tier_ ? tier_->root() : "/"; }
  std::optional<Folder> folder() const;
  // Sorted.
  std::vector<std::string> names(std::string_view prefix = {}) const;
  // Durably, even if a command that was killed has removed it already. Returns whether it was
  // there.
  bool remove(const std::string& name) const;

  // For a record that is found there, and whose writer may have been killed before it was durable.
  void sync() const;

 protected:
  using Visit = std::function<void(const StoredRecord&)>;
  // Returns the new text, or nothing to leave the record as it is.
  using Change = std::function<std::optional<std::string>(const std::optional<StoredRecord>&)>;

  std::optional<StoredRecord> read(const std::string& name, std::string_view format) const;
  std::optional<StoredRecord> read_in(const std::optional<Folder>& folder, const std::string& name,
                                      std::string_view format) const;
  void read_each(std::string_view prefix, std::string_view format, const Visit& visit,
                 const Problem& unreadable) const;
  bool write(const std::string& name, const std::string& text, bool replaces) const;
  void change(const std::string& name, std::string_view format, const Change& change) const;

 private:
  // Runs `save`, unless this is a dry run. Unless that succeeds, remembers `text` for the record.
  void save_or_remember(const std::string& name, const std::optional<std::string>& text,
                        const std::function<void()>& save) const;
  Folder make() const;
  Permissions permissions_in(const Folder& folder) const;

  Context* context_;
  std::optional<UserState> own_;
  std::optional<State> tier_;
  Section section_{};
};

// Records of one kind, each a JSON object with a format and a version, in a file whose name ends in
// ".json". A `Record` has:
//
//   static constexpr const char* kFormat;
//   static Record decode(const StoredRecord& stored);
//   void encode(nlohmann::ordered_json& json, const std::string& root) const;
//
// Reading a record that is damaged, or from a later release, throws: see is_bad_record().
template <typename Record>
class RecordStore : public RecordFiles {
 public:
  using RecordFiles::RecordFiles;

  std::optional<Record> find(const std::string& name) const { return find_in(folder(), name); }

  // The same without opening folder() again, for one of many.
  std::optional<Record> find_in(const std::optional<Folder>& opened,
                                const std::string& name) const {
    const std::optional<StoredRecord> stored = read_in(opened, name, Record::kFormat);
    return stored ? std::optional(Record::decode(*stored)) : std::nullopt;
  }

  // Those whose names start with `prefix`, in no order.
  std::vector<Record> all(const Problem& unreadable, std::string_view prefix = {}) const {
    std::vector<Record> records;
    const auto add = [&](const StoredRecord& stored) { records.push_back(Record::decode(stored)); };
    read_each(prefix, Record::kFormat, add, unreadable);
    return records;
  }

  // For a record that is never updated, since an update that is under way would undo this.
  void put(const std::string& name, const Record& record) const {
    write(name, text_of(record), true);
  }

  // Returns false, and changes nothing, if the name is taken.
  bool add(const std::string& name, const Record& record) const {
    return write(name, text_of(record), false);
  }

  // Applies `edit` to the record as it is, or to the default if there is none, and writes the
  // result if it differs. Of updates that run at once, on any nodes, none is lost. `edit` may be
  // called more than once. Requires: it is one of the user's own records.
  void update(const std::string& name, const std::function<void(Record&)>& edit) const {
    change(name, Record::kFormat, [&](const std::optional<StoredRecord>& stored) {
      Record record = stored ? Record::decode(*stored) : Record();
      const std::string before = text_of(record);
      edit(record);
      std::string after = text_of(record);
      return after != before ? std::optional(std::move(after)) : std::nullopt;
    });
  }

 private:
  std::string text_of(const Record& record) const {
    nlohmann::ordered_json json = new_stored_json(Record::kFormat);
    record.encode(json, root());
    return json.dump() + "\n";
  }
};

}  // namespace stage
