#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/holds/claim.h"
#include "core/removal/copy_proof.h"
#include "core/transfer/transfer.h"

// A Target decides what a transfer does, and a Store looks and writes for it. So each rule of
// `pull`, `promote`, `copy` and `verify --repair` is written once, and holds on a remote too.
namespace stage {

// What a target wants to have in its store.
struct Goal {
  std::string name;
  ItemKind kind = ItemKind::kCopy;
  ItemForm form;
  bool verify = false;   // Trust no stamp of the destination's.
  bool update = false;   // Replace the files of a copy that differ.
  bool is_file = false;  // The copy is one file, with no folder and no manifest.
};

// What a transfer has done at one store, over all its tries.
struct TransferTotals {
  std::uint64_t bytes_copied = 0;
  std::uint64_t bytes_read_by_tasks = 0;
  std::size_t nodes = 1;
  Steps deleted;
};

// A folder in a store. It is an item if it has a manifest.
class StoredFolder : public ItemCopy, public std::enable_shared_from_this<StoredFolder> {
 public:
  virtual bool is_item() const = 0;

  // These require an item.
  virtual const ManifestHeader& header() = 0;
  virtual bool is_readable() = 0;  // Whether manifest() will work. Warns if it will not.
  virtual std::string owner() = 0;
  // As Item::is_known_copy_of(). A false answer only means that the manifest must be compared.
  virtual bool is_known_copy_of(Source& /*source*/) { return false; }
  // How the files depart from the manifest, with additions set aside. `twin`, if given, has the
  // manifest's content, and saves a remote from sending the files here.
  virtual Differences inspect(Reading reading, Source* twin) = 0;

  // The entries that are there, with packed files under their original names. With
  // `trusts_stamps`, a file has the digests that its stamp vouches for. What the store cannot hold,
  // such as an empty folder in object storage, is taken from the manifest or else from `expected`.
  virtual const Contents& list(const Contents& expected, bool trusts_stamps) = 0;
  // Reads the files at `paths` on both sides, and returns the files that differ. Requires: list().
  virtual std::vector<std::string> changed_among(Source& source,
                                                 const std::vector<std::string>& paths) = 0;
  // Makes durable the listed files, which another program may have written.
  virtual void sync_files() {}

  // For a folder that was found to hold `source`: remembers that, and makes its name durable, since
  // the command that published it may have been killed first.
  virtual void reuse(Source& source, const Goal& goal) = 0;
  // Gives the files at `paths` the execute bit. Returns false if they must be copied again instead.
  virtual bool make_executable(const std::vector<std::string>& /*paths*/) { return false; }

  // The location of a folder among `entries` that is, or once was, a pulled or promoted item.
  virtual std::optional<std::string> find_version_among(
      const std::vector<const Entry*>& entries) = 0;

  // Adapts a draft that is to repair this item from `source`.
  virtual void prepare_repair(Source& /*source*/, DraftSpec& /*spec*/) {}
  // Renames the file `path` to `new_path` in the same folder. Returns false if that is taken.
  virtual bool set_aside(const std::string& path, const std::string& new_path) = 0;
};

using StoredFolders = std::vector<std::shared_ptr<StoredFolder>>;

// A draft in any store. A transfer calls prepare(), start_filling(), sync() and perhaps verify().
// Its target then calls a publish_ function, update_copy() or mend(), and the transfer calls
// close().
class StoreDraft {
 public:
  virtual ~StoreDraft() = default;

  // Takes over what earlier drafts have left, and makes room.
  virtual void prepare() = 0;
  // Has other programs copy what they can. Returns the writer for the rest, or null if all is done.
  virtual DraftWriter* start_filling() = 0;
  virtual void sync() = 0;
  // Reads the files back. Throws Failure::kDamaged unless they match the source.
  virtual void verify() = 0;

  // These return false if the name is taken. A version can then be tried under another name.
  virtual bool publish_version(const std::string& name) = 0;
  virtual bool publish_copy() = 0;
  virtual bool publish_file(bool replaces) = 0;
  // Puts the files into the existing copy, and brings its manifest up to date.
  virtual void update_copy() = 0;
  // Puts the files for which `is_right` holds into the item that DraftSpec::mends names.
  virtual void mend(const std::function<bool(const Entry&)>& is_right) = 0;

  // Whether another process has taken the draft away.
  virtual bool was_taken() = 0;
  // Changes how the next draft is made so as to avoid `error`. Returns whether it could.
  virtual bool avoid(const Error& /*error*/) { return false; }
  // The last call. With `keeps`, a later command can resume from what is not published.
  virtual void close(bool keeps) = 0;
};

// The content for which a name is reserved.
struct PublishedContent {
  Digest id;
  ItemForm form;
};

// How a folder that is to take a copy can be filled.
enum class FillMethod : std::uint8_t {
  kNotEmpty,
  kReplaceable,
  kFilledInPlace,  // It must stay the same folder, as a mount point must.
  kTierRoot,       // It is filled in place, and gets no manifest.
};

// A folder that copies are published into, in a local tier or on a remote. One target uses it at a
// time.
class Store {
 public:
  virtual ~Store() = default;

  // The path or remote location of `name`, or of the store itself.
  virtual std::string location(const std::string& name = {}) const = 0;
  // The reverse of location().
  std::string name_at(const std::string& item) const;
  // Where a local store makes its drafts and publishes them. Null for a remote.
  virtual Destination* destination() { return nullptr; }
  bool is_local() { return destination() != nullptr; }
  // Without renames a draft is built under its final name, so the plan must choose that name.
  virtual bool has_renames() const { return true; }
  virtual AccessRule rule() const { return {}; }
  virtual ItemForm usual_form() const = 0;

  // Starts one try of a transfer, which starts over if the source changes or another process gets
  // in its way. Forgets what earlier tries have seen. Both arguments must outlive the try. Throws
  // if the store cannot take the source.
  virtual void begin(Source& source, const Goal& goal) = 0;

  // The pulled, promoted and rescued items of `name`, the newest first. Within a try, the store may
  // leave out versions whose names show that they have other content.
  virtual StoredFolders versions(const std::string& name) = 0;
  // Null unless there is an item whose header can be read.
  virtual std::shared_ptr<StoredFolder> find_item(const std::string& name) = 0;
  // What `pull` or `promote` published as `name`, even if it has gone since.
  virtual std::optional<PublishedContent> published_as(const std::string& name) = 0;
  // Makes the goal's name stand for `version`, if promotes of other content have come since.
  virtual void make_newest_promote(StoredFolder& /*version*/) {}

  // The functions below require begin(). type_of() takes any name; the others work on Goal::name.
  virtual std::optional<FileType> type_of(const std::string& name) = 0;
  virtual FillMethod emptiness() = 0;
  virtual std::shared_ptr<StoredFolder> open_folder() = 0;
  // The file's entry, if it has the source's bytes in the goal's form. It is then durable.
  virtual std::optional<Entry> find_identical_file() = 0;
  // As Claim::take().
  virtual std::unique_ptr<Claim> claim() = 0;
  // `holds_claim` says that any other writer has stalled, and may be taken over.
  virtual std::unique_ptr<StoreDraft> make_draft(const Plan& plan, const TransferOptions& options,
                                                 bool holds_claim, TransferTotals& totals) = 0;
  // Adds to `outcome` what only the store knows.
  virtual void report(const Plan& plan, Outcome& outcome) = 0;
};

// One destination of a transfer, and the rules by which it takes a source.
class Target {
 public:
  Target(std::shared_ptr<Store> store, Goal goal)
      : store_(std::move(store)), goal_(std::move(goal)) {}
  virtual ~Target() = default;

  Store& store() const { return *store_; }
  const Goal& goal() const { return goal_; }
  const std::string& name() const { return goal_.name; }
  ItemForm form() const { return goal_.form; }
  Destination& destination() const { return *store_->destination(); }  // Requires a local store.
  std::string location() const { return store_->location(goal_.name); }

  // With Reading::kNone, reads no payload, and returns a plan only if stamps show that there is
  // nothing to do. Otherwise always returns a plan.
  virtual std::optional<Plan> plan(Source& source, Reading reading) = 0;

  // Puts a filled and checked draft in place. Returns the copy's location.
  virtual std::string publish(Source& source, const Plan& plan, StoreDraft& draft) = 0;

 private:
  const std::shared_ptr<Store> store_;
  const Goal goal_;
};

// Whether `item` was made from the path or alias `source`, with the files that `selection` takes.
bool is_made_from(StoredFolder& item, const std::string& source, const std::string& selection);

// Whether the manifest of `item` lists the source's content. Reads the source only up to the first
// difference, and with Reading::kNone not at all.
bool lists_source(StoredFolder& item, Source& source, Reading reading);

// Returns a plan to fill `item` from `source`, whose draft wants nothing yet.
Plan plan_to_mend(StoredFolder& item, Source& source, DraftSpec draft);

void sort_newest_first(StoredFolders& items);

// The manifest of a copy into which `written` has been put. It lists `source`, and whatever else
// `old` listed, as far as they are among the entries that are `stored` there now.
Contents updated_manifest(const Contents& source, const Contents& old, const Contents& written,
                          Contents stored);

}  // namespace stage
