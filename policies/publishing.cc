#include "policies/publishing.h"

namespace stage {

VersionVerdict judge_version(const VersionFacts& version) {
  if (version.is_in_other_form || version.may_be_dropped ||
      (version.was_damaged && !version.accepts_damage) ||
      version.content == ContentMatch::kDifferent) {
    return VersionVerdict::kPassOver;
  }
  if (version.content == ContentMatch::kUnknown) return VersionVerdict::kCompare;
  if (version.condition == ItemCondition::kUnknown) return VersionVerdict::kInspect;
  if (version.condition == ItemCondition::kIntact) return VersionVerdict::kUse;
  if (version.condition == ItemCondition::kEdited) return VersionVerdict::kLeaveEdited;
  return version.is_mine ? VersionVerdict::kMend : VersionVerdict::kLeaveToOwner;
}

bool prefers_versioned_name(NameUse plain, NameUse versioned) {
  return versioned == NameUse::kThisContent && plain != NameUse::kThisContent;
}

LossVerdict judge_loss(const LossFacts& loss) {
  if (loss.lacks_old_files && !loss.is_saved_anew) return LossVerdict::kThinned;
  return loss.copy_took_what_was_left ? LossVerdict::kAskOlderCopy : LossVerdict::kWhole;
}

CopyVerdict judge_copy(const CopyFacts& copy) {
  const bool is_free = copy.holder == PathHolder::kNothing;
  if (copy.holder == PathHolder::kOtherType) return CopyVerdict::kRefuseType;
  if (is_free && copy.is_reserved) return CopyVerdict::kRefuseReserved;
  if (copy.is_version && copy.updates) return CopyVerdict::kRefuseVersion;
  if (copy.is_in_other_form) return CopyVerdict::kRefuseForm;
  if (is_free) return CopyVerdict::kCreate;
  if (copy.content == ContentMatch::kUnknown) return CopyVerdict::kCompare;
  const bool is_same = copy.content == ContentMatch::kSame;
  if (!copy.updates) return is_same ? CopyVerdict::kKeep : CopyVerdict::kRefuseContent;
  if (!is_same || copy.has_other_execute_bits) return CopyVerdict::kUpdate;
  return copy.has_stale_manifest ? CopyVerdict::kUpdateManifest : CopyVerdict::kKeep;
}

bool takes_plain_folder(const RunFolderFacts& folders) {
  return folders.plain == FolderUse::kThisRun ||
         (folders.plain == FolderUse::kNobody && !folders.has_versioned);
}

}  // namespace stage
