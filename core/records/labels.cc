#include "core/records/labels.h"

#include <cstdint>
#include <map>
#include <string_view>
#include <utility>

namespace stage {
namespace {

constexpr std::string_view kRecordSuffix = ".json";
constexpr std::string_view kLabelMark = "~1~";

}  // namespace

RecordListing list_records(const Folder& folder) {
  struct Found {
    std::uint64_t inode = 0;
    std::vector<std::string> labels;
  };
  std::map<std::string, Found> records;
  std::vector<std::pair<std::string, std::uint64_t>> links;
  folder.for_each_entry([&](const std::string& name, std::uint64_t inode) {
    if (name.ends_with(kRecordSuffix)) {
      records[name].inode = inode;
    } else if (name.find(kLabelMark) != std::string::npos) {
      links.emplace_back(name, inode);
    }
  });
  RecordListing listing;
  for (const auto& [link, inode] : links) {
    const std::size_t mark = link.find(kLabelMark);
    // A link keeps its inode alive, so a record that has replaced it cannot have the same number.
    const auto record = records.find(link.substr(0, mark).append(kRecordSuffix));
    if (record != records.end() && record->second.inode == inode) {
      record->second.labels.push_back(link.substr(mark + kLabelMark.size()));
    } else {
      listing.stale_labels.push_back(link);
    }
  }
  for (const auto& [name, found] : records) {
    listing.records.push_back({name});
    if (found.labels.size() == 1) listing.records.back().label = found.labels.front();
  }
  return listing;
}

std::string label_file(const std::string& record, const std::string& label) {
  return record.substr(0, record.size() - kRecordSuffix.size()).append(kLabelMark) + label;
}

void write_label(const Folder& folder, const std::string& record, const std::string& label) {
  const std::string link = label_file(record, label);
  if (folder.make_hard_link(record, link)) return;
  folder.remove_file(link);  // It leads to an earlier state of the record.
  folder.make_hard_link(record, link);
}

}  // namespace stage
