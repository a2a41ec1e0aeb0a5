#include "core/lifecycle/clearing.h"

#include <algorithm>
#include <set>

#include "core/base/escape.h"
#include "core/base/units.h"
#include "core/items/draft_folder.h"
#include "core/items/snapshot.h"
#include "core/locations/lookup.h"
#include "core/removal/drafts.h"
#include "core/removal/remove.h"
#include "core/removal/trash.h"
#include "io/base/path.h"

namespace stage {
namespace {

// Long enough for a job that was stopped on Friday to resume on Monday.
constexpr std::chrono::days kDraftLife{3};

// Whether `time` has passed by both the node's clock and the file system's. The latter is asked
// second, since reading it takes a write.
bool has_come(const Context& context, const Trash& trash, Time time) {
  return time <= context.caller.now() && time <= trash.now();
}

// A draft lies in the user's state folder, or beside its destination.
std::set<std::string> folders_with_drafts(Context& context, CopyIndex& copies, const Tier& tier) {
  const std::string& root = context.root_of(tier);
  std::set<std::string> folders{join(root, kPulledFolder)};
  if (const std::optional<Folder> own = TierState(context, root).find(StateSection::kDrafts))
    folders.insert(own->path());
  for (const ItemRecord& record : copies.records()) {
    if (record.owner == context.caller.user.id && context.tier_of(record.path) == &tier)
      folders.insert(parent_of(record.path));
  }
  return folders;
}

}  // namespace

Steps plan_to_empty_trash(Context& context, HoldIndex& holds, SpacePlanners& spaces,
                          const Tier& tier,
                          const std::function<bool(const std::string& origin)>& is_missed,
                          const std::function<bool(const Trashed&)>& only) {
  const Trash trash(context, context.root_of(tier));
  Steps steps;
  for (const Trashed& entry : trash.entries()) {
    if (!entry.can_be_restored() || !has_come(context, trash, entry.time + tier.keep_trash))
      continue;
    if (only && !only(entry)) continue;
    std::string why = hold_in_trash(context, holds, entry);
    if (entry.fate == TrashState::kDropped && is_missed(entry.origin))
      why = "its run may have no other complete checkpoint";
    if (!why.empty()) {
      context.reporter.warn("leaving " + entry.origin + " in the trash: " + why +
                            "; to bring it back, run: stage restore " + shell_quote(entry.origin));
      continue;
    }
    const Amount size = trash.size_of(entry);
    spaces.count_as_freed(entry.path, size);
    // The rule here is keep_trash, which has no grounds to confirm. remove() still checks the
    // holds.
    const auto carry_out = [&context, &holds, entry] {
      remove(context, holds, entry, RuleVerdict());
    };
    steps.push_back({.verb = "empty",
                     .path = entry.origin,
                     .bytes = size.bytes,
                     .reason = "it has been in the trash for " + format_duration(tier.keep_trash),
                     .carry_out = carry_out});
  }
  return steps;
}

Steps plan_to_clear_drafts(Context& context, CopyIndex& copies, SpacePlanners& spaces,
                           const Tier& tier) {
  Steps steps;
  for (const std::string& path : folders_with_drafts(context, copies, tier)) {
    const std::optional<Folder> folder = context.disk.find_folder(path);
    for (const std::string& name : names_in(folder)) {
      const std::optional<FileStatus> status =
          name.starts_with(kDraftPrefix) ? folder->status_of(name) : std::nullopt;
      if (!status || status->type != FileType::kFolder || !context.is_mine(*status)) continue;
      const std::string draft = folder->path_of(name);
      if (const auto opened = folder->find_folder(name);
          !opened || !is_own_draft(context, *opened)) {
        if (opened)
          context.reporter.warn(
              "leaving " + draft +
              " alone: it is named like an unfinished copy, but stage did not make it");
        continue;
      }
      const Usage usage = usage_now(context, {draft});
      if (!has_come(context, Trash(context, draft), usage.last_change + kDraftLife)) continue;
      spaces.count_draft_as_cleared(draft);
      steps.push_back({.verb = "clear",
                       .path = draft,
                       .bytes = usage.size.bytes,
                       .reason = "an unfinished copy that nobody has resumed for " +
                                 format_duration(kDraftLife),
                       .carry_out = [&context, draft] { clear_draft(context, draft); }});
    }
  }
  return steps;
}

}  // namespace stage
