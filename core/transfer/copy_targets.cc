#include "core/transfer/copy_targets.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/base/escape.h"
#include "core/transfer/local_store.h"
#include "io/base/path.h"
#include "policies/publishing.h"

namespace stage {
namespace {

constexpr const char* kCopyIsIdentical = "already there, and identical";

PathHolder holder_of_path(std::optional<FileType> found, FileType wanted) {
  if (!found) return PathHolder::kNothing;
  return found == wanted ? PathHolder::kSameType : PathHolder::kOtherType;
}

// The files that can be executed on one side only.
std::vector<std::string> other_execute_bits(const Contents& one, const Contents& other) {
  std::vector<std::string> paths;
  std::ranges::merge(lost_execute_bits(one, other), lost_execute_bits(other, one),
                     std::back_inserter(paths));
  return paths;
}

void add_sorted(std::vector<std::string>& paths, const std::vector<std::string>& more) {
  paths.insert(paths.end(), more.begin(), more.end());
  std::ranges::sort(paths);
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
}

// Copies a tree to a folder that may be edited and updated afterwards.
class TreeCopy final : public Target {
 public:
  using Target::Target;

  std::optional<Plan> plan(Source& source, Reading reading) override {
    source.check_apart_from(location());
    CopyFacts facts{holder_of_path(store().type_of(name()), FileType::kFolder), goal().update};
    const FillMethod emptiness =
        facts.holder == PathHolder::kSameType ? store().emptiness() : FillMethod::kReplaceable;
    std::shared_ptr<StoredFolder> copy;
    ItemForm present =
        emptiness == FillMethod::kReplaceable || emptiness == FillMethod::kFilledInPlace
            ? form()
            : ItemForm();
    if (emptiness == FillMethod::kNotEmpty) {
      copy = store().open_folder();
      if (copy->is_item()) present = copy->header().form;
      facts.is_version = copy->is_item() && copy->header().kind != ItemKind::kCopy;
    } else if (facts.holder != PathHolder::kOtherType) {
      facts.holder = PathHolder::kNothing;
      facts.is_reserved = store().published_as(name()).has_value();
    }
    facts.is_in_other_form = present != form();

    const CopyVerdict verdict = judge_copy(facts);
    if (verdict == CopyVerdict::kCompare && form().is_bundled)
      return keep_bundled(source, *copy, reading);
    if (verdict == CopyVerdict::kCompare) return plan_for_existing(source, *copy, facts, reading);
    if (verdict != CopyVerdict::kCreate) throw refusal(verdict, present);
    if (reading == Reading::kNone) return std::nullopt;
    Plan plan = emptiness == FillMethod::kReplaceable
                    ? Plan{Action::kPublish, location(), "a new copy",
                           DraftSpec{.name = name(), .rule = store().rule()}}
                    : plan_patch({}, "the destination is empty");
    plan.take_all(source, form());
    return plan;
  }

  std::string publish(Source&, const Plan& plan, StoreDraft& draft) override {
    if (plan.action == Action::kPatch) {
      draft.update_copy();
    } else if (!draft.publish_copy()) {
      throw ChangedError(location());
    }
    return location();
  }

 private:
  // `present` is the form that the destination has.
  Error refusal(CopyVerdict verdict, ItemForm present) const {
    const auto because = [&](const std::string& why, const std::string& remedy) {
      return Error(Failure::kUsage, location() + " " + why, remedy);
    };
    const std::string elsewhere = "choose another destination";
    if (verdict == CopyVerdict::kRefuseVersion) return never_changes(location());
    if (verdict == CopyVerdict::kRefuseType)
      return because("exists and is not a folder", elsewhere);
    if (verdict == CopyVerdict::kRefuseReserved)
      return because(
          "is reserved for an earlier staged copy, which jobs may still load by this path",
          elsewhere);
    if (present.is_bundled && goal().update)
      return because("is a bundled copy, which cannot be updated", "copy to a new folder");
    if (present.is_bundled && !form().is_bundled)
      return because("exists and is bundled", elsewhere + ", or add --bundle");
    if (present.is_bundled != form().is_bundled)
      return because("exists and is not bundled", "choose a new folder, or give --bundle=false");
    // Only a manifest can say that files are packed, and all files of an item are packed alike.
    if (present.packing == Packing::kPlain)
      return because("exists and is not compressed",
                     "choose a new folder, or leave out --compress");
    return because("exists and is compressed",
                   elsewhere + ", or add --compress=" + std::string(to_string(present.packing)));
  }

  // An update would have to write all shards anew, so a bundled copy is only ever kept.
  std::optional<Plan> keep_bundled(Source& source, StoredFolder& copy, Reading reading) {
    if (reading == Reading::kNone && goal().verify) return std::nullopt;
    if (!lists_source(copy, source, reading)) {
      if (reading == Reading::kNone) return std::nullopt;
      throw Error(Failure::kUsage,
                  location() + " differs from the source, and a bundled copy cannot be updated",
                  "copy to a new folder");
    }
    const Differences state = copy.inspect(goal().verify ? Reading::kEverything : reading, nullptr);
    if (!state.identical()) {
      if (reading == Reading::kNone) return std::nullopt;
      throw Error(Failure::kDamaged, location() + " is damaged (" + state.describe() + ")",
                  "to discard the changes, run: stage verify --repair " + shell_quote(location()));
    }
    copy.reuse(source, goal());
    return Plan{.item = location(), .reason = kCopyIsIdentical};
  }

  std::optional<Plan> plan_for_existing(Source& source, StoredFolder& copy, CopyFacts facts,
                                        Reading reading) {
    if (reading == Reading::kNone && (!copy.is_item() || goal().verify)) return std::nullopt;
    const Contents& wanted = source.contents();
    if (copy.is_item()) copy.recall(source.contents());
    const Contents& present = copy.list(wanted, !goal().verify);
    Differences differences = compare_with(source, copy, present, reading);
    const std::vector<std::string> other_bits = other_execute_bits(wanted, present);
    facts.content = differences.identical() ? ContentMatch::kSame : ContentMatch::kDifferent;
    facts.has_other_execute_bits = !other_bits.empty();
    facts.has_stale_manifest = goal().update && copy.is_item() &&
                               (!compare(wanted, copy.manifest()).has_all() ||
                                !other_execute_bits(wanted, copy.manifest()).empty());

    const CopyVerdict verdict = judge_copy(facts);
    if (verdict != CopyVerdict::kKeep && reading == Reading::kNone) return std::nullopt;
    if (verdict == CopyVerdict::kRefuseContent)
      throw copy_differs(location(), differences.describe());
    if (verdict == CopyVerdict::kKeep) copy.reuse(source, goal());
    if (reading != Reading::kNone) copy.sync_files();
    if (verdict == CopyVerdict::kKeep) return Plan{.item = location(), .reason = kCopyIsIdentical};
    if (verdict == CopyVerdict::kUpdateManifest)
      return plan_patch({}, "stage's list of its files is out of date");
    add_sorted(differences.changed, other_bits);
    return plan_update(wanted, copy, present, differences);
  }

  // Leaves out the differences that do not count: an update keeps extra files, and an item may have
  // additions.
  Differences compare_with(Source& source, StoredFolder& copy, const Contents& present,
                           Reading reading) const {
    Differences differences = compare(source.contents(), present);
    const auto set_aside = [&] {
      if (goal().update) {
        differences.extra.clear();
      } else if (copy.is_item()) {
        differences.set_aside_additions(source.contents());
      }
    };
    set_aside();
    if (reading == Reading::kNone || (!goal().update && !differences.agree())) return differences;
    add_sorted(differences.changed,
               copy.changed_among(source, std::exchange(differences.unread, {})));
    source.check_unchanged();
    set_aside();
    return differences;
  }

  Plan plan_patch(std::vector<const Entry*> wanted, const std::string& reason) const {
    return {Action::kPatch, location(), reason,
            DraftSpec{name(), std::move(wanted), store().rule(), true}};
  }

  Plan plan_update(const Contents& source, StoredFolder& copy, const Contents& present,
                   const Differences& differences) const {
    for (const std::string& path : differences.changed) {
      const auto is_folder = [&](const Contents& in) {
        return in.find(path)->type == FileType::kFolder;
      };
      if (is_folder(source) == is_folder(present)) continue;
      throw Error(Failure::kUsage,
                  join(location(), path) +
                      " cannot be updated: a file would replace a folder, or a folder a file",
                  "rename it, or copy to a new folder");
    }
    std::vector<std::string> paths = differences.missing;
    add_sorted(paths, differences.changed);
    Plan plan = plan_patch(entries_at(source, paths), differences.describe());
    if (const auto version = copy.find_version_among(plan.draft.wanted))
      throw never_changes(*version);
    plan.draft.choose_forms(source, form().packing, present);
    check_spares_packed_files(plan.draft, present);
    return plan;
  }

  void check_spares_packed_files(const DraftSpec& spec, const Contents& present) const {
    for (const Entry& entry : present.entries()) {
      if (!entry.form.is_packed()) continue;
      const Entry namesake{.path = entry.stored_path()};
      const auto wanted = std::ranges::lower_bound(spec.wanted, entry.path, {}, &Entry::path);
      const bool loses_type =
          wanted != spec.wanted.end() && (*wanted)->path == entry.path && !(*wanted)->is_file();
      if (loses_type || (spec.wants(namesake) && !spec.form_of(namesake).is_packed())) {
        throw Error(Failure::kUsage,
                    join(location(), namesake.path) +
                        " is in the way of a new file, and --update deletes nothing",
                    "copy to a new folder");
      }
    }
  }
};

// Copies one file, which gets no manifest.
class FileCopy final : public Target {
 public:
  using Target::Target;

  std::optional<Plan> plan(Source& source, Reading reading) override {
    source.check_apart_from(location());
    CopyFacts facts{holder_of_path(store().type_of(name()), FileType::kFile), goal().update};
    if (judge_copy(facts) == CopyVerdict::kRefuseType) {
      throw Error(Failure::kUsage, location() + " is not a file, but the source is",
                  "give the full path of the new file, such as " +
                      shell_quote(join(location(), name_of(source.spec().path))));
    }
    if (source.contents().files() == 0)
      throw Error(Failure::kNotFound, source.spec().path + " is left out by --exclude",
                  "change or remove --exclude");
    if (reading == Reading::kNone) return std::nullopt;
    if (judge_copy(facts) == CopyVerdict::kCompare) {
      const std::optional<Entry> same = store().find_identical_file();
      facts.content = same ? ContentMatch::kSame : ContentMatch::kDifferent;
      facts.has_other_execute_bits =
          same && same->is_executable() != source.contents().entries().front().is_executable();
    }
    const CopyVerdict verdict = judge_copy(facts);
    if (verdict == CopyVerdict::kKeep) return Plan{.item = location(), .reason = kCopyIsIdentical};
    if (verdict == CopyVerdict::kRefuseContent) throw copy_differs(location(), "its content");
    const bool is_new = verdict == CopyVerdict::kCreate;
    return Plan{
        is_new ? Action::kPublish : Action::kPatch, location(),
        is_new ? "a new copy" : "the source differs from this file",
        DraftSpec{
            name(), all_entries(source.contents()), store().rule(), true, "", {{form().packing}}}};
  }

  std::string publish(Source&, const Plan& plan, StoreDraft& draft) override {
    if (!draft.publish_file(plan.action == Action::kPatch)) throw ChangedError(location());
    return location();
  }
};

}  // namespace

std::unique_ptr<Target> make_copy(std::shared_ptr<Store> store, const std::string& name,
                                  CopyRules rules, bool is_file) {
  const bool bundles =
      !is_file && rules.bundles.value_or(!rules.update && store->usual_form().is_bundled);
  Goal goal{name,         ItemKind::kCopy, ItemForm{rules.packing, bundles},
            rules.verify, rules.update,    is_file};
  if (is_file) return std::make_unique<FileCopy>(std::move(store), std::move(goal));
  return std::make_unique<TreeCopy>(std::move(store), std::move(goal));
}

std::unique_ptr<Target> make_tree_copy(Context& context, const std::string& path, CopyRules rules) {
  return make_copy(LocalStore::for_tree(context, path, rules.update), name_of(path), rules, false);
}

std::unique_ptr<Target> make_file_copy(Context& context, const std::string& path, CopyRules rules) {
  return make_copy(LocalStore::for_file(context, path), name_of(path), rules, true);
}

}  // namespace stage
