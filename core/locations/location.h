#pragma once

#include <optional>
#include <string>

#include "core/tiers/context.h"
#include "io/base/error.h"

namespace stage {

// A place on this machine, which need not exist.
struct Place {
  // Resolved, except that a file keeps its own name: a link such as model.gguf -> blobs/9f3c stands
  // for a file called model.gguf.
  std::string path;
  std::string name;                  // Its last name as it was written, before links are followed.
  std::optional<FileStatus> status;  // Of what it leads to.
  std::string alias;                 // As in Provenance.
  std::optional<Error> why_absent;   // If there is more to say than that it is not there.

  Error absence() const;
  bool is_folder() const { return status && status->type == FileType::kFolder; }
};

Place place_at(const Context& context, const std::string& absolute_path);

// Whether `location` is one word, which may be a name as well as a path.
bool is_bare_name(const std::string& location);

// The place of a path or of TIER:path. Throws Failure::kUsage for other forms of location.
Place locate_path(Context& context, const std::string& location);

// The same, but also of a snapshot in a Hugging Face cache.
Place locate_source(Context& context, const std::string& location);

// The place of a run or a destination, which may not exist yet: by `names:`, or else as a path.
Place locate_name_or_path(Context& context, const std::string& location);

// The place that `names:` has for `name`, if it has one.
std::optional<Place> locate_name(Context& context, const std::string& name);

// Where a command is told to put an item: in a tier's usual folder, or under a given one.
struct Where {
  std::string folder;  // Resolved.
  bool is_tier = false;
};

Where locate_where(Context& context, const std::string& where, const std::string& usual_folder);

}  // namespace stage
