#include "core/commands/copy.h"

#include "core/commands/project_names.h"
#include "core/locations/lookup.h"
#include "core/remotes/remote_source.h"
#include "core/remotes/remote_store.h"
#include "core/tiers/state.h"
#include "core/transfer/copy_targets.h"
#include "core/transfer/split_model.h"
#include "io/base/error.h"
#include "io/base/path.h"

namespace stage {
namespace {

CopyRules rules_of(const CopyRequest& request) {
  return {.update = request.update,
          .verify = request.options.verify,
          .packing = request.options.packing.value_or(Packing::kPlain),
          .bundles = request.options.bundles};
}

std::string local_destination(Context& context, const CopyRequest& request) {
  refuse_project_name(context, request.destination, "copy to");
  std::string path = locate_name_or_path(context, request.destination).path;
  if (path == "/")
    throw Error(Failure::kUsage, "cannot copy to /",
                "give the full path that the copy should have");
  return path;
}

// The folder for the parts of a split model: `path`, or its parent if `path` has the name of
// `part`.
std::string folder_for_parts(const std::string& path, const std::string& part) {
  return name_of(path) == name_of(part) ? parent_of(path) : path;
}

Outcome copy_to_remote(Context& context, const SourceSpec& spec, const RemotePlace& place,
                       CopyRules rules) {
  if (place.path == "/")
    throw Error(Failure::kUsage, "cannot copy to " + place.location(),
                "give the full path that the copy should have");
  const std::unique_ptr<Target> target = make_copy(remote_store(context, place.parent()),
                                                   name_of(place.path), rules, spec.is_lone_file());
  Outcome outcome = transfer(context, spec, *target, {.verify = rules.verify});
  outcome.path = outcome.item;
  return outcome;
}

Outcome copy_from_remote(Context& context, const CopyRequest& request, const RemotePlace& place) {
  std::optional<RemotePlace> remote = locate_remote(context, request.destination);
  std::string path = remote ? "" : local_destination(context, request);
  const auto relay = [&](const SourceSpec& spec) {
    return copy_to_remote(context, spec, *remote, rules_of(request));
  };
  Outcome outcome;
  RemoteSource::run(
      context, {place, request.filter, request.force, true}, [&](RemoteSource& source) {
        std::string& to = remote ? remote->path : path;
        if (source.is_split()) to = folder_for_parts(to, place.path);
        outcome =
            remote ? source.to(remote->location(), relay) : source.to_copy(path, rules_of(request));
        if (source.is_split() && outcome.form.is_plain())
          outcome.path = join(outcome.item, source.name());
      });
  return outcome;
}

}  // namespace

Outcome copy(Context& context, const CopyRequest& request) {
  if (const std::optional<RemotePlace> place = locate_remote(context, request.source)) {
    return copy_from_remote(context, request, *place);
  }
  const ResolvedLocation source = look_up_existing(context, request.source, Prefer::kPromoted);
  SourceSpec spec = with_all_parts(context, first_part_of(context, source));
  spec.filter = request.filter;
  spec.force = request.force;
  spec.keeps_dangling_links = true;
  const bool is_split = !source.is_folder() && !spec.is_lone_file();
  if (!spec.lacking.empty()) Source(context, spec).examine();
  const CopyRules rules = rules_of(request);
  Outcome outcome;
  if (std::optional<RemotePlace> place = locate_remote(context, request.destination)) {
    if (is_split) place->path = folder_for_parts(place->path, source.path);
    context.tune_for({source.path});
    if (place->may_have_other_readers()) check_adds_no_readers(context, request.source, spec);
    outcome = copy_to_remote(context, spec, *place, rules);
  } else {
    std::string path = local_destination(context, request);
    if (is_split) path = folder_for_parts(path, source.path);
    context.tune_for({source.path, path});
    if (is_name_of_the_group(context, request.source) && access_rule_in(context, path).shared)
      check_adds_no_readers(context, request.source, spec);
    const auto make_target = spec.is_lone_file() ? make_file_copy : make_tree_copy;
    outcome = transfer(context, spec, *make_target(context, path, rules), request.options);
  }
  const bool names_a_part = is_split && outcome.form.is_plain();
  outcome.path = join(outcome.item, names_a_part ? spec.load_path : "");
  return outcome;
}

}  // namespace stage
