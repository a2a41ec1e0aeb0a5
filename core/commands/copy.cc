#include "core/commands/copy.h"

#include "core/commands/project_names.h"
#include "core/places/lookup.h"
#include "core/places/state.h"
#include "core/remotes/push.h"
#include "core/remotes/remote_source.h"
#include "core/transfer/copy_targets.h"
#include "io/error.h"
#include "io/path.h"

namespace stage {
namespace {

CopyRules rules_of(const CopyRequest& request) {
  return {.update = request.update,
          .verify = request.options.verify,
          .packing = request.options.packing.value_or(Packing::kPlain)};
}

std::string local_destination(Context& context, const CopyRequest& request) {
  refuse_project_name(context, request.destination, "copy to");
  std::string path = locate_name_or_path(context, request.destination).path;
  if (path == "/") throw Error(Failure::kUsage, "cannot copy to /", "give the copy's own name");
  return path;
}

Outcome copy_from_remote(Context& context, const CopyRequest& request, const RemotePlace& place) {
  const std::optional<RemotePlace> remote = locate_remote(context, request.destination);
  const std::string path = remote ? remote->location() : local_destination(context, request);
  const auto relay = [&](const SourceSpec& spec) {
    return push_copy(context, spec, *remote, rules_of(request));
  };
  Outcome outcome;
  RemoteSource::run(
      context, {place, request.filter, request.force, true}, [&](RemoteSource& source) {
        outcome = remote ? source.to(path, relay) : source.to_copy(path, rules_of(request));
      });
  return outcome;
}

}  // namespace

Outcome copy(Context& context, const CopyRequest& request) {
  if (const std::optional<RemotePlace> place = locate_remote(context, request.source)) {
    return copy_from_remote(context, request, *place);
  }
  const Place source = look_up_existing(context, request.source, Prefer::kSource);
  SourceSpec spec = SourceSpec::of(source);
  spec.filter = request.filter;
  spec.force = request.force;
  spec.keeps_dangling_links = true;
  const CopyRules rules = rules_of(request);
  if (const std::optional<RemotePlace> place = locate_remote(context, request.destination)) {
    context.tune_for({source.path});
    if (place->may_have_other_readers()) check_adds_no_readers(context, request.source, spec);
    return push_copy(context, spec, *place, rules);
  }
  const std::string path = local_destination(context, request);
  context.tune_for({source.path, path});
  if (context.settings.is_project_name(request.source) && access_rule_in(context, path).shared)
    check_adds_no_readers(context, request.source, spec);
  const std::unique_ptr<Target> target = source.is_folder() ? make_tree_copy(context, path, rules)
                                                            : make_file_copy(context, path, rules);
  Outcome outcome = transfer(context, spec, *target, request.options);
  outcome.path = outcome.item;
  return outcome;
}

}  // namespace stage
