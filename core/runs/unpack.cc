#include "core/runs/unpack.h"

#include "core/items/version_name.h"
#include "core/runs/examine.h"
#include "core/tiers/trust.h"
#include "core/transfer/versions.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr const char* kUnpackedFolder = "unpacked";

std::string unpack_to(Context& context, const Tier& tier, const std::string& folder,
                      const RunId& run) {
  SourceSpec spec = SourceSpec::of(place_at(context, folder));
  spec.examine = [&](Source& listed) { return examine_tree(context, listed); };
  const std::string all = resolve_trusted(context, join(tier.path, kUnpackedFolder)).path;
  const auto store =
      std::make_shared<LocalStore>(context, folder_for_run(context, all, run, Reserve::kYes));
  const Outcome outcome =
      transfer_version(context, spec, store, name_without_version(name_of(folder)), ItemKind::kPull,
                       {.keeps_access = true});
  context.reporter.note(folder + " is compressed or bundled, so it was unpacked to " +
                        outcome.item);
  return outcome.item;
}

}  // namespace

std::string unpack_for_resuming(Context& context, const std::string& folder, const RunId& run) {
  const Settings& settings = context.settings;
  if (const Tier* scratch = settings.find_tier("scratch")) {
    try {
      return unpack_to(context, *scratch, folder, run);
    } catch (const Error& error) {
      if (error.failure() != Failure::kNoRoom || settings.find_tier(settings.pull_to) == nullptr)
        throw;
      context.reporter.warn(error.what());
    }
  }
  return unpack_to(context, settings.tier(settings.pull_to), folder, run);
}

}  // namespace stage
