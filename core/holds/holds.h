#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/holds/hold.h"
#include "core/items/item.h"
#include "core/records/rename_log.h"
#include "core/slurm/jobs.h"
#include "core/tiers/context.h"

namespace stage {

// Who wants to remove something.
enum class Remover : std::uint8_t {
  kPolicy,
  kPerson,  // Is not kept back by their own leases, except those of other jobs that are alive.
};

// Everyone's pins and leases. Each tier's are read when first needed. Throws if they cannot be.
class Holds {
 public:
  explicit Holds(Context& context) : context_(context), jobs_(context) {}

  // Why the resolved `path` must stay, as in "pinned by ann": for a hold on it, above it or below
  // it. A pin on `copy_of`, which it was made from, counts too. Empty if it is free.
  std::string on(const std::string& path, const std::string& copy_of = {},
                 Remover remover = Remover::kPolicy);

  // The same for `item`, which belongs at `path`. A pin on any member of its source counts.
  std::string on_item(const std::string& path, const Item& item,
                      Remover remover = Remover::kPolicy);

  // Whether a pin is among its holds.
  bool is_pinned(const std::string& path);

  // When the newest lease on exactly this path was taken.
  std::optional<Time> last_use(const std::string& path);

  // The caller's pins in the tier of `path` that adapters imply.
  std::vector<Hold> own_implied_pins(const std::string& path);

  // For a plan: answer as if an implied pin had been taken away, or added.
  void disregard(const Hold& pin) { disregarded_.emplace(pin.path, pin.needed_by); }
  void assume(const Hold& pin) { assumed_.emplace(pin.path, pin); }

  // Makes later answers take in what has been pinned and leased since.
  void look_again();

  // Deletes the caller's ended leases in the tier of `path`, but for each path's last use.
  void clear_ended_leases(const std::string& path);

 private:
  struct Shelf {
    std::string root;
    std::optional<Folder> folder;
    bool is_current = false;
    std::map<std::string, std::optional<Hold>> by_name;  // Nothing for one that cannot be read.
    std::multimap<std::string, std::string> names_by_path;
    std::vector<std::string> strays;  // The names of pins on what has left their path.
  };

  std::string on_item(const std::string& path, const Item& item, const Provenance& from,
                      Remover remover);
  const RenameLog& renames();
  Shelf& shelf_at(const std::string& root);
  std::vector<Shelf*> shelves_for(const std::string& path);
  std::vector<Shelf*> shelves_for_source(const std::string& source);
  std::string first_hold(const Shelf& shelf, const std::string& path, bool only_pins,
                         Remover remover);
  std::string renamed_pin(const Shelf& shelf, const std::string& path) const;
  std::optional<Time> start_of(const Shelf& shelf, const std::string& name) const;
  bool lasts(const Shelf& shelf, const std::string& name, Remover remover);
  Time storage_time(const Shelf& shelf);

  Context& context_;
  Jobs jobs_;
  std::optional<RenameLog> renames_;
  std::set<std::pair<std::string, std::string>> disregarded_;
  std::map<std::string, Hold> assumed_;   // By path.
  std::map<std::string, Shelf> shelves_;  // By the tier's root; the user's own by the empty text.
  std::map<std::string, std::chrono::nanoseconds> clock_offsets_;
};

}  // namespace stage
