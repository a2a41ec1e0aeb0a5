#include "core/items/manifest.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "core/base/escape.h"
#include "core/base/stored_json.h"
#include "core/base/units.h"
#include "io/base/path.h"
#include "io/fs/bulk_file.h"
#include "policies/name_words.h"

namespace stage {
namespace {

using nlohmann::ordered_json;

// The digests of the largest allowed file take 35 MiB.
constexpr std::size_t kMaxLineBytes = std::size_t{48} << 20;
constexpr std::uint64_t kMaxManifestBytes = std::uint64_t{4} << 30;
constexpr std::array<std::string_view, 4> kKinds{"pull", "promote", "copy", "rescue"};
constexpr std::string_view kMetricPrefix = "metric.";
constexpr std::array<std::string_view, 3> kTypes{"file", "folder", "link"};

template <typename Enum, std::size_t kCount>
Enum read_word(const StoredJson& json, const char* key,
               const std::array<std::string_view, kCount>& words) {
  const std::string word = json.text(key);
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) throw json.damaged(std::string("unknown ") + key + " '" + word + "'");
  return static_cast<Enum>(found - words.begin());
}

bool stays_inside_item(const std::string& path) {
  return is_tidy_relative(path) && !is_within(path, kStateFolder);
}

void add_text(ordered_json& json, const char* key, const std::string& text) {
  if (!text.empty()) json[key] = escape_name(text);
}

ordered_json encode(const CheckpointFacts& facts) {
  ordered_json json{{"run_generation", facts.run_generation},
                    {"saved_ns", facts.position.saved.time_since_epoch().count()},
                    {"numbered", facts.is_numbered},
                    {"loadable", facts.loadable},
                    {"resumable", facts.resumable},
                    {"never_resumable", facts.is_never_resumable}};
  add_text(json, "run", facts.run);
  add_text(json, "name", facts.name);
  add_text(json, "path", facts.path);
  add_text(json, "layout", facts.layout);
  add_text(json, "metric", facts.metric);
  add_text(json, "base_model", facts.base_model);
  add_text(json, "nan_loss", facts.nan_loss);
  if (facts.position.step) json["step"] = *facts.position.step;
  if (facts.position.epoch) json["epoch"] = *facts.position.epoch;
  if (facts.is_final) json["final"] = true;
  if (facts.is_foreign) json["foreign"] = true;
  json["lacks_state"] = facts.lacks_state;
  add_text(json, "doubt", facts.doubt);
  add_text(json, "best", facts.best);
  if (facts.mode) json["mode"] = to_string(*facts.mode);
  for (const auto& [name, value] : facts.metrics) {
    if (std::isfinite(value)) json[std::string(kMetricPrefix) + escape_name(name)] = value;
  }
  return json;
}

// Earlier releases wrote no key "lacks_state", so there the message about the first fault must
// tell.
bool says_state_is_missing(const std::string& damage) {
  return damage.ends_with(" is missing") &&
         has_word(damage, {"optimizer", "optim", "scheduler", "scaler", "rng", "random", "global"});
}

CheckpointFacts decode_checkpoint(const StoredJson& json, const std::string& damage) {
  CheckpointFacts facts{.run = json.text_or_empty("run"),
                        .run_generation = json.number("run_generation"),
                        .name = json.text_or_empty("name"),
                        .path = json.text_or_empty("path"),
                        .layout = json.text_or_empty("layout"),
                        .is_numbered = json.flag("numbered"),
                        .position = {.saved = time_from_ns(json.signed_number("saved_ns"))},
                        .loadable = json.flag("loadable"),
                        .resumable = json.flag("resumable"),
                        .is_never_resumable = json.flag("never_resumable"),
                        .doubt = json.text_or_empty("doubt"),
                        .metric = json.text_or_empty("metric"),
                        .best = json.text_or_empty("best"),
                        .base_model = json.text_or_empty("base_model"),
                        .nan_loss = json.text_or_empty("nan_loss")};
  if (json.has("step")) facts.position.step = json.signed_number("step");
  if (json.has("epoch")) facts.position.epoch = json.signed_number("epoch");
  facts.is_final = json.flag("final");
  facts.is_foreign = json.flag("foreign");
  facts.lacks_state =
      json.has("lacks_state") ? json.flag("lacks_state") : says_state_is_missing(damage);
  if (json.has("mode"))
    facts.mode = json.text("mode") == "min" ? MetricMode::kMin : MetricMode::kMax;
  for (const std::string& key : json.keys()) {
    if (!key.starts_with(kMetricPrefix)) continue;
    facts.metrics[unescape_name(key.substr(kMetricPrefix.size())).value_or(key)] =
        json.real(key.c_str());
  }
  if (!stays_inside_item(facts.path)) throw json.damaged("its checkpoint lies outside the item");
  return facts;
}

ordered_json encode(const ManifestHeader& header, const Contents& contents) {
  ordered_json json = new_stored_json("manifest");
  json["id"] = contents.id().hex();
  json["piece_bytes"] = kPieceBytes;
  json["files"] = contents.files();
  json["bytes"] = contents.bytes();
  if (header.packing != Packing::kPlain) {
    json["packing"] = to_string(header.packing);
    json["stored_bytes"] = contents.stored_bytes();
  }
  json["kind"] = to_string(header.kind);
  const Provenance& from = header.provenance;
  json["time_ns"] = from.time.time_since_epoch().count();
  add_text(json, "load_path", header.load_path);
  add_text(json, "source", from.source);
  add_text(json, "source_root", from.root);
  add_text(json, "alias", from.alias);
  add_text(json, "selection", from.selection);
  add_text(json, "user", from.user);
  add_text(json, "host", from.host);
  add_text(json, "job", from.job);
  if (from.is_from_ending_tier) json["from_ending_tier"] = true;
  if (from.promoted) json["promoted_ns"] = from.promoted->time_since_epoch().count();
  add_text(json, "damage", header.damage);
  if (header.lineage) header.lineage->encode(json);
  if (header.checkpoint) json["checkpoint"] = encode(*header.checkpoint);
  return json;
}

ManifestHeader decode_header(const StoredJson& json) {
  json.expect_format("manifest");
  if (json.number("piece_bytes") != kPieceBytes)
    throw json.from_later_release("another piece size");
  ManifestHeader header{
      .kind = read_item_kind(json),
      .load_path = json.text_or_empty("load_path"),
      .provenance = Provenance{.source = json.text_or_empty("source"),
                               .root = json.text_or_empty("source_root"),
                               .alias = json.text_or_empty("alias"),
                               .selection = json.text_or_empty("selection"),
                               .time = time_from_ns(json.signed_number("time_ns")),
                               .user = json.text_or_empty("user"),
                               .host = json.text_or_empty("host"),
                               .job = json.text_or_empty("job"),
                               .is_from_ending_tier = json.flag("from_ending_tier"),
                               .promoted = json.time_if_any("promoted_ns")},
      .damage = json.text_or_empty("damage"),
      .packing = read_packing(json, "packing"),
      .lineage = Lineage::decode(json),
      .id = json.digest("id"),
      .files = json.number("files"),
      .bytes = json.number("bytes"),
      .stored_bytes = json.number(json.has("packing") ? "stored_bytes" : "bytes")};
  if (json.has("checkpoint"))
    header.checkpoint = decode_checkpoint(json.object("checkpoint"), header.damage);
  if (!stays_inside_item(header.load_path)) throw json.damaged("load_path leads out of the item");
  return header;
}

ordered_json encode(const Entry& entry, std::span<const Digest> pieces) {
  ordered_json json{{"path", escape_name(entry.path)},
                    {"type", kTypes.at(static_cast<std::size_t>(entry.type))}};
  if (entry.type == FileType::kLink) json["target"] = escape_name(entry.target);
  if (!entry.is_file()) return json;
  json["size"] = entry.size();
  if (entry.is_executable()) json["executable"] = true;
  json["source_time_ns"] = entry.purge_clock.time_since_epoch().count();
  json["stored"] = to_string(entry.form.packing);
  if (entry.form.is_packed()) json["stored_size"] = entry.stamp.size;
  if (entry.form.is_packed() && entry.hole_bytes > 0) json["hole_bytes"] = entry.hole_bytes;
  ordered_json& digests = json["pieces"] = ordered_json::array();
  for (const Digest& piece : pieces) digests.push_back(piece.hex());
  return json;
}

Entry decode_entry(const StoredJson& json, Packing packing, std::vector<Digest>& pieces) {
  Entry entry{.path = json.text("path"), .type = read_word<FileType>(json, "type", kTypes)};
  pieces.clear();
  if (entry.type == FileType::kLink) entry.target = json.text("target");
  if (entry.is_file()) {
    entry.form = Form::in_item(read_packing(json, "stored"));
    entry.stamp.size = json.number(entry.form.is_packed() ? "stored_size" : "size");
    if (entry.form.is_packed()) {
      if (entry.form.packing != packing) throw json.damaged("it is not packed as its header says");
      entry.original_size = json.number("size");
      entry.hole_bytes = std::min(json.number_or_zero("hole_bytes"), entry.original_size);
    }
    entry.permissions.mode = json.flag("executable") ? 0500 : 0400;
    entry.purge_clock = time_from_ns(json.signed_number("source_time_ns"));
    pieces = json.digests("pieces");
    if (pieces.size() != piece_count(entry.size())) {
      throw json.damaged("the pieces of " + entry.path + " do not add up to its size");
    }
  }
  return entry;
}

// Throws unless `entry` can be the next one of `contents`.
void check_place(const Entry& entry, const Contents& contents, const std::string& manifest) {
  const Entry* parent = contents.find(parent_of(entry.path));
  const bool has_parent =
      parent != nullptr ? parent->type == FileType::kFolder : parent_of(entry.path).empty();
  if (entry.path.empty() || !stays_inside_item(entry.path) || !has_parent)
    throw damaged_file(manifest, "the path '" + entry.path + "' is not inside the item");
  if (!contents.entries().empty() && contents.entries().back().path >= entry.path)
    throw damaged_file(manifest, "its paths are out of order");
}

}  // namespace

std::string_view to_string(ItemKind kind) { return kKinds.at(static_cast<std::size_t>(kind)); }

ItemKind read_item_kind(const StoredJson& json) {
  return read_word<ItemKind>(json, "kind", kKinds);
}

Packing read_packing(const StoredJson& json, const char* key) {
  const std::optional<Packing> packing = json.has(key) ? packing_named(json.text(key)) : Packing();
  if (!packing) throw json.from_later_release("files in another form");
  return *packing;
}

Lineage lineage_or_provenance(const ManifestHeader& header) {
  const Provenance& from = header.provenance;
  return header.lineage.value_or(
      Lineage{from.alias.empty() ? from.source : from.alias, from.user, from.job});
}

void write_manifest(const File& file, const ManifestHeader& header, const Contents& contents) {
  LineWriter lines(file);
  std::uint64_t bytes = 0;
  // An item must not be published with a manifest that would be refused.
  const auto add = [&](const std::string& line) {
    bytes += line.size() + 1;
    if (line.size() > kMaxLineBytes || bytes > kMaxManifestBytes) {
      throw Error(Failure::kUsage,
                  file.path() + " would be larger than " + format_size(kMaxManifestBytes) +
                      ", or have a line of more than " + format_size(kMaxLineBytes),
                  "take the folders one by one");
    }
    lines.add(line);
  };
  const std::string first = encode(header, contents).dump();
  // Parsing throws if the trainer has recorded more metrics than a reader would accept.
  const StoredJson readable(first, file.path());
  add(first);
  for (const Entry& entry : contents.entries())
    add(encode(entry, contents.pieces_of(entry)).dump());
  lines.flush();
}

ManifestReader::ManifestReader(const File& file) : file_(file), lines_(file, kMaxLineBytes) {
  const std::optional<std::string_view> line = lines_.next();
  if (!line) throw damaged_file(file.path(), "it has no header");
  header_ = decode_header(StoredJson(*line, file.path()));
}

std::optional<Entry> ManifestReader::next(std::vector<Digest>& pieces) {
  const std::optional<std::string_view> line = lines_.next();
  if (!line) return std::nullopt;
  return decode_entry(StoredJson(*line, file_.path()), header_.packing, pieces);
}

Contents ManifestReader::read_contents() {
  if (file_.status().stamp.size > kMaxManifestBytes)
    throw damaged_file(file_.path(), "it is larger than " + format_size(kMaxManifestBytes));
  Contents contents;
  std::vector<Digest> pieces;
  while (std::optional<Entry> entry = next(pieces)) {
    if (contents.entries().size() == Contents::kMaxEntries) {
      throw damaged_file(
          file_.path(), "it lists more than " + std::to_string(Contents::kMaxEntries) + " entries");
    }
    check_place(*entry, contents, file_.path());
    contents.append(std::move(*entry), pieces);
  }
  if (contents.id() != header_.id || contents.files() != header_.files ||
      contents.bytes() != header_.bytes) {
    throw damaged_file(file_.path(), "its list of files does not match its header");
  }
  return contents;
}

}  // namespace stage
