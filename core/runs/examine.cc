#include "core/runs/examine.h"

#include <algorithm>
#include <set>
#include <vector>

#include "core/formats/container.h"
#include "core/layouts/layout.h"
#include "core/layouts/names.h"
#include "core/places/trust.h"
#include "core/runs/download.h"
#include "core/runs/storage_view.h"
#include "core/runs/unpacked_view.h"
#include "core/transfer/source_walk.h"
#include "io/links.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr std::uint64_t kLargestSettingsBytes = std::uint64_t{64} << 20;  // A tokenizer's.

constexpr std::uint64_t kMaxHeldSideBytes = 1 << 20;

// Returns what is wrong with the first damaged container, by path.
std::string check_containers(Context& context, const View& view, Source& source) {
  std::vector<const Entry*> files;
  for (const Entry& entry : source.contents().entries()) {
    if (entry.is_file() && may_be_container(name_of(entry.path))) files.push_back(&entry);
  }
  std::set<std::string> faults;
  view.for_each(files.size(), [&](std::size_t i) {
    const std::string path = join(source.spec().root, files[i]->path);
    const std::unique_ptr<Bytes> bytes = view.open(path);
    if (!bytes || bytes->size() != files[i]->size()) throw ChangedError(path);
    const ContainerCheck check = check_container(name_of(path), *bytes);
    if (check.soundness == Soundness::kDamaged) faults.insert(files[i]->path + " " + check.why);
    if (check.soundness == Soundness::kUnknown) context.reporter.detail(path + " " + check.why);
  });
  return faults.empty() ? "" : *faults.begin();
}

// Returns what is wrong with it, and warns of what is in doubt.
std::string judge(Context& context, const Save& save, const Inspection& inspection) {
  for (const std::string& warning : inspection.warnings) context.reporter.warn(warning);
  if (inspection.state == CheckpointState::kUnknown) {
    context.reporter.warn("cannot tell whether " + join(save.folder, save.name) +
                          " is whole: " + inspection.why);
  }
  const bool is_broken = inspection.state == CheckpointState::kWriting ||
                         inspection.state == CheckpointState::kDamaged;
  return is_broken ? inspection.why : "";
}

// The source itself, and the folders in it that hold a sharded model, as in a diffusion pipeline.
std::string check_layouts(Context& context, const View& view, Source& source) {
  std::set<std::string> paths{source.spec().path};
  for (const Entry& entry : source.contents().entries()) {
    if (entry.path.ends_with(".index.json"))
      paths.insert(join(source.spec().root, parent_of(entry.path)));
  }
  const Layouts layouts(view, context.settings);
  for (const std::string& path : paths) {
    if (!is_within(path, source.spec().path)) continue;
    const std::optional<Save> save = layouts.find_save(path);
    if (!save || save->members.size() != 1 || join(save->folder, save->members.front()) != path)
      continue;
    const std::string fault = judge(context, *save, layouts.inspect(*save));
    // A filter may be there to leave out the very file that the fault begins with.
    const std::string file =
        join(relative_to(path, source.spec().root), fault.substr(0, fault.find(' ')));
    if (!source.spec().filter.takes(file)) continue;
    if (!fault.empty()) return path == source.spec().path ? fault : "in " + path + ", " + fault;
  }
  return {};
}

// These can be meant: a run is copied as it is, and a tokenizer comes with a config.json.
void warn_of_gaps(Context& context, const View& view, Source& source) {
  const std::string& root = source.spec().root;
  const auto is_weights = [](const Entry& entry) {
    return looks_like_weights(entry.path) || entry.size() > kLargestSettingsBytes;
  };
  if (source.contents().find("config.json") != nullptr &&
      std::ranges::none_of(source.contents().entries(), is_weights)) {
    context.reporter.warn(root + " has a config.json, but no weights");
  }
  const Layouts layouts(view, context.settings);
  const std::vector<Save> saves = layouts.find_run_alone(root).saves;
  view.for_each(saves.size(), [&](std::size_t i) {
    if (!is_within(saves[i].folder, root)) return;
    const Inspection inspection = layouts.inspect(saves[i]);
    if (inspection.state != CheckpointState::kComplete)
      context.reporter.warn(join(saves[i].folder, saves[i].name) +
                            " is not whole: " + inspection.why);
  });
}

bool is_bare_folder(const View& view, const Save& save, const Inspection& inspection) {
  if (save.members != std::vector{save.name} || !inspection.side_members.empty() ||
      !inspection.side_files.empty() || inspection.loads_from_folder) {
    return false;
  }
  const std::optional<FileFacts> facts = view.facts(join(save.folder, save.name));
  return facts && facts->is_folder;
}

// Nothing unless it is a small plain file that is not being written.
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

// The trainer rewrites these at every save, which must not make the copy of an earlier one start
// over. So one that is small and at rest is taken as it is now.
void add_side_members(const Context& context, const Inspection& inspection, SourceSpec& spec) {
  for (const std::string& name : inspection.side_members) {
    if (std::optional<std::string> text =
            read_at_rest(enter_resolved(context.disk, spec.root), name)) {
      spec.added_files[name] = std::move(*text);
    } else {
      spec.names.push_back(name);
    }
  }
}

// Unless only --weights-only filters it, nobody can say what a copy is good for.
CheckpointFacts filtered(CheckpointFacts facts, const Filter& filter) {
  const bool is_chosen_by_user = !filter.include.empty() || !filter.exclude.empty();
  if (is_chosen_by_user || !filter.beyond_weights.empty()) facts.resumable = false;
  if (is_chosen_by_user) facts.loadable = false;
  return facts;
}

Examination examine_save(Context& context, Source& source, const Save& seen,
                         CheckpointFacts facts) {
  const StorageView view(context);
  const Layouts layouts(view, context.settings);
  const std::optional<Save> save = layouts.find_save(join(seen.folder, seen.name));
  if (!save || save->members != seen.members) {
    throw Error(Failure::kDamaged, join(seen.folder, seen.name) + " is being written or removed",
                "wait until the trainer has finished with it, then run the command again");
  }
  const Inspection inspection = layouts.inspect(*save);
  facts.layout = inspection.layout;
  facts.position = {inspection.step, inspection.saved};
  facts.loadable = inspection.loadable;
  facts.resumable = inspection.resumable;
  facts.is_never_resumable = inspection.is_never_resumable;
  facts.base_model = inspection.base_model.value_or("");
  facts.metrics = inspection.metrics;
  facts.metric = inspection.metric;
  facts.mode = inspection.mode;
  facts.best = inspection.best.value_or("");
  Examination result{filtered(facts, source.spec().filter), judge(context, *save, inspection)};
  if (std::string unfinished = check_download(context, view, source); !unfinished.empty())
    result.damage = std::move(unfinished);
  if (result.damage.empty()) result.damage = check_containers(context, view, source);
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
            header.damage};
  }
  StorageView stored(context);
  if (item) stored.give_all_files_the_time(item->header().provenance.time);
  const UnpackedView view(context, stored, source);
  std::string damage = check_download(context, view, source);
  if (damage.empty()) damage = check_containers(context, view, source);
  if (damage.empty()) damage = check_layouts(context, view, source);
  if (damage.empty() && filter.describe().empty() && source.spec().names.empty())
    warn_of_gaps(context, view, source);
  return {.damage = damage};
}

std::set<std::string> beyond_weights(const Save& save, const Inspection& inspection,
                                     const std::string& root) {
  const std::string path = join(save.folder, save.name);
  if (inspection.state != CheckpointState::kComplete) {
    throw Error(Failure::kDamaged,
                "cannot tell the weights of " + path + " from the rest: " + inspection.why,
                "promote it whole");
  }
  if (inspection.why_inseparable) {
    throw Error(Failure::kUsage,
                "cannot take only the weights of " + path + ": " + *inspection.why_inseparable,
                "promote it whole, without --weights-only");
  }
  std::set<std::string> paths;
  for (const std::string& dropped : inspection.beyond_weights)
    paths.insert(relative_to(join(save.folder, dropped), root));
  return paths;
}

SourceSpec source_for(Context& context, const Save& save, const Inspection& inspection,
                      const RunId& run, bool weights_only) {
  const std::string path = join(save.folder, save.name);
  SourceSpec spec{.path = path, .root = save.folder};
  CheckpointFacts facts{.run = run.path,
                        .run_generation = run.generation,
                        .name = save.name,
                        .is_numbered = save.step.has_value()};
  if (is_bare_folder(StorageView(context), save, inspection)) {
    spec.root = resolve_trusted(context, path).path;
  } else {
    spec.root = resolve_trusted(context, save.folder).path;
    spec.names = save.members;
    spec.added_files = inspection.side_files;
    add_side_members(context, inspection, spec);
    spec.load_path = inspection.loads_from_folder ? "" : save.name;
    facts.path = save.name;
  }
  if (weights_only) {
    spec.filter.beyond_weights =
        beyond_weights(save, inspection, join(save.folder, spec.names.empty() ? save.name : ""));
  }
  spec.examine = [&context, save, facts](Source& source) {
    return examine_save(context, source, save, facts);
  };
  return spec;
}

std::optional<SourceSpec> source_with_side_files(Context& context, const std::string& path) {
  const StorageView view(context);
  if (!path.starts_with('/')) return std::nullopt;
  const std::optional<FileFacts> facts = view.facts(path);
  if (facts ? !facts->is_folder || !split_number(name_of(path)) : !view.facts(path + ".index"))
    return std::nullopt;
  const Layouts layouts(view, context.settings);
  const std::optional<Save> save = layouts.find_save(path);
  if (!save || !save->layout->has_side_files() || (facts && Item::find_usable(context, path)))
    return std::nullopt;
  return source_for(context, *save, layouts.inspect(*save), {run_holding(context, save->folder)},
                    false);
}

}  // namespace stage
