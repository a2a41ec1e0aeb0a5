#include "core/runs/examine.h"

#include <algorithm>
#include <set>
#include <vector>

#include <map>
#include "core/base/escape.h"
#include "core/base/text.h"
#include "core/formats/container.h"
#include "core/items/storage_view.h"
#include "core/layouts/layout.h"
#include "core/runs/download.h"
#include "core/runs/unpacked_view.h"
#include "core/tiers/trust.h"
#include "core/transfer/source_walk.h"
#include "io/base/path.h"
#include "io/fs/links.h"
#include "policies/installed_files.h"
#include "policies/name_numbers.h"

namespace stage {
namespace {

// A larger file is taken for weights. The largest other files of a model are tokenizers.
constexpr std::uint64_t kLargestSettingsBytes = std::uint64_t{64} << 20;

constexpr std::uint64_t kMaxHeldSideBytes = 1 << 20;

constexpr std::string_view kOnnxSuffix = ".onnx";

// A warning names a fetched source by its location, and not by the folder that it waits in.
void warn_about(Context& context, const SourceSpec& spec, const std::string& text) {
  context.reporter.warn(replace_all(text, spec.path, spec.location()));
}

// Packages ship broken files for their own tests, and Python's .pth files are not PyTorch's. So
// nothing that is installed in an environment is checked.
InstalledFiles installed_in(const Source& source) {
  InstalledFiles installed;
  for (const Entry& entry : source.contents().entries()) installed.note(entry.path);
  return installed;
}

// Whether the copy has Megatron's tokens at `path` in parts or compressed, as they are published.
bool has_tokens_in_other_form(const Contents& contents, const std::string& path) {
  const auto has_prefix = [&](const std::string& prefix) {
    const auto next = std::ranges::lower_bound(contents.entries(), prefix, {}, &Entry::path);
    return next != contents.entries().end() && next->path.starts_with(prefix);
  };
  return has_prefix(path + ".") || has_prefix(path.substr(0, path.rfind('.')) + "-00000-of-");
}

// Says what is wrong with the file `path`, of which the file `index` needs `length` bytes. Nothing
// is wrong with a file that the user has left out.
std::string fault_of_needed_file(const View& view, const Source& source, const std::string& index,
                                 const std::string& path, std::uint64_t length) {
  const SourceSpec& spec = source.spec();
  const auto holds_it = [&](const std::string& name) { return is_within(path, name); };
  const bool is_chosen = spec.names.empty() || std::ranges::any_of(spec.names, holds_it) ||
                         (index == spec.load_path && index.ends_with(kOnnxSuffix));
  if (!is_chosen || !spec.filter.takes(path)) return {};
  const Entry* listed = source.contents().find(path);
  const std::optional<FileFacts> facts = listed != nullptr && listed->is_file()
                                             ? FileFacts{.size = listed->size()}
                                             : view.facts(join(spec.root, path));
  if (!facts && index.ends_with(".idx") && has_tokens_in_other_form(source.contents(), path))
    return {};
  if (!facts || facts->is_folder) return "is missing, and " + index + " needs it";
  if (facts->size >= length) return {};
  if (facts->size == 0) return "is empty, and " + index + " needs it";
  return "is " + count_of(length - facts->size, "byte") + " shorter than " + index + " says";
}

// Returns the fault of the first file by path that is a damaged container, or is not as a container
// needs it.
Damage check_containers(Context& context, const View& view, Source& source) {
  const SourceSpec& spec = source.spec();
  const InstalledFiles installed = installed_in(source);
  std::vector<const Entry*> files;
  for (const Entry& entry : source.contents().entries()) {
    if (entry.is_file() && !installed.contains(entry.path) &&
        (may_be_container(name_of(entry.path)) || may_be_data_file(entry.path)))
      files.push_back(&entry);
  }
  std::map<std::string, std::string> faults;
  std::map<std::string, std::string> faults_of_needed;
  std::vector<std::string> raw;  // Raw numbers may begin like a container by chance.
  std::set<std::string> unclosed;
  view.for_each(files.size(), [&](std::size_t i) {
    const std::string& own = files[i]->path;
    const std::string path = join(spec.root, own);
    const std::unique_ptr<Bytes> bytes = view.open(path);
    if (!bytes || bytes->size() != files[i]->size()) throw ChangedError(path);
    const ContainerCheck check = check_container(name_of(path), *bytes);
    if (check.soundness == Soundness::kDamaged) faults[own] = check.why;
    if (check.soundness == Soundness::kUnknown) context.reporter.detail(path + " " + check.why);
    if (check.why == kNoEndMark) unclosed.insert(path);
    if (bytes->size() == 0 && own.ends_with(".idx")) {
      const Entry* tokens = source.contents().find(own.substr(0, own.rfind('.')) + ".bin");
      if (tokens != nullptr && tokens->size() > 0) {
        faults[own] = "is empty";
        raw.push_back(tokens->path);
      }
    }
    for (const auto& [name, length] : check.needed_files) {
      const std::string needed = join(parent_of(own), name);
      if (needed.ends_with(".bin")) raw.push_back(needed);
      const std::string why = fault_of_needed_file(view, source, own, needed, length);
      if (why.empty()) continue;
      faults_of_needed[needed] = why;
      break;
    }
  });
  for (const std::string& path : raw) faults.erase(path);
  faults.merge(faults_of_needed);
  if (!unclosed.empty()) warn_about(context, spec, *unclosed.begin() + " " + kNoEndMark);
  if (faults.empty()) return {};
  const auto& [path, why] = *faults.begin();
  return {path + " " + why, join(spec.root, path)};
}

// Returns what is wrong with those files of an inspected save that `spec` takes from `root`, and
// warns of mere doubts. Faults in other files do not count: a filter may be there to leave them
// out.
Damage damage_in_copy(Context& context, const SourceSpec& spec, const std::string& root,
                      Inspection inspection) {
  for (const std::string& warning : inspection.warnings) warn_about(context, spec, warning);
  const bool takes_weights_alone = inspection.is_weights_alone();
  const bool drops_state = !spec.filter.beyond_weights.empty() && inspection.loadable;
  std::erase_if(inspection.faults, [&](const Fault& fault) {
    if (fault.kind == FaultKind::kUnfinished) return false;
    if (!is_within(fault.path, root)) return fault.shows_breakage();
    return !spec.filter.takes(relative_to(fault.path, root)) ||
           (drops_state && fault.role != FileRole::kWeights);
  });
  if (inspection.faults.empty()) return {};
  if (takes_weights_alone) {
    warn_about(context, spec,
               spec.path + " has whole weights, but cannot be resumed: " + inspection.why());
  } else if (std::ranges::none_of(inspection.faults, &Fault::shows_breakage)) {
    warn_about(context, spec,
               "cannot tell whether " + spec.path + " is whole: " + inspection.why());
  } else {
    return {inspection.why(),
            std::ranges::find_if(inspection.faults, &Fault::shows_breakage)->path};
  }
  return {};
}

// Checks the models, pipelines and numbered parts at any depth of a folder that is taken whole.
Damage check_tree(Context& context, const View& view, Source& source) {
  const SourceSpec& spec = source.spec();
  if (!spec.names.empty()) return {};
  const InstalledFiles installed = installed_in(source);
  std::vector<std::string> paths;
  for (const Entry& entry : source.contents().entries()) {
    if (counts_in_a_tree(entry.path) && !installed.contains(entry.path))
      paths.push_back(entry.path);
  }
  return damage_in_copy(context, spec, spec.root, inspect_tree(view, spec.root, paths));
}

// Checks the source by its layout, if it is a save. Other members of the save may lie beside the
// source, and are not part of the copy.
Damage check_as_save(Context& context, const View& view, Source& source) {
  const SourceSpec& spec = source.spec();
  const Layouts layouts(view, context.settings);
  const std::optional<FoundCheckpoint> save = layouts.find_save(spec.path);
  if (!save || save->path() != spec.path || (save->members.size() > 1 && !spec.names.empty()))
    return {};
  return damage_in_copy(context, spec, spec.root, layouts.inspect(*save));
}

// Warns of unfinished saves and missing weights. They are no errors, since people copy a run as it
// is, and a tokenizer comes with a config.json.
void warn_of_gaps(Context& context, const View& view, Source& source) {
  const std::string& root = source.spec().root;
  const auto is_weights = [](const Entry& entry) {
    return looks_like_weights(entry.path) || entry.size() > kLargestSettingsBytes;
  };
  if (source.contents().find("config.json") != nullptr &&
      std::ranges::none_of(source.contents().entries(), is_weights)) {
    warn_about(context, source.spec(), root + " has a config.json, but no weights");
  }
  const Layouts layouts(view, context.settings);
  const std::vector<FoundCheckpoint> saves = layouts.find_run_alone(root).saves;
  view.for_each(saves.size(), [&](std::size_t i) {
    if (!is_within(saves[i].folder, root)) return;
    const Inspection inspection = layouts.inspect(saves[i]);
    if (!inspection.is_complete())
      warn_about(context, source.spec(), saves[i].path() + " is not whole: " + inspection.why());
  });
}

bool is_bare_folder(const View& view, const FoundCheckpoint& save, const Inspection& inspection) {
  if (save.members != std::vector{save.entry} || !inspection.side_members.empty() ||
      !inspection.side_files.empty() || inspection.loads_from_folder) {
    return false;
  }
  const std::optional<FileFacts> facts = view.facts(save.path());
  return facts && facts->is_folder;
}

// Returns the content of a small plain file, or nothing if it is anything else or is being written.
std::optional<std::string> read_at_rest(const Folder& folder, const std::string& name) {
  const std::optional<FileStatus> seen = folder.status_of(name);
  const bool is_small = seen && seen->stamp.size > 0 && seen->stamp.size <= kMaxHeldSideBytes;
  const std::optional<File> file =
      is_small && seen->type == FileType::kFile ? folder.find_file(name) : std::nullopt;
  if (!file || file->status().stamp != seen->stamp) return std::nullopt;
  std::string text(seen->stamp.size, '\0');
  const bool is_whole = file->read(0, std::as_writable_bytes(std::span(text))) == text.size();
  return is_whole && file->status().stamp.size == text.size() ? std::optional(text) : std::nullopt;
}

// Adds the files that all saves of the run share. The trainer rewrites them at every save, which
// must not make the copy of an earlier save start over. So a small one is read into memory now.
void add_side_members(const Context& context, const Inspection& inspection, bool weights_only,
                      SourceSpec& spec) {
  for (const std::string& name : inspection.side_members) {
    if (weights_only && std::ranges::count(inspection.beyond_weights, name) > 0) continue;
    if (std::optional<std::string> text =
            read_at_rest(enter_resolved(context.disk, spec.root), name)) {
      spec.added_files[name] = std::move(*text);
    } else {
      spec.names.push_back(name);
    }
  }
}

// The facts of a filtered copy. It cannot be resumed, and after --include or --exclude nobody can
// say whether it loads.
CheckpointFacts filtered(CheckpointFacts facts, const Filter& filter) {
  const bool is_chosen_by_user = !filter.include.empty() || !filter.exclude.empty();
  if (is_chosen_by_user || !filter.beyond_weights.empty()) facts.resumable = false;
  if (is_chosen_by_user) facts.loadable = false;
  if (!filter.beyond_weights.empty()) facts.lacks_state = false;
  if (!filter.beyond_weights.empty() && facts.loadable) facts.doubt.clear();
  return facts;
}

Examination examine_save(Context& context, Source& source, const FoundCheckpoint& seen,
                         LateWeights late, CheckpointFacts facts) {
  const StorageView view(context);
  const Layouts layouts(view, context.settings);
  const std::optional<FoundCheckpoint> save = layouts.find_again(seen);
  if (!save || save->members != seen.members) {
    throw Error(Failure::kDamaged, seen.path() + " is being written or removed",
                "wait until the trainer has finished with it, then run the command again");
  }
  const Inspection inspection = layouts.inspect(*save, late);
  facts.layout = inspection.layout;
  facts.position = inspection.position;
  facts.loadable = inspection.loadable;
  facts.resumable = inspection.resumable;
  facts.is_never_resumable = inspection.is_never_resumable;
  facts.lacks_state = inspection.was_finished && lacks_only_state(inspection.faults);
  facts.doubt = inspection.state == CheckpointState::kUnknown ? inspection.why() : "";
  facts.base_model = inspection.base_model.value_or("");
  facts.metrics = inspection.metrics;
  facts.nan_loss = inspection.nan_loss;
  facts.metric = inspection.metric;
  facts.mode = inspection.mode;
  facts.best = inspection.best.value_or("");
  const SourceSpec& spec = source.spec();
  const std::string root = spec.names.empty() ? save->path() : save->folder;
  Examination result{filtered(facts, spec.filter), damage_in_copy(context, spec, root, inspection)};
  if (std::string unfinished = check_download(context, view, source); !unfinished.empty())
    result.damage = {std::move(unfinished)};
  if (!result.damage) result.damage = check_containers(context, view, source);
  if (!result.damage) result.damage = check_tree(context, view, source);
  return result;
}

}  // namespace

Examination examine_tree(Context& context, Source& source) {
  const std::optional<Item>& item = source.item();
  const Filter& filter = source.spec().filter;
  // Its structure was checked when it was published, and its bytes are checked as they are read.
  if (item && item->is_immutable() && !source.spec().force) {
    const ManifestHeader& header = item->header();
    return {header.checkpoint ? std::optional(filtered(*header.checkpoint, filter)) : std::nullopt,
            Damage{header.damage}};
  }
  const UnpackedView view(context, source,
                          item ? std::optional(item->header().provenance.time) : std::nullopt);
  Damage damage{check_download(context, view, source)};
  if (!damage) damage = check_containers(context, view, source);
  if (!damage) damage = check_as_save(context, view, source);
  if (!damage) damage = check_tree(context, view, source);
  if (!damage && filter.describe().empty() && source.spec().names.empty())
    warn_of_gaps(context, view, source);
  return {.damage = damage};
}

SourceSpec with_external_data(Context& context, SourceSpec spec) {
  if (!spec.is_lone_file() || !spec.path.ends_with(kOnnxSuffix)) return spec;
  const StorageView view(context);
  const std::unique_ptr<Bytes> graph = view.open(spec.path);
  if (!graph) return spec;
  for (const auto& needed : check_container(spec.load_path, *graph).needed_files) {
    const std::optional<FileFacts> facts = view.facts(join(spec.root, needed.first));
    if (facts && !facts->is_folder && needed.first != spec.load_path)
      spec.names.push_back(needed.first);
  }
  return spec;
}

std::set<std::string> beyond_weights(const FoundCheckpoint& save, const Inspection& inspection,
                                     const std::string& root) {
  const std::string path = save.path();
  if (!inspection.is_complete() && !inspection.loadable) {
    throw Error(Failure::kDamaged,
                "cannot take only the weights of " + path + ": " + inspection.why(),
                "leave out --weights-only");
  }
  if (inspection.why_inseparable) {
    throw Error(Failure::kUsage,
                "cannot take only the weights of " + path + ": " + *inspection.why_inseparable,
                "use --safetensors in place of --weights-only, or promote the whole checkpoint");
  }
  std::set<std::string> paths;
  for (const std::string& dropped : inspection.beyond_weights)
    paths.insert(relative_to(join(save.folder, dropped), root));
  for (const Fault& fault : inspection.faults) {
    if (fault.role != FileRole::kWeights && fault.kind != FaultKind::kUnusual)
      paths.insert(relative_to(fault.path, root));
  }
  return paths;
}

SourceSpec source_for(Context& context, const FoundCheckpoint& save, const Inspection& inspection,
                      const RunId& run, bool weights_only) {
  const std::string path = save.path();
  SourceSpec spec{.path = path, .root = save.folder};
  CheckpointFacts facts{.run = run.path,
                        .run_generation = run.generation,
                        .name = save.name,
                        .is_numbered = save.is_numbered(),
                        .is_final = save.is_final};
  const std::optional<FileStatus> first =
      context.disk.status_of(join(save.folder, save.members.front()));
  facts.is_foreign = first && !context.is_mine(*first);
  if (is_bare_folder(StorageView(context), save, inspection)) {
    spec.root = resolve_trusted(context, path).path;
  } else {
    spec.root = resolve_trusted(context, save.folder).path;
    spec.names = save.members;
    spec.added_files = inspection.side_files;
    add_side_members(context, inspection, weights_only, spec);
    spec.load_path = inspection.loads_from_folder ? parent_of(save.entry) : save.entry;
    facts.path = save.entry;
    if (save.entry.empty()) spec.path = join(save.folder, save.members.front());
  }
  if (weights_only) {
    spec.filter.beyond_weights =
        beyond_weights(save, inspection, spec.names.empty() ? path : save.folder);
  }
  const LateWeights late = inspection.has_known_weights ? LateWeights::kTrust : LateWeights::kDoubt;
  spec.examine = [&context, save, late, facts, saved = inspection.first_saved](Source& source) {
    Examination found = examine_save(context, source, save, late, facts);
    if (saved) found.checkpoint->position.saved = *saved;
    return found;
  };
  return spec;
}

std::optional<SourceSpec> source_with_side_files(Context& context, const std::string& path) {
  const StorageView view(context);
  if (!path.starts_with('/')) return std::nullopt;
  const std::optional<FileFacts> facts = view.facts(path);
  if (facts ? !facts->is_folder || !parse_name(name_of(path)).may_have_key()
            : !view.facts(path + ".index"))
    return std::nullopt;
  const Layouts layouts(view, context.settings);
  const std::optional<FoundCheckpoint> save = layouts.find_save(path);
  const bool has_side_files =
      save && (!save->layout->pointer_text.empty() || save->layout->check == "tensorflow");
  if (!has_side_files || save->path() != path || (facts && Item::find_usable(context, path)))
    return std::nullopt;
  return source_for(context, *save, layouts.inspect(*save), run_id_holding(context, save->folder),
                    false);
}

}  // namespace stage
