#include "core/commands/sums.h"

#include <algorithm>
#include <memory>

#include "core/locations/lookup.h"
#include "core/transfer/source.h"

namespace stage {

Sums sums(Context& context, const SumsRequest& request) {
  const ResolvedLocation place = look_up_existing(context, request.location, Prefer::kItem);
  context.tune_for({place.path});
  SourceSpec spec = SourceSpec::of(place);
  spec.filter = request.filter;
  Source source(context, spec);

  Sums result{.folder = spec.root};
  const Progress progress(context.reporter, "hashing", source.contents().bytes());
  source.listing().for_each(files_in(source.contents()), [&](const Entry& file) {
    const std::unique_ptr<StreamHash> whole =
        request.sha256 ? make_sha256() : std::make_unique<Xxh128>();
    const auto add = [&](const Piece& piece) {
      context.pipeline().compute(piece.bytes.size(), [&] { whole->add(piece.bytes); });
    };
    const auto count = [&](const Piece& piece) { progress.add(piece.bytes.size()); };
    source.listing().read(file, {.observe_in_order = add, .consume = count}, /*from_storage=*/true);
    result.files.push_back({file.path, whole->finish_hex()});
  });
  source.check_unchanged();
  std::ranges::sort(result.files, {}, &FileSum::path);
  return result;
}

}  // namespace stage
