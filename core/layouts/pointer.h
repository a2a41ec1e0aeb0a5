#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/layouts/series.h"

// A pointer is a link or a small file by which a trainer, a script or a person names a checkpoint.
namespace stage {

// Reads the start of a text file, as UTF-8 with "\n" line ends. Returns nothing if there is no such
// file, and the empty string if the file is not text.
std::optional<std::string> read_small_text(const Entries& folder, std::string_view name);

// The name that `line` gives, without spaces, quotes, the folders before it or a slash after it.
std::string name_in_pointer(std::string_view line);

// Returns the name in the first line that is neither blank nor a comment. Returns nothing if there
// is no such file, and the empty string if it names nothing, as for a moment while it is rewritten.
std::optional<std::string> read_pointer(const Entries& folder, std::string_view name);

// A pointer that was found by its name, such as "latest", "last_checkpoint" or "best.ckpt".
struct Pointer {
  std::string name;
  std::string named;                // What it points at: a name, or a bare step.
  std::optional<std::string> link;  // The link's text, if the pointer is a link.
};
std::vector<Pointer> pointers_in(const Entries& folder);

// Notes which checkpoints the pointers name, and removes the links that were taken for checkpoints.
// A pointer to the latest of a series also shows that the series' numbers count progress.
void follow_pointers(const Entries& folder, const std::vector<Pointer>& pointers,
                     FolderSeries& found);

// OpenRLHF saves its actor and its critic in two folders, one after the other. Neither is of use
// without the other, so what the other folder's pointers name counts as pointed at here too.
void add_actor_critic_pointers(const Entries& folder, FolderScan& scan);

}  // namespace stage
