#include "core/remotes/push.h"

#include <fmt/core.h>

#include "core/base/escape.h"
#include "core/items/version_name.h"
#include "core/remotes/known_source.h"
#include "core/remotes/parents.h"
#include "core/remotes/upload.h"
#include "core/transfer/versions.h"
#include "io/base/path.h"

namespace stage {
namespace {

class Push {
 public:
  Push(Context& context, Shipment& shipment, const RemotePlace& place, bool verify)
      : context_(context),
        shipment_(shipment),
        place_(place),
        folder_(place.parent()),
        name_(name_of(place.path)),
        verify_(verify),
        beside_(place.transport->list(folder_.path, {.depth = 1})) {}

  Pushed run() {
    for (const std::string& name : versions_to_look_at()) {
      if (std::optional<Pushed> pushed = use(name)) return *pushed;
    }
    shipment_.examine();
    Upload upload(context_, shipment_, place_, beside_, verify_);
    if (context_.dry_run) return {plan(upload)};
    for (int attempt = 0; attempt <= kMaxEditedTwins; ++attempt) {
      const std::string name = attempt == 0 ? name_ : version(attempt);
      if (is_taken(name) && place_.transport->is_file_system()) continue;
      if (upload.publish_as(name)) return published(upload, name);
      // Losing the race to publish the same content is success.
      if (std::optional<Pushed> pushed = is_taken(name) ? std::nullopt : use(name)) {
        upload.discard();
        return *pushed;
      }
    }
    throw too_many_twins(name_, folder_.location());
  }

 private:
  bool is_taken(const std::string& name) const { return beside_ && beside_->find(name) != nullptr; }

  std::string version(int attempt) {
    return version_name(name_, id_of_form(shipment_.id(), shipment_.packing()), attempt);
  }

  std::vector<std::string> versions_to_look_at() {
    std::vector<std::string> names;
    if (!beside_) return names;
    for (const Entry& entry : beside_->entries()) {
      if (entry.type != FileType::kFolder || name_without_version(entry.path) != name_) continue;
      if (entry.path == name_ || entry.path.starts_with(version(1))) names.push_back(entry.path);
    }
    return names;
  }

  std::optional<Pushed> use(const std::string& name) {
    const RemotePlace place = folder_.below(name);
    std::optional<RemoteFolder> item = RemoteFolder::find_usable_item(context_, place);
    if (!item || item->header().kind == ItemKind::kCopy) return std::nullopt;
    has_versions_ = true;
    // The rules of whoever made it there may yet drop it, and their records are out of reach.
    if (shipment_.kind() == ItemKind::kPromote && item->header().kind != ItemKind::kPromote)
      return std::nullopt;
    if (!shipment_.is_described_by(item->header())) return std::nullopt;

    Outcome outcome = shipment_.outcome_at(place.location());
    outcome.reason = kItemIsUnchanged;
    outcome.checked = verify_ ? kByHash : kBySize;
    if (shipment_.packing() != Packing::kPlain) outcome.bytes_packed = item->header().stored_bytes;
    Differences state = item->compare_sizes(item->manifest());
    if (!state.agree() && !state.is_edited()) {
      outcome.action = Action::kPatch;
      outcome.reason = "it has lost " + some_of(state.missing);
      if (context_.dry_run) return Pushed{outcome};
      outcome.bytes_copied = outcome.bytes_read = mend(*item, state.missing);
      item = RemoteFolder::open_item(context_, place);
      state = item->compare_sizes(item->manifest());
    }
    if (state.agree() && verify_) state = read_back(*item);
    if (state.agree()) {
      if (!context_.dry_run) place.make_durable();
      return Pushed{outcome, item->header().checkpoint, far_copy(*item, place)};
    }
    context_.reporter.warn(place.location() + " was edited or damaged after it was published (" +
                           state.describe() + "); leaving it as it is");
    return std::nullopt;
  }

  std::uint64_t mend(const RemoteFolder& item, const std::vector<std::string>& missing) {
    shipment_.examine();
    shipment_.read([](std::uint64_t) {});
    shipment_.confirm();
    try {
      const std::uint64_t bytes = shipment_.send_over(item, missing);
      shipment_.confirm();
      return bytes;
    } catch (const Error& error) {
      if (error.failure() != Failure::kDenied || error.code() == 0) throw;
      context_.reporter.warn(error.what());  // It is a teammate's.
      return 0;
    }
  }

  // Packing the same bytes again need not give the same file, so a packed one must come here.
  Differences read_back(RemoteFolder& item) {
    wait_out_far_tick(context_, *place_.transport, item.payload());
    if (shipment_.packing() != Packing::kPlain || shipment_.source().is_packed()) {
      return item.read_back();
    }
    shipment_.read([](std::uint64_t) {});
    Differences differences{.changed = shipment_.differing(item.place(), true)};
    shipment_.confirm();
    return differences;
  }

  std::string reason() const {
    if (has_versions_) {
      return fmt::format("no intact {}version there has this content",
                         shipment_.kind() == ItemKind::kPromote ? "promoted " : "");
    }
    return is_taken(name_) ? place_.location() + " is not an item, and stays as it is"
                           : "a new item";
  }

  Outcome plan(const Upload& upload) const {
    const std::optional<RemoteFolder> present =
        is_taken(name_) && !place_.transport->is_file_system()
            ? RemoteFolder::find(context_, place_)
            : std::nullopt;
    const bool is_free = !is_taken(name_) || (present && upload.is_own_remains(*present));
    Outcome outcome = shipment_.outcome_at(place_.location() + (is_free ? "" : "@ID"));
    outcome.action = Action::kPublish;
    outcome.reason = is_free ? "a new item" : reason();
    outcome.bytes_copied = outcome.bytes_read = outcome.bytes_total;
    return outcome;
  }

  Pushed published(const Upload& upload, const std::string& name) {
    const RemotePlace place = folder_.below(name);
    Outcome outcome = shipment_.outcome_at(place.location());
    upload.report(outcome);
    outcome.action = Action::kPublish;
    outcome.reason = name == name_ ? "a new item" : reason();
    return {outcome, shipment_.source().header_for(shipment_.kind()).checkpoint,
            far_copy(upload.as_checked(), place)};
  }

  FarCopy far_copy(const RemoteFolder& checked, const RemotePlace& place) {
    const Digest id = shipment_.id();
    const auto is_as_checked = [&context = context_, place, id, state = checked.state()] {
      std::optional<RemoteFolder> now = RemoteFolder::find_usable_item(context, place);
      return now && now->state() == state && now->header().id == id;
    };
    const auto holds = [&context = context_, id](Source& source) {
      return known_id(context, source) == id || hashed_id(source) == id;
    };
    return {place.location(), holds, is_as_checked};
  }

  Context& context_;
  Shipment& shipment_;
  const RemotePlace place_;
  const RemotePlace folder_;
  const std::string name_;
  const bool verify_;
  const std::optional<Contents> beside_;
  bool has_versions_ = false;
};

}  // namespace

Pushed push_version(Context& context, const SourceSpec& spec, const RemotePlace& folder,
                    const std::string& name, ItemKind kind, const TransferOptions& options) {
  check_item_name(name);
  const RemotePlace place = folder.below(name);
  Pushed pushed;
  TaskGroup while_listing(context.scheduler, 1);
  while_listing.spawn([&] { check_lies_in_no_fixed_item(context, place); });
  Shipment::run(context, spec, place, kind, options.packing.value_or(Packing::kPlain),
                [&](Shipment& shipment) {
                  while_listing.join();
                  pushed = Push(context, shipment, place, options.verify).run();
                });
  return pushed;
}

RemotePlace remote_folder_for_run(Context& context, const RemotePlace& checkpoints,
                                  const RunId& run) {
  const RunName named = run.names().front();
  const std::string name = named.path == "/" ? "root" : name_of(named.path);
  const std::string user = user_name(context.caller.user.id);
  RemotePlace plain = checkpoints.below(name);
  RemotePlace own = checkpoints.below(
      version_name(name, hash(fmt::format("{}:{}:{}", user, named.generation, named.path))));
  const std::optional<Contents> runs = checkpoints.transport->list(checkpoints.path, {.depth = 1});
  if (runs && runs->find(name_of(own.path)) != nullptr) return own;
  if (!runs || runs->find(name) == nullptr) return plain;

  // There are no records here, so the first copy in the folder says whose it is.
  const std::vector<RemotePlace> items =
      find_remote_items(plain, 1).value_or(std::vector<RemotePlace>());
  std::optional<RemoteFolder> first =
      items.empty() ? std::nullopt : RemoteFolder::find_usable_item(context, items.front());
  if (!first) return plain;
  const std::optional<CheckpointFacts>& facts = first->header().checkpoint;
  const bool is_ours = first->header().provenance.user == user && (!facts || run.has_copy(*facts));
  return is_ours ? plain : own;
}

}  // namespace stage
