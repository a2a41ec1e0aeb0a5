#include "core/runs/traces.h"

#include <algorithm>
#include <set>

#include "core/layouts/names.h"
#include "core/transfer/source_walk.h"
#include "io/path.h"
#include "io/tree.h"

namespace stage {
namespace {

constexpr std::size_t kMaxEntries = 10'000;
constexpr std::ptrdiff_t kMaxDepth = 5;

bool is_named_like_a_save(const std::string& path) {
  return has_word(path, {"checkpoint", "checkpoints", "ckpt", "chkpt", "step", "steps", "epoch",
                         "iter", "snapshot"});
}

bool is_temporary(const std::string& name) {
  return name.starts_with('.') ||
         has_word(name, {"tmp", "temp", "partial", "incomplete", "unfinished"});
}

std::optional<std::string> stray_save(Context& context, const Catalog& catalog) {
  const std::optional<Folder> run =
      catalog.is_one_save() ? std::nullopt : context.disk.find_folder(catalog.path());
  if (!run) return std::nullopt;
  std::set<std::string> known;
  for (const Save& save : catalog.found().saves) {
    for (const std::string& member : save.members) known.insert(join(save.folder, member));
  }
  std::set<std::string> saves;
  std::set<std::string> weights;
  std::size_t entries = 0;
  const auto visit = [&](const WalkEntry& found) {
    const std::string path = run->path_of(found.path);
    if (++entries > kMaxEntries || known.contains(path) || is_temporary(found.name)) return false;
    if (found.status.type == FileType::kFolder)
      return std::ranges::count(found.path, '/') < kMaxDepth;
    if (found.status.type == FileType::kLink && is_named_like_a_save(found.name) &&
        !found.parent.status_of(found.name, Links::kFollow)) {
      saves.insert(path + " is a link to what is not there");
    } else if (looks_like_weights(found.name) && found.name != "training_args.bin" &&
               found.status.stamp.size > 0) {
      if (is_named_like_a_save(found.path))
        saves.insert(path +
                     " looks like a save (give the folder that the trainer saves into, or describe "
                     "its layout in the settings)");
      weights.insert(path);
    }
    return false;
  };
  walk(*run, context.depth(), visit,
       [&](const std::string&, const Error& error) { context.reporter.warn(error.what()); });
  if (!saves.empty()) return *saves.begin();
  if (!weights.empty())
    context.reporter.warn(*weights.begin() +
                          " may hold weights, but is no checkpoint of a known layout");
  return std::nullopt;
}

// `forget` gives a run a generation, and so cuts it loose from this too.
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

std::optional<std::string> trace_of_a_save(Context& context, const Catalog& catalog) {
  const std::optional<std::string> stray = stray_save(context, catalog);
  return stray ? stray : move_from_above(context, catalog.run());
}

}  // namespace stage
