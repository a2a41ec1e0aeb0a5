#include "core/remotes/upload.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "core/base/escape.h"
#include "core/records/plan.h"
#include "core/records/record_file.h"
#include "core/remotes/carry.h"
#include "core/remotes/parents.h"
#include "core/remotes/upload_mark.h"
#include "io/base/path.h"
#include "io/process/process_token.h"

namespace stage {
namespace {

std::string slot_for(Context& context, const SourceSpec& spec, const std::string& name) {
  const std::string& source = spec.origin.empty() ? spec.path : spec.origin;
  return std::string(kDraftPrefix) +
         short_hash(user_name(context.caller.user.id) + "\n" + source + "\n" + name) + "-";
}

}  // namespace

Upload::Upload(Context& context, Shipment& shipment, const RemotePlace& place,
               std::optional<Contents> beside, bool verify)
    : context_(context),
      shipment_(shipment),
      transport_(*place.transport),
      folder_(place.parent()),
      name_(name_of(place.path)),
      beside_(std::move(beside)),
      verify_(verify),
      slot_(slot_for(context, shipment.source().spec(), name_)),
      draft_name_(slot_ + short_hash(shipment.key().hex())) {}

bool Upload::publish_as(const std::string& name, bool over_empty_folder) {
  if (transport_.is_file_system()) {
    if (!filled_) fill(folder_.below(draft_name_), take_draft());
    return rename_draft(folder_.below(draft_name_).path, name, over_empty_folder);
  }
  const RemotePlace place = folder_.below(name);
  const std::optional<Contents> present = take_prefix(place);
  if (!present) return false;
  fill(place, *present);
  filled_.reset();  // From here on it may be an item, whatever rclone says.
  if (!is_still_ours(as_checked())) throw ChangedError(place.location());
  shipment_.send_manifest(place, shipment_.contents());
  go_on_after(
      [&] {
        transport_.remove(join(place.path, join(kStateFolder, draft_name_)), FileType::kFile);
      },
      [&](const Error& error) { context_.reporter.warn(error.what()); });
  return true;
}

// Returns what an earlier run has sent. A draft of another state goes, by way of a rename, so that
// a writer that is still at it can publish nothing.
Contents Upload::take_draft() {
  if (!beside_) {
    make_remote_folder(folder_);
    return {};
  }
  for (const Entry& entry : beside_->entries()) {
    // Whatever a link leads to is not ours to clear.
    if (entry.type != FileType::kFolder || !entry.path.starts_with(slot_) ||
        entry.path == draft_name_)
      continue;
    const std::string gone = join(folder_.path, slot_ + unique_suffix());
    if (transport_.rename(join(folder_.path, entry.path), gone, false)) {
      transport_.remove(gone, FileType::kFolder);
    }
  }
  if (beside_->find(draft_name_) == nullptr) return {};
  const std::optional<RemoteFolder> draft =
      RemoteFolder::find(context_, folder_.below(draft_name_));
  return draft ? draft->payload() : Contents();
}

bool Upload::has_only_own_marks(const RemoteFolder& folder) const {
  const std::vector<std::string>& marks = folder.own_files();
  return !marks.empty() && std::ranges::all_of(marks, [&](const std::string& path) {
    return path.starts_with(join(kStateFolder, slot_));
  });
}

std::vector<std::string> Upload::intruders_in(const RemoteFolder& folder) const {
  if (!has_only_own_marks(folder)) return {};
  return files_of_others(context_, folder, shipment_);
}

bool Upload::is_own_remains(const RemoteFolder& folder) const {
  return has_only_own_marks(folder) && intruders_in(folder).empty();
}

// A writer that has stalled may find that another has taken its place, or finished its work.
bool Upload::is_still_ours(const RemoteFolder& folder) const {
  return !folder.is_item() &&
         std::ranges::count(folder.own_files(), join(kStateFolder, draft_name_)) > 0;
}

// Each writer puts its mark, then looks for others'. So of two that come at once, one or both
// leave. Returns what an earlier run has sent, or nothing if the place is someone else's.
std::optional<Contents> Upload::take_prefix(const RemotePlace& place) {
  const std::string mark = join(kStateFolder, draft_name_);
  if (const Entry* entry = beside_ ? beside_->find(name_of(place.path)) : nullptr) {
    if (entry->is_file()) return std::nullopt;
    const std::optional<RemoteFolder> earlier = RemoteFolder::find(context_, place);
    if (earlier && !is_own_remains(*earlier)) return std::nullopt;
    if (earlier && earlier->own_files() == std::vector{mark}) return earlier->payload();
    if (earlier) {
      transport_.remove(place.path, FileType::kFolder);
      verify_ = true;  // Its writer may still be at it.
    }
  }
  send_mark(context_, place, mark, shipment_);
  const std::optional<RemoteFolder> now = RemoteFolder::find(context_, place);
  if (now && now->own_files() == std::vector{mark} && now->payload().files() == 0) {
    return Contents();
  }
  transport_.remove(join(place.path, mark), FileType::kFile);
  return std::nullopt;
}

void Upload::fill(const RemotePlace& place, const Contents& present) {
  filled_ = place;
  try {
    try {
      send_and_read(place, present);
    } catch (const Error& error) {
      // The transport's complaint may be about a source file that has changed or gone.
      if (error.failure() != Failure::kStopped) shipment_.source().check_unchanged();
      throw;
    }
    check(place);
    shipment_.confirm();
  } catch (const Error& error) {
    // One that has filled the quota would stop the whole team's work.
    if (error.failure() == Failure::kDamaged || error.failure() == Failure::kNoRoom) discard();
    throw;
  }
}

void Upload::send_and_read(const RemotePlace& place, const Contents& present) {
  const std::vector<Load> loads = shipment_.loads(place.path);
  shipment_.source().listing().wait_out_tick();  // The transport reads for itself.
  const std::string top = name_of(place.path);
  std::vector<Entry> layout{{.path = top, .type = FileType::kFolder},
                            {.path = join(top, kStateFolder), .type = FileType::kFolder}};
  for (const Entry& entry : shipment_.contents().entries()) {
    if (!entry.is_file()) layout.emplace_back(entry).path = join(top, entry.path);
  }
  std::uint64_t total = 0;
  for (const Load& load : loads) total += bytes_lacking(transport_, load, present);
  const Progress progress(context_.reporter, "sending", total);
  const RemoteAccess access = shipment_.access();
  const Move send = [&](const Load& load, Existing existing, const Meter& meter) {
    return transport_.send(load, existing, access, meter);
  };

  std::exception_ptr failure;  // Of either task; it ends the other.
  const Meter go_on = [&](std::uint64_t) {
    if (failure) std::rethrow_exception(failure);
  };
  Semaphore folders_are_there(context_.scheduler, 1);
  const auto send_files = [&] {
    {
      const Semaphore::Permit meanwhile(folders_are_there);
      transport_.lay_out(folder_.path, layout, access);
    }
    for (const Load& load : loads) {
      bytes_sent_ += carry(transport_, load, present, send, [&](std::uint64_t bytes) {
        go_on(bytes);
        progress.add(bytes);
      });
    }
  };
  const auto read_files = [&] {
    shipment_.read(go_on);
    const Semaphore::Permit afterwards(folders_are_there);
    go_on(0);
    if (transport_.is_file_system()) shipment_.send_manifest(place, shipment_.contents());
  };
  for_each_index(context_.scheduler, 2, 2, [&](std::size_t task) {
    try {
      task == 0 ? send_files() : read_files();
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
      throw;
    }
  });
}

void Upload::check(const RemotePlace& place) {
  TaskGroup meanwhile(context_.scheduler, 2);
  meanwhile.spawn([&] { transport_.sync(place.path); });
  meanwhile.spawn([&] { is_hashed_ = verify_ || transport_.checks_hashes(place.path); });
  checked_ = RemoteFolder::find(context_, place);
  meanwhile.join();
  if (!checked_) throw bad_copy(place.location(), "it is gone");
  Differences differences = checked_->compare_sizes(shipment_.contents());
  if (differences.agree() && verify_) {
    wait_out_far_tick(context_, transport_, checked_->payload());
    differences.changed = shipment_.differing(place, true);
  }
  if (differences.agree()) return;
  shipment_.source().check_unchanged();
  throw bad_copy(place.location(), differences.describe());
}

bool Upload::rename_draft(const std::string& from, const std::string& name, bool replaces) {
  const RemotePlace place = folder_.below(name);
  if (transport_.rename(from, place.path, replaces)) return true;
  const std::optional<Contents> names = transport_.list(folder_.path, {.depth = 1});
  if (!names || names->find(name) == nullptr) {
    throw Error(Failure::kIo, "cannot rename " + transport_.describe(from) + " to " + name,
                "run the command again; --verbose shows what sftp said");
  }
  return false;
}

bool Upload::publish_file(bool replaces) {
  const bool has_draft = transport_.is_file_system();
  const RemotePlace there = has_draft ? folder_.below(draft_name_) : folder_;
  const Contents present = has_draft ? take_draft() : Contents();
  const RemoteAccess access = shipment_.access();
  transport_.lay_out(folder_.path, {{.path = draft_name_, .type = FileType::kFolder}}, access);
  if (has_draft) filled_ = there;

  const Load load = shipment_.load_as(name_, there.path);
  const Progress progress(context_.reporter, "sending", bytes_lacking(transport_, load, present));
  const Move send = [&](const Load& some, Existing existing, const Meter& meter) {
    return transport_.send(some, has_draft ? existing : Existing::kReplaced, access, meter);
  };
  shipment_.source().listing().wait_out_tick();
  bytes_sent_ = carry(transport_, load, present, send, [&](std::uint64_t n) { progress.add(n); });
  transport_.sync(there.path);
  // rclone passes over a file that it cannot find, in silence.
  const std::optional<Entry> sent = transport_.find_file(join(there.path, name_));
  const bool is_wrong = !sent || sent->size() != load.files.front()->size() ||
                        (verify_ && !transport_.differing(load, true).empty());
  shipment_.source().check_unchanged();
  if (is_wrong) {
    discard();
    throw bad_copy(folder_.below(name_).location(), "changed: " + name_);
  }
  is_hashed_ = verify_ || transport_.checks_hashes(join(there.path, name_));
  const bool is_published = !has_draft || rename_draft(join(there.path, name_), name_, replaces);
  discard();
  return is_published;
}

void Upload::discard() {
  if (!filled_) return;
  const RemotePlace place = *std::exchange(filled_, std::nullopt);
  go_on_after(
      [&] {
        if (!transport_.is_file_system()) {
          const std::optional<RemoteFolder> now = RemoteFolder::find(context_, place);
          if (!now || !is_still_ours(*now) || !is_own_remains(*now)) return;
        }
        transport_.remove(place.path, FileType::kFolder);
      },
      [&](const Error& error) { context_.reporter.detail(error.what()); });
}

void Upload::report(Outcome& outcome) const {
  outcome.bytes_copied = outcome.bytes_read = bytes_sent_;
  outcome.checked = is_hashed_ ? kByHash : kBySize;
}

}  // namespace stage
