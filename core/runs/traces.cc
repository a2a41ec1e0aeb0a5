#include "core/runs/traces.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/layouts/contents.h"
#include "core/layouts/names.h"
#include "io/base/path.h"
#include "io/fs/tree.h"
#include "policies/name_numbers.h"
#include "policies/name_words.h"

namespace stage {
namespace {

constexpr std::size_t kMaxEntries = 10'000;
constexpr std::ptrdiff_t kMaxDepth = 8;
constexpr std::size_t kMaxFilesRead = 16;
constexpr std::size_t kSniffedBytes = 4096;

bool is_named_like_a_save(const std::string& path) {
  return has_word(
      path, {"checkpoint", "checkpoints", "ckpt", "ckpts", "chkpt", "step", "steps", "epoch", "ep",
             "iter", "snap", "snapshot", "last", "latest", "resume", "save"});
}

bool is_temporary(const std::string& name) {
  return name.starts_with('.') ||
         has_word(name, {"tmp", "temp", "partial", "incomplete", "unfinished"});
}

// Whether the name of the file or its folder has a number that may count saves. `shapes` collects
// the name patterns seen so far: a number is more telling once a second file differs only in it.
bool is_numbered_like_a_save(const std::string& path, std::set<std::string>& shapes) {
  const std::string file = name_of(path);
  const ParsedName name =
      parse_name(may_hold_tensors(file) ? file : file.substr(0, file.find('.')));
  const auto is_padded = [&](const NameNumber& number) {
    return number.may_be_key() && number.size > 2 && name.text_of(number).starts_with('0');
  };
  if (names_data(path) || has_word(file, {"train", "val", "test", "core"})) return false;
  if (whole_number(name_of(parent_of(path)))) return true;
  return name.may_have_key() &&
         (names_model(file) || std::ranges::any_of(name.numbers, is_padded) ||
          !shapes.insert(join(parent_of(path), name.shape)).second);
}

// A trainer may save in a format of its own, under any ending but those of text, pictures and data.
bool may_be_own_format(const std::string& name) {
  return !names_results(name) && format_of(name) != FileFormat::kSide &&
         !is_one_of(extension_of(name),
                    {".txt", ".md",   ".out", ".err",  ".csv",     ".jsonl", ".png",
                     ".jpg", ".jpeg", ".gif", ".wav",  ".mp4",     ".pdf",   ".html",
                     ".py",  ".pyc",  ".sh",  ".lock", ".parquet", ".arrow", ".idx"});
}

bool is_text(Context& context, const std::string& path) {
  const std::unique_ptr<Bytes> bytes = StorageView(context).open(path);
  return !bytes || std::ranges::none_of(bytes->read(0, kSniffedBytes), [](char c) {
    return static_cast<unsigned char>(c) < '\t';
  });
}

bool holds_training_state(Context& context, const std::string& path) {
  const std::unique_ptr<Bytes> bytes = StorageView(context).open(path);
  const PickleValue state = bytes ? read_torch_pickle(*bytes).root : PickleValue();
  return has_optimizer_state(state) || state["epoch"].exists() || state["step"].exists() ||
         state["global_step"].exists();
}

// Searches the run's folder for files that no layout claims, but that look like a save.
std::optional<std::string> stray_save(Context& context, const LocatedRun& index,
                                      bool takes_weights) {
  const std::optional<Folder> run = context.disk.find_folder(index.path());
  const auto is_model = [](const FoundCheckpoint& save) { return save.layout->code.is_model; };
  if (!run || (index.is_one_save() && std::ranges::none_of(index.found().saves, is_model)))
    return std::nullopt;
  std::set<std::string> known;
  for (const FoundCheckpoint& save : index.found().saves) {
    for (const std::string& member : save.members) known.insert(join(save.folder, member));
  }
  std::set<std::string> traces;
  std::set<std::string> saves;
  std::set<std::string> weights;
  std::set<std::string> of_own_format;
  std::set<std::string> shapes;
  std::size_t entries = 0;
  const auto visit = [&](const WalkEntry& found) {
    const std::string path = run->path_of(found.path);
    if (++entries > kMaxEntries || known.contains(path) || is_temporary(found.name)) return false;
    if (found.status.type == FileType::kFolder)
      return std::ranges::count(found.path, '/') < kMaxDepth;
    if (found.status.type == FileType::kLink && is_named_like_a_save(found.name) &&
        !has_word(found.name, {"run"}) && !found.parent.status_of(found.name, Links::kFollow)) {
      traces.insert(path + " is a broken link");
    } else if (found.status.stamp.size == 0 || found.name == "training_args.bin") {
      return false;
    } else if (may_hold_tensors(found.name) && role_of(found.path) != FileRole::kWeights) {
      saves.insert(path);
    } else if (may_hold_tensors(found.name) || may_be_own_format(found.name)) {
      const bool is_named_so = takes_weights && (is_named_like_a_save(found.path) ||
                                                 is_numbered_like_a_save(found.path, shapes));
      if (may_hold_tensors(found.name)) (is_named_so ? saves : weights).insert(path);
      if (!may_hold_tensors(found.name) && is_named_so) of_own_format.insert(path);
    }
    return false;
  };
  walk(*run, context.depth(), visit,
       [&](const std::string&, const Error& error) { context.reporter.warn(error.what()); });
  for (const std::string& path : weights | std::views::take(kMaxFilesRead)) {
    if (holds_training_state(context, path)) saves.insert(path);
  }
  for (const std::string& path : of_own_format | std::views::take(kMaxFilesRead)) {
    if (!is_text(context, path)) saves.insert(path);
  }
  if (!saves.empty()) {
    return *saves.begin() +
           " looks like a checkpoint (give its folder, or use the setting 'layouts')";
  }
  if (!traces.empty()) return *traces.begin();
  if (!weights.empty() && !index.is_one_save())
    context.reporter.warn(*weights.begin() +
                          " may hold weights, but stage does not recognize it as a checkpoint; if "
                          "it is one, describe it in the setting 'layouts'");
  return std::nullopt;
}

// Says where `--move` has taken the run, or a folder above it. A run that has been given a new
// generation, as by `stage forget`, has nothing to do with earlier moves.
std::optional<std::string> move_from_above(Context& context, const RunId& run) {
  if (run.generation != 0) return std::nullopt;
  for (const std::string& path : read_run_record(context, run.path).moved_to) {
    if (!path.starts_with('/')) return "it was moved to " + path;
  }
  for (std::string above = run.path; above != "/";) {
    above = parent_of(above);
    for (const std::string& path : read_run_record(context, above).moved_to) {
      // What a remote copy holds is not known here, so this run may have been part of it.
      if (!path.starts_with('/')) return above + " was moved to " + path;
      const std::optional<Item> item = Item::find_usable(context, path);
      const std::string source = item ? item->header().provenance.source : "";
      if (!source.starts_with('/') || !is_within(run.path, source)) continue;
      const std::string copy = join(path, relative_to(run.path, source));
      if (context.disk.status_of(copy)) return "it was moved to " + copy;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> trace_of_a_save(Context& context, const LocatedRun& index,
                                           bool takes_weights) {
  const std::optional<std::string> stray = stray_save(context, index, takes_weights);
  return stray ? stray : move_from_above(context, index.run());
}

}  // namespace stage
