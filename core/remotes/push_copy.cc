#include <algorithm>

#include "core/remotes/carry.h"
#include "core/remotes/push.h"
#include "core/remotes/upload.h"
#include "core/text.h"
#include "io/path.h"

namespace stage {
namespace {

constexpr std::size_t kLooksAtOnce = 4;

void check_is_no_fixed_item(Context& context, const RemotePlace& folder) {
  if (!folder.transport->find_file(join(folder.path, manifest_path()))) return;
  std::optional<RemoteFolder> item = RemoteFolder::find_usable_item(context, folder);
  if (item && item->header().kind != ItemKind::kCopy) throw never_changes(folder.location());
}

void check_lies_in_no_fixed_item(Context& context, const RemotePlace& place) {
  std::vector<RemotePlace> above;
  for (RemotePlace at = place.parent(); at.path != "/"; at = at.parent()) {
    if (at.path == at.root()) break;
    above.push_back(at);
  }
  for_each_index(context.scheduler, above.size(), kLooksAtOnce, [&](std::size_t i) {
    try {
      check_is_no_fixed_item(context, above[i]);
    } catch (const Error& error) {
      // Only a refused login has no errno. A folder that is closed to us is no item of ours.
      if (error.failure() != Failure::kDenied || error.code() == 0) throw;
    }
  });
}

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

  // Object storage has links only in a manifest.
  std::vector<std::string> links_lacking(RemoteFolder& present) {
    std::vector<std::string> paths;
    if (place_.transport->is_file_system()) return paths;
    for (const Entry& entry : shipment_.contents().entries()) {
      if (entry.type != FileType::kLink) continue;
      const Entry* listed = present.is_item() ? present.manifest().find(entry.path) : nullptr;
      if (listed == nullptr || listed->target != entry.target) paths.push_back(entry.path);
    }
    return paths;
  }

  void check_links(RemoteFolder& present) {
    const std::vector<std::string> links = links_lacking(present);
    if (links.empty()) return;
    if (!present.is_item()) {
      throw Error(Failure::kUsage,
                  place_.location() + " is no item, so it cannot keep the links " + some_of(links),
                  "leave them out with --exclude, or choose another destination");
    }
    if (!rules_.update)
      throw copy_differs(place_.location(), Differences{.changed = links}.describe());
  }

  // A dry run writes nothing, so it cannot pack or unpack the source.
  void check_can_compare() const {
    if (!context_.dry_run || !shipment_.needs_depot()) return;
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
    check_links(present);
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
        throw Error(Failure::kUsage,
                    join(place_.location(), entry->path) +
                        " is a folder on one side only, and --update deletes nothing",
                    "move it out of the way");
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
    if (!context_.dry_run) place_.transport->sync_name(place_.path);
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
