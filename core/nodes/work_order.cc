#include "core/nodes/work_order.h"

#include "core/base/escape.h"
#include "core/base/stored_json.h"
#include "core/tiers/create.h"
#include "io/base/path.h"
#include "io/fs/text_file.h"

namespace stage {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kFormat = "work-order";
constexpr std::size_t kMaxLineBytes = 2 * piece_count(kMaxFileBytes);

std::string assignment_file_name(std::size_t task) { return "order." + std::to_string(task); }

Json encode(Form form) {
  return {{"packing", to_string(form.packing)}, {"suffix", form.has_suffix}};
}

Form decode_form(const StoredJson& json) {
  const std::optional<Packing> packing = packing_named(json.text("packing"));
  if (!packing) throw json.from_later_release("a compression format");
  return {*packing, json.flag("suffix")};
}

Json encode(const WorkOrder::File& file) {
  const Entry& entry = file.entry;
  std::string pieces;
  for (const bool is_wanted : file.pieces) pieces += is_wanted ? '1' : '0';
  return {{"path", escape_name(entry.path)},
          {"size", entry.size()},
          {"stored_size", entry.stamp.size},
          {"inode", entry.stamp.inode},
          {"mtime", entry.stamp.mtime_ns},
          {"ctime", entry.stamp.ctime_ns},
          {"holes", entry.hole_bytes},
          {"from", encode(entry.form)},
          {"to", encode(file.placement.form)},
          {"mode", file.placement.permissions.mode},
          {"group", file.placement.permissions.group},
          {"first", file.placement.first_number},
          {"sum", file.sum},
          {"pieces", pieces}};
}

WorkOrder::File decode_file(const StoredJson& json) {
  WorkOrder::File file{
      .entry = Entry{.path = json.text("path"),
                     .form = decode_form(json.object("from")),
                     .stamp = {json.number("stored_size"), json.number("inode"),
                               json.signed_number("mtime"), json.signed_number("ctime")},
                     .hole_bytes = json.number("holes"),
                     .original_size = json.number("size")},
      .placement = {decode_form(json.object("to")),
                    {static_cast<std::uint32_t>(json.number("mode")),
                     static_cast<std::uint32_t>(json.number("group"))},
                    json.number("first"),
                    false},
      .sum = json.text("sum")};
  if (!is_tidy_relative(file.entry.path))
    throw json.damaged("the path '" + file.entry.path + "' is not inside the unfinished copy");
  for (const char mark : json.text("pieces")) file.pieces.push_back(mark == '1');
  if (file.pieces.size() != piece_count(file.entry.size()))
    throw json.damaged("it does not match the size of " + file.entry.path);
  return file;
}

}  // namespace

void WorkOrder::write(const Folder& draft, std::size_t task) const {
  write_new_file(draft, assignment_file_name(task), {0600, draft.status().group},
                 [&](const stage::File& file) {
                   Json header = new_stored_json(kFormat);
                   header["root"] = escape_name(root);
                   LineWriter lines(file);
                   lines.add(header.dump());
                   for (const File& one : files) lines.add(encode(one).dump());
                   lines.flush();
                 });
}

WorkOrder WorkOrder::read(const Folder& draft, std::size_t task) {
  const stage::File file = draft.open_to_read(assignment_file_name(task));
  LineReader lines(file, kMaxLineBytes);
  const StoredJson header(lines.next().value_or(""), file.path());
  header.expect_format(kFormat);
  WorkOrder assignment{.root = header.text("root")};
  while (const std::optional<std::string_view> line = lines.next())
    assignment.files.push_back(decode_file(StoredJson(*line, file.path())));
  return assignment;
}

}  // namespace stage
