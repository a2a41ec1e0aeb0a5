// What stage itself stores or sends: docs/internals/formats.md.

#include <fmt/format.h>

#include <algorithm>

#include "core/base/stored_json.h"
#include "core/commands/node_outcome.h"
#include "core/holds/hold.h"
#include "core/holds/ledger.h"
#include "core/items/item_records.h"
#include "core/items/manifest.h"
#include "core/items/stamps.h"
#include "core/items/tags.h"
#include "core/lifecycle/last_sweep.h"
#include "core/nodes/work_order.h"
#include "core/records/history.h"
#include "core/records/known_roots.h"
#include "core/records/lineage.h"
#include "core/records/rename_log.h"
#include "core/removal/trashed.h"
#include "core/runs/run_record.h"
#include "core/runs/tracked.h"
#include "core/transfer/journal.h"
#include "core/via/remote_command.h"
#include "daemon/schedule/record.h"
#include "fuzz/phantom_site.h"
#include "fuzz/target.h"
#include "io/fs/bulk_file.h"

namespace stage::fuzz {
namespace {

using std::chrono::years;

// The one file that `write` leaves.
std::string written_by(const std::function<void(PhantomSite&)>& write) {
  PhantomSite site;
  write(site);
  return site.engine.bytes;
}

void check_time(Time time) {
  require(time > Time(years(-150)) && time < Time(years(150)), "a time leaves room for arithmetic");
}

void check_in_work(const std::string& path) {
  require(path == "/work" || (path.starts_with("/work/") && stays_inside(path.substr(1))),
          "a record's path lies in its tier");
}

struct Manifest {
  ManifestHeader header;
  Contents contents;
  Contents unbundled;

  std::string bytes() const {
    return written_by(
        [&](PhantomSite& site) { write_manifest(site.file(), header, contents, unbundled); });
  }
};

std::optional<Manifest> manifest_in(const std::string& bytes) {
  PhantomSite site(bytes);
  const File file = site.file();
  return unless_refused(Failure::kDamaged, [&] {
    ManifestReader reader(file);
    Manifest read{reader.header(), reader.read_contents()};
    if (read.header.form.is_bundled) read.unbundled = reader.read_unbundled(read.contents);
    return read;
  });
}

// With the id and the totals that its list has, which would otherwise wall off every changed list.
std::string with_matching_header(const std::string& bytes) {
  std::vector<std::string> lines = parts_of(bytes, "\n");
  Xxh128 id;
  std::uint64_t files = 0;
  std::uint64_t total = 0;
  const StoredJson header(lines.front(), "");
  header.expect_format("manifest");
  const std::uint64_t stored =
      std::min<std::uint64_t>(header.number_or_zero("stored_entries"), lines.size());
  for (std::size_t i = 1 + stored; i + 1 < lines.size(); ++i) {
    const StoredJson entry(lines[i], "");
    const std::string type = entry.text("type");
    const std::uint64_t size = type == "file" ? entry.number("size") : 0;
    id.add_number(type == "file" ? 0 : 1 + static_cast<int>(type == "link"))
        .add_text(entry.text("path"));
    id.add_number(size).add_text(type == "link" ? entry.text("target") : "");
    if (type != "file") continue;
    for (const Digest& piece : entry.digests("pieces")) id.add_digest(piece);
    ++files;
    total += size;
  }
  // Of two equal keys, the later one counts.
  const std::size_t end = lines.front().rfind('}');
  return bytes.substr(0, end) +
         fmt::format(R"(,"id":"{}","files":{},"bytes":{})", id.digest().hex(), files, total) +
         bytes.substr(end);
}

bool manifest(const std::string& input) {
  const auto sealed =
      unless_refused(Failure::kDamaged, [&] { return with_matching_header(input); });
  const std::optional<Manifest> read = manifest_in(sealed.value_or(input));
  if (!read) return false;
  require(stays_inside(read->header.load_path), "what a loader takes lies in the item");
  check_time(read->header.provenance.time);
  if (read->header.checkpoint) check_time(read->header.checkpoint->position.saved);
  for (const Entry& entry : read->contents.entries()) {
    require(stays_inside(entry.path), "a path lies in its item");
    check_time(entry.purge_clock);
  }
  for (const Entry& entry : read->unbundled.entries())
    require(stays_inside(entry.path), "a member lies in its item");
  const std::string rewritten = read->bytes();
  const std::optional<Manifest> again = manifest_in(rewritten);
  require(
      again && again->bytes() == rewritten && compare(read->contents, again->contents).identical(),
      "a manifest is read as it was written");
  return true;
}

std::string sample_manifest(Packing packing) {
  Manifest sample{{.kind = ItemKind::kPromote,
                   .load_path = "a",
                   .provenance = {.source = "/run\n%", .user = "ann"},
                   .checkpoint = CheckpointFacts{.run = "/run",
                                                 .path = "a",
                                                 .position = {.step = 5},
                                                 .metrics = {{"loss", 0.5}},
                                                 .mode = MetricMode::kMin},
                   .form = ItemForm{packing}}};
  if (packing == Packing::kPlain) {
    sample.header.lineage = {.source = "/run/a\xff",
                             .user = "bob",
                             .job = "pbs:1",
                             .inputs = {{"/fast/a", "/work/a", "a@prod", hash("a")}, {"/work/b"}},
                             .commit = "12ab",
                             .commit_folder = "/home/code"};
  }
  sample.contents.append({.path = "a", .type = FileType::kFolder}, {});
  sample.contents.append({.path = "a/b\xff",
                          .form = Form::in_item(packing),
                          .stamp = {.size = 9},
                          .original_size = 20},
                         std::array{hash("b")});
  sample.contents.append({.path = "c", .type = FileType::kLink, .target = "a"}, {});
  return sample.bytes();
}

std::string sample_bundled_manifest() {
  Manifest sample{
      {.form = {.is_bundled = true}, .bundle = {BundleRules::kSmallestShardBytes, 0644}}};
  sample.unbundled.append({.path = "a", .type = FileType::kFolder}, {});
  sample.unbundled.append({.path = "a/b", .stamp = {.size = 9}}, std::array{hash("b")});
  sample.unbundled.append({.path = "a/c", .type = FileType::kLink, .target = "b"}, {});
  sample.unbundled.append({.path = "a/d", .type = FileType::kLink, .target = "/e"}, {});
  const BundleLayout layout(sample.unbundled, sample.header.bundle);
  sample.contents = Contents(layout.stored_entries(sample.unbundled));
  std::ranges::fill(sample.contents.pieces(), hash("shard"));
  return sample.bytes();
}

std::string journal_of(const std::vector<SyncedPiece>& pieces) {
  return written_by([&](PhantomSite& site) { Journal(site.folder()).append(pieces); });
}

bool journal(const std::string& input) {
  std::string sealed = "stage-journal 1\n";
  for (const std::string& line : parts_of(input, "\n")) {
    const std::string fields = line.substr(0, line.rfind(' '));
    sealed += fmt::format("{} {:016x}\n", fields, hash(fields).low);
  }
  bool has_pieces = false;
  for (const std::string& bytes : {sealed, input}) {
    const std::vector<SyncedPiece> pieces = Journal::read(PhantomSite(bytes).folder());
    for (const std::string& line : parts_of(journal_of(pieces), "\n"))
      require(pieces.empty() || bytes.find(line) != std::string::npos,
              "only what was written is believed");
    has_pieces = !pieces.empty();
  }
  return has_pieces;
}

std::string bytes_of(const Stamps& stamps) {
  return written_by([&](PhantomSite& site) { stamps.write(site.file()); });
}

bool stamps(const std::string& input) {
  const auto read =
      unless_refused(Failure::kDamaged, [&] { return Stamps::read(PhantomSite(input).file()); });
  if (!read) return false;
  require(Stamps::read(PhantomSite(bytes_of(*read)).file()) == *read,
          "stamps are read as they were written");
  return !read->source.empty();
}

std::string bytes_of(const WorkOrder& order) {
  return written_by([&](PhantomSite& site) { order.write(site.folder(), 0); });
}

bool work_order(const std::string& input) {
  const auto order = unless_refused(
      Failure::kDamaged, [&] { return WorkOrder::read(PhantomSite(input).folder(), 0); });
  if (!order) return false;
  for (const WorkOrder::File& file : order->files) {
    require(stays_inside(file.entry.path), "a task writes inside its draft");
    require(file.pieces.size() == piece_count(file.entry.size()), "each piece is wanted or not");
  }
  const std::string rewritten = bytes_of(*order);
  require(bytes_of(WorkOrder::read(PhantomSite(rewritten).folder(), 0)) == rewritten,
          "an order is read as it was written");
  return true;
}

bool node_outcome(const std::string& input) {
  const auto read = unless_refused(Failure::kDamaged, [&] { return NodeOutcome::decode(input); });
  if (!read) return false;
  const NodeOutcome again = NodeOutcome::decode("a prolog" + read->encode() + "an epilog");
  require(again.outcome.path == read->outcome.path && again.id == read->id,
          "a node's answer arrives as it was sent");
  return true;
}

bool remote_command(const std::string& input) {
  const auto read = unless_refused(Failure::kDamaged, [&] { return RemoteCommand::decode(input); });
  if (!read) return false;
  const std::string line = read->encode();
  const RemoteCommand again = RemoteCommand::decode(line);
  require(line.find('\n') == std::string::npos, "an errand is one line");
  require(again.words == read->words && again.variables == read->variables &&
              again.working_folder == read->working_folder,
          "an errand arrives as it was sent");
  return true;
}

// Each gives the time in the record, if the record is of its kind and sound.
using ReadRecord = std::optional<Time> (*)(PhantomSite& site);

const auto kRecordReaders = std::to_array<ReadRecord>({
    [](PhantomSite& site) -> std::optional<Time> {
      const std::optional<ItemRecord> item = Records(site.context, "/work").item_at("/work/a");
      if (!item || item->id == kUnhashed) return std::nullopt;
      require(item->path == "/work/a", "a record is of the path that it is filed under");
      return item->time;
    },
    [](PhantomSite& site) -> std::optional<Time> {
      const std::optional<HoldRecord> hold =
          holds_of_tier(site.context, "/work").find("record.json");
      if (!hold) return std::nullopt;
      check_in_work(hold->path);
      return Time(hold->term.value_or(years(0)));
    },
    [](PhantomSite& site) -> std::optional<Time> {
      const auto all = read_tracked(site.context, [](const Error& error) { throw Error(error); });
      require(stays_inside(all.at(0).path.substr(1)), "a tracked path is resolved");
      return all.front().since;
    },
    [](PhantomSite& site) -> std::optional<Time> {
      const RunRecord record = read_run_record(site.context, "/run");
      write_run_record(site.context, record);
      require(read_run_record(site.context, "/run") == record,
              "a record is read as it was written");
      return record.newest_far_move.value_or(RemoteMove{}).saved;
    },
    [](PhantomSite& site) -> std::optional<Time> {
      const Anchor anchor = RecordStore<Anchor>(site.context, "anchors").find("a.json").value();
      require(stays_inside(anchor.path.substr(1)), "an anchor's path is resolved");
      return anchor.lost_since.value_or(Time());
    },
    [](PhantomSite& site) -> std::optional<Time> {
      const RenameLog log = RecordStore<RenameLog>(site.context, "renames").find("a.json").value();
      require(stays_inside(log.present_path("/run/a", Time::min()).substr(1)) ||
                  std::ranges::any_of(log.entries,
                                      [](const auto& one) { return one.rename.to == "/"; }),
              "a renamed path is resolved");
      return log.entries.empty() ? Time() : log.entries.back().noticed;
    },
    [](PhantomSite& site) -> std::optional<Time> {
      return read_last_sweep(site.context).value_or(LastSweep{}).time;
    },
    [](PhantomSite& site) -> std::optional<Time> {
      return read_schedule(site.context).value_or(Schedule{}).since;
    },
    [](PhantomSite& site) -> std::optional<Time> {
      return read_sweep_outcome(site.context).value_or(SweepOutcome{}).start;
    },
});

bool record(const std::string& input) {
  PhantomSite site(input);
  return std::ranges::any_of(kRecordReaders, [&](ReadRecord read) {
    const auto time =
        unless_refused(Failure::kDamaged, [&] { return read(site); }).value_or(std::nullopt);
    if (time) check_time(*time);
    return time.has_value();
  });
}

std::vector<std::string> records() {
  const Tracked tracked{.path = "/scratch/runs",
                        .rules = {.last = 3},
                        .best = {"loss", MetricMode::kMin},
                        .shell_settings = {.settings = {{{"tiers.work.path", "/work"}}}},
                        .packing = Packing::kZstd};
  const RunRecord run{.run = {"/run", 3, {{"/old", 0}}},
                      .seen = {.folder = {5, 7},
                               .saves = {{.name = "a", .key = {1, 2}, .sample = 9}},
                               .training_log = LogEnds{{1, 8}, {2, 9}}},
                      .order = Order::kTime,
                      .copy_folders = {"/work/a"},
                      .newest_far_move = RemoteMove{"a", "mover:/a"}};
  return {
      written_by([](PhantomSite& site) {
        Records(site.context, "/work").reserve({.path = "/work/a", .id = hash("a")});
      }),
      R"({"format":"stage-hold","version":1,"path":"a","owner":1000,"term_seconds":60,"job":"pbs:1"})",
      R"({"format":"stage-hold","version":1,"path":"a","owner":1000,"inode":5,"mtime_ns":7})",
      written_by([&](PhantomSite& site) { write_tracked(site.context, tracked); }),
      written_by([&](PhantomSite& site) { write_run_record(site.context, run); }),
      R"({"format":"stage-anchor","version":1,"path":"/run","inode":5,"birth_ns":7,"lost_ns":9})",
      R"({"format":"stage-renames","version":1,"renames":[{"from":"/run","to":"/old","time_ns":9}]})",
      written_by([](PhantomSite& site) { record_sweep(site.context, "no room"); }),
      written_by([](PhantomSite& site) { write_schedule(site.context, {.way = "cron"}); }),
      written_by([](PhantomSite& site) { write_sweep_outcome(site.context, {.rounds = 1}); })};
}

std::string bytes_of(const KnownRoots& known) {
  return written_by([&](PhantomSite& site) {
    RecordStore<KnownRoots>(site.context, "/clusters").put("record.json", known);
  });
}

bool known_roots(const std::string& input) {
  const auto read = [](const std::string& bytes) {
    PhantomSite site(bytes);
    return RecordStore<KnownRoots>(site.context, "/clusters").find("record.json").value();
  };
  const auto known = unless_refused(Failure::kDamaged, [&] { return read(input); });
  if (!known) return false;
  for (const KnownRoot& root : known->roots)
    require(root.path.starts_with('/'), "a root's path is absolute");
  const std::string rewritten = bytes_of(*known);
  require(bytes_of(read(rewritten)) == rewritten, "roots are read as they were written");
  return true;
}

bool tag_record(const std::string& input) {
  PhantomSite site(input);
  site.engine.listed = short_hash("chat@prod") + "-0000000007.json";
  const std::vector<TagMove> moves = moves_of_tag(site.context, "");
  for (const TagMove& move : moves) {
    require(move.tag == "chat@prod" && move.number == 7, "a record is of the move that it names");
    check_time(move.time);
    require(move.from.empty() || (move.from.starts_with('/') && stays_inside(move.from.substr(1))),
            "the item that had a tag is resolved");
    require(move.item.empty() == (move.id == Digest()) &&
                move.from.empty() == (move.from_id == Digest()),
            "an item comes with its id");
  }
  const std::vector<TagMove> in_force = tags_in_tier(site.context, "/work", {});
  for (const TagMove& move : in_force) {
    check_in_work(move.item);
    require(move.item != "/work", "no tag holds a whole tier");
  }
  site.engine.are_files_a_teammates = true;
  for (const TagMove& move : moves_of_tag(site.context, ""))
    require(move.owner == site.context.caller.user.id + 1, "a move is that of its file's owner");
  return !moves.empty() || !in_force.empty();
}

std::vector<std::string> tag_records() {
  const auto with = [](const char* fields) {
    return fmt::format(
        R"({{"format":"stage-tag","version":1,"tag":"chat@prod",{},"owner":1000,"time_ns":9}})",
        fmt::format(fmt::runtime(fields), hash("a").hex()));
  };
  return {with(R"("path":"a/b%FF","id":"{0}")"),
          with(R"("path":"a","id":"{0}","from":"b","from_id":"{0}")"),
          with(R"("path":"a","id":"{0}","from_elsewhere":"/fast/b","from_id":"{0}")"),
          with(R"("from":"b","from_id":"{0}","left_tier":false)")};
}

// The same bytes are the user's own log, and one in each shared tier.
bool history_log(const std::string& input) {
  PhantomSite site(input);
  const std::vector<Event> own = read_history(site.context);
  for (const Event& event : own) check_time(event.time);
  const auto in_shared_tiers = std::ranges::count_if(own, [](const Event& event) {
    const std::string path = event.step.path + "/";
    return path.starts_with("/work/") || path.starts_with("/fast/");
  });
  site.engine.are_files_a_teammates = true;
  const std::vector<Event> all = read_history(site.context);
  require(std::ssize(all) <= std::ssize(own) + in_shared_tiers,
          "a teammate's log tells only of its tier");
  for (const Event& event : all)
    require(event.user == site.context.caller.user.id + 1, "an event is that of its file's owner");
  return all.size() > own.size();
}

std::string sample_history() {
  return written_by([](PhantomSite& site) {
    History history(site.context);
    history.record({.verb = "evict", .path = "/fast/a\n", .bytes = 9, .source = "/work/a"});
    history.record({.verb = "rescue", .path = "/scratch/a", .to = "work", .copy = "/work/b"},
                   "no room");
  });
}

bool job_note(const std::string& input) {
  PhantomSite site(input);
  site.engine.listed = short_hash("/run") + "-" + short_hash("pbs:1") + ".json";
  const std::optional<Lineage> noted = noted_lineage(site.context, "/run/a", "/run", Time());
  if (!noted) return false;
  const auto text_of = [](const Lineage& lineage) {
    nlohmann::ordered_json json;
    lineage.encode(json);
    return json.dump();
  };
  const std::string text = text_of(*noted);
  require(text_of(Lineage::decode(StoredJson(text, "")).value()) == text,
          "what was noted can be put into a manifest");
  return true;
}

std::vector<std::string> job_notes() {
  const std::string note =
      R"({"format":"stage-job-note","version":1,"job":"pbs:1","time_ns":7,"until_ns":9,)";
  return {note + R"("commit":"12ab","commit_folder":"/home/%FF"})",
          note + R"("commit":"","commit_folder":"",)" +
              R"("input":{"path":"/fast/a","source":"/work/a","name":"a@prod","id":")" +
              hash("a").hex() + R"("}})"};
}

// The records that are all in a file's name.
bool record_name(const std::string& input) {
  if (!stays_inside(input) || input.find('/') != std::string::npos) return false;
  PhantomSite site;
  site.engine.listed = input;
  const std::vector<LedgerEntry> ledger = UsageTable(site.context, "/work").entries();
  for (const LedgerEntry& entry : ledger) check_time(entry.time);
  const std::optional<Trashed> trashed = read_trashed(site.folder(), input, "/work");
  if (trashed && !trashed->origin.empty()) check_in_work(trashed->origin);
  require(!trashed || trashed->time + years(10) > trashed->time, "the trash's term can be added");
  return trashed || !ledger.empty();
}

}  // namespace

std::vector<Target> stored_targets() {
  const WorkOrder order{"/scratch/a",
                        {{.entry = {.path = "a/b", .stamp = {.size = kPieceBytes + 1}},
                          .sum = "ab",
                          .pieces = {true, false}}}};
  return {
      {"manifest",
       manifest,
       {sample_manifest(Packing::kPlain), sample_manifest(Packing::kTensor),
        sample_bundled_manifest()}},
      {"journal", journal, {journal_of({{0, hash("a")}, {7, hash("b"), {100, hash("c")}}})}},
      {"stamps", stamps, {bytes_of(Stamps{{1, 2}, {3}})}},
      {"work_order", work_order, {bytes_of(order)}},
      {"errand",
       remote_command,
       {RemoteCommand{{"pull", "a\n%"}, "/home", 022, {{"WORK", "/work"}}, 80}.encode()}},
      {"node_outcome",
       node_outcome,
       {NodeOutcome{{.path = "/tmp/<stage-answer>\n\xff"}, "node1", "12ab"}.encode()}},
      {"known_roots",
       known_roots,
       {bytes_of(KnownRoots{{{.cluster = 1, .tier = "work", .path = "/work\n", .id = {5, 7}}}})}},
      {"record", record, records()},
      {"tag_record", tag_record, tag_records()},
      {"history_log", history_log, {sample_history()}},
      {"job_note", job_note, job_notes()},
      {"record_name",
       record_name,
       {"1.removed.1700000000.idle.models%2Fa", "1.1000.none.none.4096.2.0.1700000000.idle"}}};
}

}  // namespace stage::fuzz
