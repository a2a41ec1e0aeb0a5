#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/holds/hold.h"
#include "core/items/item.h"
#include "core/items/tags.h"
#include "core/records/rename_log.h"
#include "core/slurm/jobs.h"
#include "core/tiers/context.h"

namespace stage {

// Who wants to remove something.
enum class Remover : std::uint8_t {
  kPolicy,
  kPerson,  // The user's own leases do not count, except those of their other live jobs.
};

// Answers whether a path is pinned, leased or tagged by anyone. A tier's pins are read when they
// are first needed, and a lease when a path near it is asked about. The methods throw if the holds
// cannot be listed.
class HoldIndex {
 public:
  explicit HoldIndex(Context& context) : context_(context), jobs_(context) {}

  // Returns why the resolved `path` must stay, as in "pinned by ann", or an empty string if it may
  // go. A hold on the path, above it or below it counts. So does a pin on `copy_of`, the source
  // that the path was copied from.
  std::string on(const std::string& path, const std::string& copy_of = {},
                 Remover remover = Remover::kPolicy);

  // As on(), for an `item` whose usual place is `path`. A pin on any file of its source counts too.
  std::string on_item(const std::string& path, const Item& item,
                      Remover remover = Remover::kPolicy);

  // Describes all the pins and leases that are in force on `path`, above it or below it.
  std::vector<std::string> all_on(const std::string& path);

  // The tags on items at, above or below `path`.
  std::vector<TagMove> tags_on(const std::string& path);

  // Whether a pin, and not merely a lease, covers `path`.
  bool is_pinned(const std::string& path);

  // Returns when the newest lease on exactly this path was taken, or else any that is still in its
  // term.
  std::optional<Time> last_use(const std::string& path);

  // Returns the caller's implied pins on base models in the tier of `path`.
  std::vector<HoldRecord> own_implied_pins(const std::string& path);

  // While a plan is made, these make later answers act as if an implied pin had been removed or
  // added.
  void disregard(const HoldRecord& pin) { disregarded_.emplace(pin.path, pin.needed_by); }
  void assume(const HoldRecord& pin) { assumed_.emplace(pin.path, pin); }

  // Makes later answers include the pins and leases that were written since the last read.
  void look_again();

  // Deletes the caller's ended leases in the tier of `path`. The newest lease on each path stays,
  // because it records the last use.
  void clear_ended_leases(const std::string& path);

 private:
  // The holds that were read from one folder of records.
  struct HoldFolder {
    std::string root;
    std::optional<RecordStore<HoldRecord>> store;
    std::optional<Folder> folder;
    bool is_current = false;
    std::map<std::string, std::optional<HoldRecord>> by_name;  // Unset for an unreadable record.
    std::multimap<std::string, std::string> names_by_path;
    // The names of the leases that are read only when needed, by the path_key() of their paths.
    std::multimap<std::string, std::string> leases_by_key;
    std::optional<std::set<std::string>> renamed_keys;  // Of the old paths in the rename log.
    std::map<std::string, std::optional<Time>> starts;  // The results of start_of() so far.
    std::vector<std::string> moved_pins;  // The pins whose file is no longer at the pinned path.
  };

  // The tags of one tier.
  struct TagList {
    std::vector<TagMove> tags;
    bool is_current = false;
  };

  const std::vector<TagMove>& tags_near(const std::string& path);
  const std::string& place_of(const TagMove& tag);
  std::string on_item(const std::string& path, const Item& item, const Provenance& from,
                      Remover remover);
  const RenameLog& renames();
  HoldFolder& folder_at(const std::string& root);
  std::vector<HoldFolder*> folders_for(const std::string& path);
  std::vector<HoldFolder*> folders_for_source(const std::string& source);
  void read_hold(HoldFolder& held, const std::string& name);
  bool may_have_been_renamed(HoldFolder& held, std::string_view key);
  std::vector<std::string> holds_near(const HoldFolder& held, const std::string& path,
                                      bool only_pins) const;
  std::string first_hold(HoldFolder& held, const std::string& path, bool only_pins,
                         Remover remover);
  std::string describe_if_in_force(HoldFolder& held, const std::string& name,
                                   const std::string& path, bool only_pins, Remover remover);
  std::string renamed_pin(HoldFolder& held, const std::string& path) const;
  static std::optional<Time> start_of(HoldFolder& held, const std::string& name);
  bool is_in_usual_term(const HoldFolder& held, std::optional<Time> start);
  bool lasts(HoldFolder& held, const std::string& name, Remover remover);
  void clear_ended_among(HoldFolder& held, const std::vector<std::string>& leases);
  Time storage_time(const HoldFolder& held);

  Context& context_;
  Jobs jobs_;
  std::optional<RenameLog> renames_;
  std::map<std::string, TagList> tags_;               // Keyed by the tier's root.
  std::map<std::string, std::string> tagged_places_;  // Keyed by the path in the tag's record.
  std::set<std::pair<std::string, std::string>> disregarded_;
  std::map<std::string, HoldRecord> assumed_;  // Keyed by the pinned path.
  // Keyed by the tier's root. The empty key is for the user's own records.
  std::map<std::string, HoldFolder> folders_;
  // How far each tier's clock is ahead of this node's.
  std::map<std::string, std::chrono::nanoseconds> clock_offsets_;
};

}  // namespace stage
