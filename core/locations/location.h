#pragma once

#include <optional>
#include <string>

#include "core/tiers/context.h"
#include "io/base/error.h"

namespace stage {

// The file or folder on this machine that a location stands for. It need not exist.
struct ResolvedLocation {
  // The path with links resolved, except that a file keeps its own name. A link such as model.gguf
  // -> blobs/9f3c stands for a file called model.gguf.
  std::string path;
  std::string name;                  // The last name in the path as it was written.
  std::optional<FileStatus> status;  // Of the links' target. Unset if that is absent.
  std::string alias;                 // "hf:ORG/NAME@REVISION" for a repository.
  std::optional<Error> why_absent;   // A more helpful error than "no such file".

  // Returns the error to throw if the location must exist and does not.
  Error absence() const;
  bool is_folder() const { return status && status->type == FileType::kFolder; }
};

// Resolves a path. Like all functions below, it refuses untrusted links; see resolve_trusted().
ResolvedLocation place_at(const Context& context, const std::string& absolute_path);

// Whether `location` is one word, which may be a name as well as a path.
bool is_bare_name(const std::string& location);

// Resolves a path or TIER:path. Throws Failure::kUsage for other forms of location.
ResolvedLocation locate_path(Context& context, const std::string& location);

// As locate_path(), but also accepts a repository in a Hugging Face cache.
ResolvedLocation locate_source(Context& context, const std::string& location);

// Resolves a run or a destination, which may not exist yet. An entry of `names:` comes first, and
// anything else is taken as by locate_path().
ResolvedLocation locate_name_or_path(Context& context, const std::string& location);

// Resolves `name` by the setting `names:`, or returns nothing if it has no entry there.
std::optional<ResolvedLocation> locate_name(Context& context, const std::string& name);

// The folder that a command is told to put an item in.
struct TargetFolder {
  std::string folder;  // With links resolved.
  // The user named only a tier, so `folder` is that tier's usual folder for the command.
  bool is_tier = false;
};

// Resolves a WHERE argument. A tier's bare name stands for `usual_folder` in that tier.
TargetFolder locate_where(Context& context, const std::string& where,
                          const std::string& usual_folder);

}  // namespace stage
