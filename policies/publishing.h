#pragma once

#include <cstdint>

// What a transfer does, given what lies at its destination. The same decisions serve a local tier
// and a remote. Facts that cost reading start as unknown, and a verdict asks for them when they
// matter.
namespace stage {

// How content at the destination compares with the source.
enum class ContentMatch : std::uint8_t { kUnknown, kSame, kDifferent };

// How an item's files compare with its own manifest.
enum class ItemCondition : std::uint8_t { kUnknown, kIntact, kLostFiles, kEdited };

// One version that has already been published under the name that `pull` or `promote` wants.
struct VersionFacts {
  bool is_in_other_form = false;  // It is packed and the copy must be plain, or the reverse.
  bool was_damaged = false;       // It was made with --force from a source that was not whole.
  bool accepts_damage = false;    // The present command has --force.
  // The command must leave a copy that stays, and rules beyond its reach may delete this version.
  bool may_be_dropped = false;
  bool is_mine = true;
  ContentMatch content = ContentMatch::kUnknown;  // Of its manifest.
  ItemCondition condition = ItemCondition::kUnknown;
};

enum class VersionVerdict : std::uint8_t {
  kCompare,  // Find out `content`, and ask again.
  kInspect,  // Find out `condition`, and ask again.
  kPassOver,
  kUse,
  kMend,  // Copy the lost files into the version, and then use it.
  kLeaveEdited,
  kLeaveToOwner,
};

VersionVerdict judge_version(const VersionFacts& version);

// What the records say about a name. A name stays reserved after its item is gone.
enum class NameUse : std::uint8_t { kFree, kThisContent, kOtherContent };

// Whether a new version tries NAME@ID before NAME, so that content returns to its old path.
bool prefers_versioned_name(NameUse plain, NameUse versioned);

// How a source on a purged tier compares with an earlier copy of it.
struct LossFacts {
  bool lacks_old_files = false;  // The source lacks files that the purge could have taken.
  bool is_saved_anew = false;    // The source has weights or data that the copy lacks.
  // The copy was made without this check, so it does not show that the user accepted a loss.
  bool copy_took_what_was_left = false;
};

enum class LossVerdict : std::uint8_t { kWhole, kThinned, kAskOlderCopy };

LossVerdict judge_loss(const LossFacts& loss);

// What lies at the path that `copy` is to write.
enum class PathHolder : std::uint8_t {
  kNothing,  // An empty folder counts as nothing for the copy of a tree.
  kSameType,
  kOtherType,
};

struct CopyFacts {
  PathHolder holder = PathHolder::kNothing;
  bool updates = false;      // The command has --update.
  bool is_reserved = false;  // `pull` or `promote` once printed the path.
  bool is_version = false;   // What lies there was pulled or promoted.
  bool is_in_other_form = false;
  ContentMatch content = ContentMatch::kUnknown;
  bool has_other_execute_bits = false;
  bool has_stale_manifest = false;
};

enum class CopyVerdict : std::uint8_t {
  kCompare,  // Find out `content` and the facts after it, and ask again.
  kCreate,
  kKeep,
  kUpdate,
  kUpdateManifest,
  kRefuseType,
  kRefuseReserved,
  kRefuseVersion,
  kRefuseForm,
  kRefuseContent,
};

CopyVerdict judge_copy(const CopyFacts& copy);

// Who uses the folder of copies that has a run's plain name.
enum class FolderUse : std::uint8_t { kNobody, kThisRun, kOther };

struct RunFolderFacts {
  FolderUse plain = FolderUse::kNobody;
  bool has_versioned = false;  // The run's own folder NAME@ID exists.
};

// Whether a run's copies go to the folder NAME. Otherwise they go to NAME@ID.
bool takes_plain_folder(const RunFolderFacts& folders);

}  // namespace stage
