#include "core/commands/project_names.h"

#include <utility>

#include "core/base/escape.h"
#include "core/items/tags.h"
#include "core/locations/destination.h"
#include "core/locations/location.h"
#include "core/tiers/state.h"
#include "io/base/error.h"
#include "io/base/path.h"

namespace stage {
namespace {

void check_group_reads_all(Context& context, const std::string& location, Source& source) {
  const auto refuse_if_mine = [&](const std::string& path) {
    const std::optional<FileStatus> status = context.disk.status_of(path, Links::kFollow);
    if (status && !context.is_mine(*status)) return;
    throw Error(
        Failure::kDenied,
        "copying the shared name '" + location + "' would show your private " + path +
            " to the group",
        "if that is what you want, give the path instead of the name, or run: stage share " +
            shell_quote(source.spec().path));
  };
  const std::string& root = source.spec().root;
  const std::uint32_t group = access_rule_in(context, root).group;
  // The name may stand for a run, and the source for a checkpoint in it. So the folders above the
  // source count too.
  for (const std::string& folder : closed_folders(context, root, group)) {
    if (folder != context.root_above(root)) refuse_if_mine(folder);
  }
  for (const Entry& entry : source.contents().entries()) {
    if (entry.type != FileType::kLink &&
        !group_can_read(entry.permissions, entry.type == FileType::kFolder, group))
      refuse_if_mine(join(root, entry.stored_path()));
  }
}

}  // namespace

bool is_name_of_the_group(Context& context, const std::string& location) {
  return context.settings.is_project_name(location) || find_tag(context, location);
}

void refuse_project_name(Context& context, const std::string& location, const std::string& action) {
  if (const std::optional<TagMove> tag = find_tag(context, location)) {
    throw Error(
        Failure::kUsage,
        location + " is a tag, and to " + action + " its copy you must give the copy's path",
        "the tag now points to " + tag->item);
  }
  if (!context.settings.is_project_name(location)) return;
  throw Error(
      Failure::kDenied,
      "cannot " + action + " '" + location +
          "', since teammates can redefine that name; it now means " +
          context.settings.location_of(location).value_or(""),
      "give that location instead, or add the name to the setting 'names' in your own settings");
}

void check_adds_no_readers(Context& context, const std::string& location, const SourceSpec& spec) {
  if (!is_name_of_the_group(context, location)) return;
  Source source(context, spec);
  check_group_reads_all(context, location, source);
}

void add_no_readers(Context& context, const std::string& location, SourceSpec& spec) {
  if (!is_name_of_the_group(context, location)) return;
  spec.examine = [&context, location, examine = std::move(spec.examine)](Source& source) {
    check_group_reads_all(context, location, source);
    return examine ? examine(source) : Examination();
  };
}

}  // namespace stage
