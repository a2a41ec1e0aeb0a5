// The part of Source that makes it stand for files which are computed from another source.

#include <algorithm>
#include <utility>

#include "core/transfer/source.h"
#include "core/transfer/source_walk.h"
#include "io/base/path.h"

namespace stage {
namespace {

// An entry that only those may read who can read all `inputs`, and that is as old as the oldest.
Entry entry_made_from(Context& context, Source& source, const std::set<const Entry*>& inputs) {
  const std::vector<const Entry*> files(inputs.begin(), inputs.end());
  std::vector<Permissions> granted(files.size());
  Tree folders(source.listing().root(), Links::kFollow);
  for_each_index(context.scheduler, files.size(), context.depth(), [&](std::size_t i) {
    granted[i] = exact_permissions(source, folders, *files[i]);
    for (std::string at = parent_of(files[i]->path); !at.empty(); at = parent_of(at))
      granted[i] = behind(source.contents().find(at)->permissions, granted[i]);
  });
  Entry entry{.owner = context.caller.user.id,
              .permissions = {0666, files.empty() ? 0 : granted.front().group},
              .purge_clock = context.caller.now()};
  for (std::size_t i = 0; i < files.size(); ++i) {
    const bool is_doubtful =
        entry.permissions.is_behind_foreign_link || files[i]->permissions.is_behind_foreign_link;
    entry.permissions = within(granted[i], entry.permissions);
    entry.permissions.is_behind_foreign_link = is_doubtful;
    entry.purge_clock = std::min(entry.purge_clock, files[i]->purge_clock);
  }
  return entry;
}

}  // namespace

void Source::derive() {
  input_spec_.emplace(spec_).derive = nullptr;
  input_ = std::make_unique<Source>(context_, *input_spec_);
  trees_ = input_->trees_;
  input_->examine();
  // A derivation reads only parts of files, which the hashes of a manifest cannot check.
  if (input_->item_) input_->check_in_place();
  Derivation derivation = spec_.derive(*input_);

  Entry entry = entry_made_from(context_, *input_, derivation.inputs);
  // The stamp changes with those of the input, so drafts and earlier copies go by it as usual.
  entry.stamp.inode = Xxh128().add_digest(input_->state()).add_text(spec_.selection()).digest().low;
  std::deque<Entry> entries;
  std::set<std::string> folders{""};
  for (Derivation::DerivedFile& file : derivation.files) {
    if (folders.insert(parent_of(file.name)).second) {
      entries.push_back({.path = parent_of(file.name),
                         .type = FileType::kFolder,
                         .permissions = with_execute_bits(entry.permissions, true)});
    }
    entry.path = file.name;
    entry.stamp.size = file.size;
    check_limits(spec_.root, entries.size(), entry);
    entries.push_back(entry);
    listing_.derive(file.name, std::move(file.make));
  }
  contents() = Contents(std::move(entries));
  listing_.skip_tick_wait();
  examination_.damage = input_->examination_.damage;
}

}  // namespace stage
