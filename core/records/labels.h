#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/fs/folder.h"

// How the labels of records are stored: see RecordStore. The label LABEL of the record STEM.json is
// a hard link called STEM~1~LABEL, in which 1 is the version of this format.
namespace stage {

// A record as the listing of its folder shows it.
struct ListedRecord {
  std::string name;
  std::optional<std::string> label;  // Unset if the record must be read to know anything of it.
};

struct RecordListing {
  std::vector<ListedRecord> records;      // Sorted by their names.
  std::vector<std::string> stale_labels;  // The links whose records are gone or replaced.
};

RecordListing list_records(const Folder& folder);

std::string label_file(const std::string& record, const std::string& label);
void write_label(const Folder& folder, const std::string& record, const std::string& label);

}  // namespace stage
