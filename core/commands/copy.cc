#include "core/commands/copy.h"

#include "core/places/lookup.h"
#include "core/transfer/copy_targets.h"
#include "io/error.h"
#include "io/path.h"

namespace stage {

Outcome copy(Context& context, const CopyRequest& request) {
  const Place source = look_up_existing(context, request.source, Prefer::kSource);
  const Place destination = locate_name_or_path(context, request.destination);
  if (destination.path == "/") {
    throw Error(Failure::kUsage, "cannot copy to /", "give the copy's own name");
  }
  context.tune_for({source.path, destination.path});

  SourceSpec spec = SourceSpec::of(source);
  spec.filter = request.filter;
  spec.force = request.force;
  spec.keeps_dangling_links = true;
  const CopyRules rules{.update = request.update,
                        .verify = request.options.verify,
                        .packing = request.options.packing.value_or(Packing::kPlain)};
  const std::unique_ptr<Target> target = source.is_folder()
                                             ? make_tree_copy(context, destination.path, rules)
                                             : make_file_copy(context, destination.path, rules);
  Outcome outcome = transfer(context, spec, *target, request.options);
  outcome.path = outcome.item;
  return outcome;
}

}  // namespace stage
