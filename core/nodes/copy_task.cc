#include "core/nodes/copy_task.h"

#include <utility>

#include "core/items/draft_folder.h"
#include "core/locations/hub_cache.h"
#include "core/nodes/work_order.h"
#include "core/transfer/fill.h"
#include "core/transfer/synced_work.h"
#include "io/base/error.h"

namespace stage {
namespace {

Listing listing_of(Context& context, const WorkOrder& assignment) {
  std::deque<Entry> entries;
  for (const WorkOrder::File& file : assignment.files) entries.push_back(file.entry);
  return {context, context.disk.enter_folder(assignment.root), Links::kFollow,
          Contents(std::move(entries))};
}

void copy_assigned(Context& context, const WorkOrder& assignment, const Folder& draft,
                   Journal& journal, std::uint64_t& bytes_written) {
  Listing source = listing_of(context, assignment);
  source.skip_tick_wait();  // The command that started this task has waited.
  const auto place = [&](const Entry& file) {
    return assignment.files[source.contents().index_of(file)].placement;
  };
  const Folder item = draft.open_folder(DraftFolder::kItem);
  DraftWriter writer(context, source, item, journal, place, false, bytes_written);
  for (const Entry& entry : source.contents().entries()) {
    const WorkOrder::File& file = assignment.files[source.contents().index_of(entry)];
    if (const std::optional<PublishedSum> sum = hub_blob_sum("blobs/" + file.sum))
      source.expect(entry.path, *sum);
    for (std::size_t index = 0; index < file.pieces.size(); ++index) {
      if (!file.pieces[index]) writer.leave_out(entry, index);
    }
  }

  try {
    std::uint64_t bytes_read = 0;
    fill(context, source, std::array{&writer}, bytes_read);
  } catch (const Error&) {
    context.update_records("save the progress", [&] { writer.save_progress(); });
    throw;
  }
  writer.save_progress();
}

}  // namespace

void run_copy_task(Context& context, const std::string& draft_path, std::size_t task,
                   std::uint64_t& bytes_written) {
  const Folder draft = context.disk.open_folder(draft_path);
  // An assignment says what to read and who may read the copy, so it must be the user's own.
  if (!is_own_draft(context, draft))
    throw Error(Failure::kDenied, draft_path + " is not an unfinished copy of yours",
                "run the command again");
  const WorkOrder assignment = WorkOrder::read(draft, task);
  context.tune_for({assignment.root, draft_path});
  // The journal is made before any file of the item is opened. A process that takes the draft over
  // then either sees this journal, or has already moved the files out of this task's reach.
  Journal journal(draft, journal_of_writer(task), [&] { draft.sync(); });
  const auto sign_off = [&] {
    context.update_records("mark this task as finished", [&] { sign_off_writers(draft, task); });
  };
  try {
    copy_assigned(context, assignment, draft, journal, bytes_written);
  } catch (const Error&) {
    sign_off();
    throw;
  }
  sign_off();
}

}  // namespace stage
