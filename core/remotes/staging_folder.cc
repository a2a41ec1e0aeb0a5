#include "core/remotes/staging_folder.h"

#include <cerrno>

#include "core/base/units.h"
#include "core/items/draft_folder.h"
#include "core/records/record_file.h"
#include "core/transfer/purged_source.h"
#include "io/base/error.h"
#include "io/fs/links.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

bool has_room(Context& context, const std::string& folder, std::uint64_t bytes) {
  const Folder nearest = context.disk.enter_folder(nearest_folder(context.disk, folder));
  return nearest.room().free_bytes.value_or(bytes) >= bytes;
}

// The folder is renamed first, so another process that uses it finds all of it or nothing.
void take_away(Context& context, const Folder& parent, const std::string& name) {
  const std::string gone = std::string(kDraftPrefix) + unique_suffix();
  go_on_after(
      [&] {
        parent.rename(name, parent, gone);
        if (!remove_own_draft(context, parent, gone)) parent.rename(gone, parent, name);
      },
      [&](const Error& error) { context.reporter.detail(error.what()); });
}

Folder open_staging(Context& context, const Folder& parent, const std::string& prefix,
                    const std::string& name, std::uint64_t bytes) {
  for (const std::string& other : parent.names()) {
    if (other.starts_with(prefix) && other != name) take_away(context, parent, other);
  }
  if (!parent.status_of(name) && !has_room(context, parent.path(), bytes)) {
    throw Error(Failure::kNoRoom,
                "there is no room in " + parent.path() + " for the " + format_size(bytes) +
                    " of temporary files that this copy needs",
                "free some space, or set $SCRATCH to a folder with more room");
  }
  parent.make_folder(name, 0700);
  Folder folder = parent.open_folder(name);
  if (!context.is_mine(folder.status())) {
    throw Error(Failure::kDenied, folder.path() + " belongs to another user",
                "ask its owner to remove it");
  }
  return folder;
}

}  // namespace

StagingFolder::StagingFolder(Context& context, const std::string& area, const std::string& purpose,
                             const Digest& key, std::uint64_t bytes)
    : context_(context),
      area_(context, area),
      prefix_(std::string(kDraftPrefix) + "depot-" +
              short_hash(std::to_string(context.caller.user.id) + " " + purpose)),
      name_(prefix_ + "-" + short_hash(key.hex())),
      folder_(open_staging(context, area_.drafts(), prefix_, name_, bytes)) {}

std::string StagingFolder::tree() const { return folder_.path_of("tree"); }

void StagingFolder::remove() { take_away(context_, area_.drafts(), name_); }

std::string staging_area(Context& context, std::uint64_t bytes, const std::string& near) {
  if (const Tier* scratch = context.settings.find_tier("scratch")) {
    const std::string& root = context.root_of(*scratch);
    try {
      if (context.disk.status_of(root) && has_room(context, root, bytes)) return root;
    } catch (const Error& error) {
      if (error.code() != ETIME) throw;
    }
  }
  if (!near.empty()) return near;
  return resolve_path(context.disk, UserState(context, kRemotesSection).make().path()).path;
}

void with_staging(std::optional<StagingFolder>& staging, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    const Failure failure = error.failure();
    const bool may_resume =
        failure == Failure::kStopped || failure == Failure::kIo || failure == Failure::kDenied;
    if (staging && !may_resume) staging->remove();
    throw;
  }
  if (staging) staging->remove();
}

std::unique_ptr<Claim> claim_remote(Context& context, const std::string& location) {
  constexpr int kMaxWaits = 1000;
  std::unique_ptr<Claim> claim;
  context.update_records("tell other processes to wait for " + location, [&] {
    Destination area(context, staging_area(context, 0));
    for (int waits = 0; !claim && waits < kMaxWaits; ++waits) {
      claim = Claim::take_elsewhere(context, area, location);
    }
  });
  return claim;
}

}  // namespace stage
