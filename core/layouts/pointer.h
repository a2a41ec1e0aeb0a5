#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/layouts/series.h"

// Small files in which a trainer, a script or a person names a save.
namespace stage {

// The start of a text file, as UTF-8 with "\n" line ends. Nothing if it is no file, and empty if it
// is no text.
std::optional<std::string> read_small_text(const View& view, const std::string& path);

// The name that `line` gives, without spaces, quotes, the folders before it or a slash after it.
std::string name_in_pointer(std::string_view line);

// That of the file's first line that is neither blank nor a comment. Nothing if it is no file, and
// empty if it names nothing, as for a moment while it is rewritten.
std::optional<std::string> read_pointer(const View& view, const std::string& path);

// A link or a small file with a name such as "latest", "last_checkpoint" or "best.ckpt".
struct Pointer {
  std::string name;
  std::string named;                // A name, or a bare step.
  std::optional<std::string> link;  // Its text, if it is one.
};
std::vector<Pointer> pointers_in(const Entries& folder);

// Notes which saves the pointers name. A link to a save is not another save, and a pointer to the
// latest of a series shows that its numbers count progress.
void follow_pointers(const Entries& folder, const std::vector<Pointer>& pointers,
                     FolderSaves& found);

// OpenRLHF saves its actor and its critic in two folders, one after the other. Neither is of use
// without the other, so what the twin's pointer names is pointed at here too.
void add_pointers_of_twin(const Entries& folder, Run& run);

}  // namespace stage
