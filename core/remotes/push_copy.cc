#include <algorithm>

#include "core/base/escape.h"
#include "core/remotes/carry.h"
#include "core/remotes/parents.h"
#include "core/remotes/push.h"
#include "core/remotes/upload.h"
#include "io/base/path.h"

namespace stage {
namespace {

class CopyPush {
 public:
  CopyPush(Context& context, Shipment& shipment, const RemotePlace& place, CopyRules rules)
      : context_(context),
        shipment_(shipment),
        place_(place),
        rules_(rules),
        beside_(place.transport->list(parent_of(place.path), {.depth = 1})),
        upload_(context, shipment, place, beside_, rules.verify) {
    shipment.examine();
  }

  Outcome copy_tree() {
    if (is_taken() && place_.transport->find_file(place_.path)) {
      throw Error(Failure::kUsage, place_.location() + " exists and is not a folder",
                  "choose another destination");
    }
    std::optional<RemoteFolder> present =
        is_taken() ? RemoteFolder::find(context_, place_) : std::nullopt;
    if (present && !present->is_empty() && !upload_.is_own_remains(*present)) {
      check_is_not_half_ours(*present);
      return copy_over(*present);
    }
    if (context_.dry_run) return outcome(Action::kPublish, "a new copy");
    if (!upload_.publish_as(name_of(place_.path), present.has_value())) {
      upload_.discard();
      throw ChangedError(place_.location());
    }
    return published(Action::kPublish, "a new copy");
  }

  Outcome copy_file() {
    if (shipment_.source().contents().files() == 0) {
      throw Error(Failure::kNotFound, shipment_.source().spec().path + " is left out by --exclude");
    }
    const std::string name = name_of(place_.path);
    const bool is_there = is_taken();
    if (is_there && !beside_->find(name)->is_file()) {
      throw Error(Failure::kUsage, place_.location() + " is not a file",
                  "give the copy's own name");
    }
    if (is_there) check_can_compare();
    if (is_there &&
        place_.transport->differing(shipment_.load_as(name, parent_of(place_.path)), rules_.verify)
            .empty()) {
      return identical(kByHash);
    }
    if (is_there && !rules_.update) throw copy_differs(place_.location(), "its content");
    const Action action = is_there ? Action::kPatch : Action::kPublish;
    const std::string reason = is_there ? "it differs" : "a new copy";
    if (context_.dry_run) return outcome(action, reason);
    if (!upload_.publish_file(is_there)) throw ChangedError(place_.location());
    return published(action, reason);
  }

 private:
  bool is_taken() const { return beside_ && beside_->find(name_of(place_.path)) != nullptr; }

  void check_is_not_half_ours(const RemoteFolder& present) const {
    const std::vector<std::string> intruders = upload_.intruders_in(present);
    if (intruders.empty()) return;
    throw Error(Failure::kUsage,
                "cannot finish the copy to " + place_.location() +
                    ": other files have been put there meanwhile (" + some_of(intruders) + ")",
                "move them elsewhere, or choose another destination");
  }

  // Object storage has links and folders only in a manifest.
  void check_links_and_folders(RemoteFolder& present) {
    if (place_.transport->is_file_system()) return;
    check_no_folder_is_replaced(present.payload());
    if (present.is_item()) {
      const Differences differences = compare(shipment_.contents(), present.manifest());
      if (!differences.agree() && !rules_.update)
        throw copy_differs(place_.location(), differences.describe());
      return check_no_folder_is_replaced(present.manifest());
    }
    for (const Entry& entry : shipment_.contents().entries()) {
      if (entry.type != FileType::kLink) continue;
      throw Error(Failure::kUsage,
                  place_.location() + " is no item, so it cannot keep the link " + entry.path,
                  "leave it out with --exclude, or choose another destination");
    }
  }

  void check_no_folder_is_replaced(const Contents& there) {
    for (const Entry& entry : there.entries()) {
      for (std::string path = parent_of(entry.path); !path.empty(); path = parent_of(path)) {
        const Entry* ours = shipment_.contents().find(path);
        if (ours != nullptr && ours->type != FileType::kFolder) throw folder_on_one_side(path);
      }
    }
  }

  Error folder_on_one_side(const std::string& path) const {
    return {Failure::kUsage,
            join(place_.location(), path) +
                " is a folder on one side only, and --update deletes nothing",
            "move it out of the way"};
  }

  // A dry run writes nothing, so it cannot pack or unpack the source.
  void check_can_compare() const {
    if (!context_.dry_run || !shipment_.needs_staging()) return;
    throw Error(
        Failure::kUsage,
        "a dry run cannot compare a source with its copy in another form at " + place_.location(),
        "leave out --dry-run: without --update, nothing there is changed");
  }

  Outcome copy_over(RemoteFolder& present) {
    const bool is_item = present.is_item();
    if (is_item && present.header().kind != ItemKind::kCopy && rules_.update) {
      throw never_changes(place_.location());
    }
    if (is_item && !rules_.verify && !rules_.update &&
        shipment_.is_described_by(present.header()) &&
        present.compare_sizes(present.manifest()).agree()) {
      return identical(kBySize);
    }
    check_can_compare();
    Differences differences = present.compare_sizes(shipment_.contents());
    if (rules_.update) differences.extra.clear();
    if (rules_.update || differences.agree()) {
      std::vector<std::string> unlike = shipment_.differing(place_, rules_.verify);
      std::erase_if(unlike, [&](const std::string& path) {
        return std::ranges::binary_search(differences.missing, path) ||
               std::ranges::binary_search(differences.changed, path);
      });
      differences.changed.insert(differences.changed.end(), unlike.begin(), unlike.end());
    }
    if (!differences.agree() && !rules_.update) {
      throw copy_differs(place_.location(), differences.describe());
    }
    check_links_and_folders(present);
    const bool is_listed = !is_item || !rules_.update || lists_source(present);
    if (differences.agree() && is_listed) return identical(kByHash);
    return update(present, differences);
  }

  bool lists_source(RemoteFolder& item) {
    shipment_.read([](std::uint64_t) {});
    return compare(shipment_.contents(), item.manifest()).has_all();
  }

  Outcome update(RemoteFolder& present, const Differences& differences) {
    std::vector<std::string> paths = differences.missing;
    paths.insert(paths.end(), differences.changed.begin(), differences.changed.end());
    check_may_replace(present, paths);
    Outcome result = outcome(Action::kPatch, differences.agree() ? "its manifest is out of date"
                                                                 : differences.describe());
    result.bytes_copied = 0;
    for (const std::string& path : paths)
      result.bytes_copied += shipment_.contents().find(path)->size();
    result.bytes_read = result.bytes_copied;
    if (context_.dry_run) return result;

    shipment_.read([](std::uint64_t) {});
    shipment_.send_over(present, paths);
    std::ranges::sort(paths);
    const std::optional<RemoteFolder> now = RemoteFolder::find(context_, place_);
    if (!now) throw bad_copy(place_.location(), "it is gone");
    Differences wrong = now->compare_sizes(shipment_.contents());
    wrong.extra.clear();
    if (wrong.agree() && rules_.verify) wrong.changed = shipment_.differing(place_, true, paths);
    shipment_.confirm();
    if (!wrong.agree()) throw bad_copy(place_.location(), wrong.describe());
    if (present.is_item()) {
      shipment_.send_manifest(place_, merged_manifest(present));
      place_.transport->sync(join(place_.path, kStateFolder));
    }
    result.checked =
        rules_.verify || place_.transport->checks_hashes(place_.path) ? kByHash : kBySize;
    return result;
  }

  void check_may_replace(RemoteFolder& present, const std::vector<std::string>& paths) {
    if ((present.is_item() ? present.header().packing : Packing::kPlain) != shipment_.packing()) {
      throw Error(Failure::kUsage, "cannot update " + place_.location() + ": it is in another form",
                  "give --compress as it was given at first, or choose another destination");
    }
    for (const Entry* entry : entries_at(shipment_.contents(), paths)) {
      const Entry* there = present.payload().find(entry->path);
      const bool is_folder = entry->type == FileType::kFolder;
      if (there != nullptr && is_folder != (there->type == FileType::kFolder)) {
        throw folder_on_one_side(entry->path);
      }
      if (!is_folder || present.payload().find(join(entry->path, manifest_path())) == nullptr)
        continue;
      const RemotePlace inner = place_.below(entry->path);
      if (RemoteFolder::open_item(context_, inner).header().kind != ItemKind::kCopy) {
        throw never_changes(inner.location());
      }
    }
  }

  // The source, and whatever else was listed and is still there.
  Contents merged_manifest(RemoteFolder& item) {
    const Contents& source = shipment_.contents();
    const std::vector<std::string> lost = item.compare_sizes(item.manifest()).missing;
    std::vector<std::pair<std::string, const Contents*>> paths;
    for (const Entry& entry : source.entries()) paths.emplace_back(entry.path, &source);
    for (const std::string& path : compare(source, item.manifest()).extra) {
      if (!std::ranges::binary_search(lost, path)) paths.emplace_back(path, &item.manifest());
    }
    std::ranges::sort(paths);
    Contents merged;
    for (const auto& [path, from] : paths) {
      merged.append(*from->find(path), from->pieces_of(*from->find(path)));
    }
    return merged;
  }

  Outcome outcome(Action action, const std::string& reason, const char* checked = "") const {
    Outcome result = shipment_.outcome_at(place_.location());
    result.action = action;
    result.reason = reason;
    result.checked = checked;
    if (action != Action::kNone) result.bytes_copied = result.bytes_read = result.bytes_total;
    return result;
  }

  Outcome identical(const char* checked) const {
    if (!context_.dry_run) place_.make_durable();
    return outcome(Action::kNone, kCopyIsIdentical, checked);
  }

  Outcome published(Action action, const std::string& reason) const {
    Outcome result = outcome(action, reason);
    upload_.report(result);
    return result;
  }

  Context& context_;
  Shipment& shipment_;
  const RemotePlace& place_;
  const CopyRules rules_;
  const std::optional<Contents> beside_;
  Upload upload_;
};

}  // namespace

Outcome push_copy(Context& context, const SourceSpec& spec, const RemotePlace& place,
                  CopyRules rules) {
  if (place.path == "/") {
    throw Error(Failure::kUsage, "cannot copy to " + place.location(), "give the copy's own name");
  }
  Outcome outcome;
  TaskGroup while_listing(context.scheduler, 1);
  while_listing.spawn([&] { check_lies_in_no_fixed_item(context, place); });
  Shipment::run(context, spec, place, ItemKind::kCopy, rules.packing, [&](Shipment& shipment) {
    while_listing.join();
    CopyPush push(context, shipment, place, rules);
    outcome = spec.is_lone_file() ? push.copy_file() : push.copy_tree();
  });
  return outcome;
}

}  // namespace stage
