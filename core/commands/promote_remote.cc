#include "core/commands/promote_remote.h"

#include <algorithm>

#include "core/base/escape.h"
#include "core/commands/inspect_remote.h"
#include "core/locations/lookup.h"
#include "core/settings/remote_keys.h"
#include "io/base/path.h"

namespace stage {
namespace {

std::vector<RemotePlace> choose(Context& context, const PromoteRequest& request,
                                const RemotePlace& place) {
  if (request.best || request.weights_only || request.move) {
    throw Error(
        Failure::kUsage, "--best, --weights-only and --move need a source that is not on a remote",
        "run the command there with --via HOST, or copy " + place.location() + " here first");
  }
  std::vector<RemotePlace> chosen;
  const RemoteRun run = remote_run(context, place);
  if (run.checkpoints.empty() && run.has_damage && !request.force) {
    throw Error(Failure::kDamaged, place.location() + " holds no whole checkpoint",
                "mend one with `stage verify --repair`, or take all as it is with --force");
  }
  if (run.checkpoints.empty() && !request.step && !request.all) return {place};
  for (const RemoteCheckpoint& checkpoint : run.checkpoints) {
    if (!request.step || checkpoint.position.step == request.step)
      chosen.push_back(checkpoint.place);
  }
  if (chosen.empty()) {
    throw Error(Failure::kNotFound, place.location() + " holds no such promoted checkpoint",
                "see what it holds with: stage ls " + shell_quote(place.location()));
  }
  return request.all ? chosen : std::vector{chosen.back()};
}

// A copy stays one of the run that it came from. The name of that run becomes a folder's.
RunId run_of(RemoteSource& source) {
  const std::optional<CheckpointFacts> facts = source.checkpoint();
  if (facts && facts->run.starts_with('/') && is_tidy_relative(facts->run.substr(1))) {
    return {facts->run, facts->run_generation};
  }
  const RemotePlace& place = source.place();
  const std::string above = parent_of(place.path);
  return {"//" + place.transport->remote().name + (above == "/" ? "" : above)};
}

}  // namespace

bool RemoteDestinations::add(const std::string& to, std::size_t position) {
  const std::optional<RemoteWhere> where =
      locate_remote_where(context_, to, context_.settings.promote_to, kPromotedFolder);
  if (!where) return false;
  wheres_.push_back(*where);
  positions_.push_back(position);
  return true;
}

bool RemoteDestinations::has_lasting() const {
  return std::ranges::any_of(wheres_, [&](const RemoteWhere& where) {
    const RemotePlace& folder = where.folder;
    return is_lasting(context_.settings, folder.transport->remote(), folder.tier) &&
           std::ranges::none_of(split_path(folder.path), is_own_name);
  });
}

Error RemoteDestinations::none_lasts() const {
  const RemotePlace& folder = wheres_.at(0).folder;
  return {Failure::kUsage,
          "--move needs a copy that lasts, and " + folder.location() + " is not known to",
          "add --to work, leave out --move, or say so in the remote's settings with `lasting:`"};
}

RemotePlace RemoteDestinations::folder_for(const RemoteWhere& where, const RunId& run) const {
  return where.is_tier ? remote_folder_for_run(context_, where.folder, run) : where.folder;
}

bool RemoteDestinations::may_have_other_readers() const {
  return std::ranges::any_of(
      wheres_, [](const RemoteWhere& where) { return where.folder.may_have_other_readers(); });
}

std::vector<Pushed> RemoteDestinations::push(const SourceSpec& spec, const RunId& run,
                                             const std::string& name,
                                             const TransferOptions& options) const {
  std::vector<Pushed> pushed;
  for (const RemoteWhere& where : wheres_) {
    pushed.push_back(
        push_version(context_, spec, folder_for(where, run), name, ItemKind::kPromote, options));
  }
  return pushed;
}

std::vector<Pushed> RemoteDestinations::relay(RemoteSource& source, const RunId& run,
                                              const std::string& name,
                                              const TransferOptions& options) const {
  std::vector<Pushed> pushed;
  for (const RemoteWhere& where : wheres_) {
    pushed.push_back(
        {source.to_remote_version(folder_for(where, run), name, ItemKind::kPromote, options)});
  }
  return pushed;
}

void RemoteDestinations::insert(const std::vector<Pushed>& pushed,
                                std::vector<Outcome>& outcomes) const {
  for (std::size_t i = 0; i < pushed.size(); ++i) {
    const auto position = static_cast<std::ptrdiff_t>(std::min(positions_[i], outcomes.size()));
    outcomes.insert(outcomes.begin() + position, pushed[i].outcome);
  }
}

void for_each_remote_source(Context& context, const PromoteRequest& request,
                            const RemotePlace& place,
                            const std::function<void(RemoteSource&, const RunId&)>& promote) {
  for (const RemotePlace& chosen : choose(context, request, place)) {
    RemoteSource::run(context, {chosen, request.filter, request.force},
                      [&](RemoteSource& source) { promote(source, run_of(source)); });
  }
}

}  // namespace stage
