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
constexpr std::uint64_t kToTheEnd = Contents::kMaxEntries + 1;
constexpr const char* kListDiffers = "its list of files does not match its header";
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
  if (!stays_inside_item(facts.path)) throw json.damaged("its checkpoint lies outside the copy");
  return facts;
}

ordered_json encode(const ManifestHeader& header, const Contents& stored, const Contents& content) {
  ordered_json json = new_stored_json("manifest");
  json["id"] = content.id().hex();
  json["piece_bytes"] = kPieceBytes;
  json["files"] = content.files();
  json["bytes"] = content.bytes();
  if (!header.form.is_plain()) {
    json["packing"] = to_string(header.form);
    json["stored_bytes"] = stored.stored_bytes();
  }
  if (header.form.is_bundled) {
    json["stored_files"] = stored.files();
    json["stored_entries"] = stored.entries().size();
    json["stored_id"] = stored.id().hex();
    json["shard_bytes"] = header.bundle.shard_bytes;
    json["member_mode"] = header.bundle.mode;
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
      .form = read_item_form(json),
      .lineage = Lineage::decode(json),
      .id = json.digest("id"),
      .files = json.number("files"),
      .bytes = json.number("bytes"),
      .stored_bytes = json.number(json.has("packing") ? "stored_bytes" : "bytes")};
  header.stored_files = header.form.is_bundled ? json.number("stored_files") : header.files;
  if (header.form.is_bundled) {
    header.bundle = {json.number("shard_bytes"),
                     static_cast<std::uint32_t>(json.number("member_mode") & 0666)};
    if (header.bundle.shard_bytes < BundleRules::kSmallestShardBytes)
      throw json.damaged("its shards are too small");
  }
  if (json.has("checkpoint"))
    header.checkpoint = decode_checkpoint(json.object("checkpoint"), header.damage);
  if (!stays_inside_item(header.load_path)) throw json.damaged("load_path leads out of the copy");
  return header;
}

ordered_json encode(const Entry& entry, std::span<const Digest> pieces, bool is_stored) {
  ordered_json json{{"path", escape_name(entry.path)},
                    {"type", kTypes.at(static_cast<std::size_t>(entry.type))}};
  if (entry.type == FileType::kLink) json["target"] = escape_name(entry.target);
  if (!entry.is_file()) return json;
  json["size"] = entry.size();
  if (entry.is_executable()) json["executable"] = true;
  json["source_time_ns"] = entry.purge_clock.time_since_epoch().count();
  if (is_stored) json["stored"] = to_string(entry.form.packing);
  if (!is_stored) json["mtime_ns"] = entry.stamp.mtime_ns;
  if (is_stored && entry.form.is_packed()) {
    json["stored_size"] = entry.stamp.size;
    if (entry.hole_bytes > 0) json["hole_bytes"] = entry.hole_bytes;
  }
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
    if (json.has("mtime_ns")) entry.stamp.mtime_ns = json.signed_number("mtime_ns");
    pieces = json.digests("pieces");
    if (pieces.size() != piece_count(entry.size())) {
      throw json.damaged("the checksums of " + entry.path + " do not fit the file's size");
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
    throw damaged_file(manifest, "the path '" + entry.path + "' is not inside the copy");
  if (entry.target.find('\0') != std::string::npos)
    throw damaged_file(manifest, "the link '" + entry.path + "' has a NUL byte");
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

ItemForm read_item_form(const StoredJson& json) {
  const std::optional<ItemForm> form =
      json.has("packing") ? form_named(json.text("packing")) : ItemForm();
  if (!form) throw json.from_later_release("files in another form");
  return *form;
}

bool takes_any_addition(const ManifestHeader& header, const Contents& stored) {
  const Entry* loaded = header.checkpoint ? stored.find(header.load_path) : nullptr;
  return header.form.is_bundled ||
         (header.form.is_plain() && loaded != nullptr && loaded->is_file());
}

Lineage lineage_or_provenance(const ManifestHeader& header) {
  const Provenance& from = header.provenance;
  return header.lineage.value_or(
      Lineage{from.alias.empty() ? from.source : from.alias, from.user, from.job});
}

void write_manifest(const File& file, const ManifestHeader& header, const Contents& stored,
                    const Contents& unbundled) {
  LineWriter lines(file);
  std::uint64_t bytes = 0;
  // An item must not be published with a manifest that would be refused.
  const auto add = [&](const std::string& line) {
    bytes += line.size() + 1;
    if (line.size() > kMaxLineBytes || bytes > kMaxManifestBytes) {
      throw Error(Failure::kUsage, "the list of files is too long for one copy",
                  "copy the folders one by one")
          .with_detail(file.path() + " would be larger than " + format_size(kMaxManifestBytes) +
                       ", or have a line of more than " + format_size(kMaxLineBytes));
    }
    lines.add(line);
  };
  const std::string first =
      encode(header, stored, header.form.is_bundled ? unbundled : stored).dump();
  // Parsing throws if the trainer has recorded more metrics than a reader would accept.
  const StoredJson readable(first, file.path());
  add(first);
  for (const Entry& entry : stored.entries())
    add(encode(entry, stored.pieces_of(entry), true).dump());
  if (header.form.is_bundled) {
    for (const Entry& entry : unbundled.entries())
      add(encode(entry, unbundled.pieces_of(entry), false).dump());
  }
  lines.flush();
}

ManifestReader::ManifestReader(const File& file) : file_(file), lines_(file, kMaxLineBytes) {
  const std::optional<std::string_view> line = lines_.next();
  if (!line) throw damaged_file(file.path(), "it has no header");
  const StoredJson json(*line, file.path());
  header_ = decode_header(json);
  stored_id_ = header_.form.is_bundled ? json.digest("stored_id") : header_.id;
  stored_lines_left_ = header_.form.is_bundled ? json.number("stored_entries") : 0;
}

std::optional<Entry> ManifestReader::next_line(std::vector<Digest>& pieces) {
  const bool is_stored = !header_.form.is_bundled || stored_lines_left_ > 0;
  if (stored_lines_left_ > 0) --stored_lines_left_;
  const std::optional<std::string_view> line = lines_.next();
  if (!line) return std::nullopt;
  return decode_entry(StoredJson(*line, file_.path()),
                      is_stored ? header_.form.packing : Packing::kPlain, pieces);
}

std::optional<Entry> ManifestReader::next(std::vector<Digest>& pieces) {
  while (stored_lines_left_ > 0) {
    if (!next_line(pieces)) return std::nullopt;
  }
  return next_line(pieces);
}

Contents ManifestReader::read_list(std::uint64_t most_entries) {
  if (file_.status().stamp.size > kMaxManifestBytes)
    throw damaged_file(file_.path(), "it is larger than " + format_size(kMaxManifestBytes));
  Contents contents;
  std::vector<Digest> pieces;
  while (contents.entries().size() < most_entries) {
    std::optional<Entry> entry = next_line(pieces);
    if (!entry) break;
    if (contents.entries().size() == Contents::kMaxEntries) {
      throw damaged_file(
          file_.path(), "it lists more than " + std::to_string(Contents::kMaxEntries) + " entries");
    }
    check_place(*entry, contents, file_.path());
    contents.append(std::move(*entry), pieces);
  }
  return contents;
}

Contents ManifestReader::read_contents() {
  const bool is_bundled = header_.form.is_bundled;
  Contents stored = read_list(is_bundled ? stored_lines_left_ : kToTheEnd);
  if (stored.id() != stored_id_ || stored.files() != header_.stored_files ||
      (!is_bundled && stored.bytes() != header_.bytes))
    throw damaged_file(file_.path(), kListDiffers);
  return stored;
}

Contents ManifestReader::read_unbundled(const Contents& stored) {
  Contents tree = read_list(kToTheEnd);
  if (tree.id() != header_.id || tree.files() != header_.files || tree.bytes() != header_.bytes)
    throw damaged_file(file_.path(), kListDiffers);
  const Contents laid_out(BundleLayout(tree, header_.bundle).stored_entries(tree));
  if (!compare(laid_out, stored).agree() || !compare_found(tree, stored).changed.empty())
    throw damaged_file(file_.path(), "its shards do not match its list of files");
  return tree;
}

}  // namespace stage
