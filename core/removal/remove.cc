#include "core/removal/remove.h"

#include <cerrno>

#include "core/items/durability.h"
#include "core/items/item_records.h"
#include "core/items/snapshot.h"
#include "core/removal/trash.h"
#include "io/base/path.h"
#include "io/fs/links.h"
#include "io/fs/tree.h"

namespace stage {
namespace {

// Carries out one call of remove(), with the checks that its reason calls for.
class ReasonedRemoval {
 public:
  ReasonedRemoval(Context& context, HoldIndex& holds, const Removable& what, const Reason& reason)
      : context_(context),
        holds_(holds),
        what_(what),
        path_(what.paths.front()),
        verdict_(std::get_if<RuleVerdict>(&reason)),
        command_(std::get_if<UserCommand>(&reason)),
        proof_(command_ != nullptr && command_->proof ? &*command_->proof
                                                      : std::get_if<CopyProof>(&reason)) {}

  void run() {
    STAGE_CHECK(what_.state || !what_.inodes.empty() || what_.item);
    // Check before the rename too, so that data which is in use does not vanish even for a moment.
    check_is_unchanged(what_.paths);
    check_may_go(what_.paths);
    move_to_trash();
    if (!what_.item || proof_ != nullptr || ends_with_its_job()) return;
    context_.update_records("free the name " + path_, [&] {
      Records(context_, parent_of(path_)).release(path_, fate() != TrashState::kDeleted);
    });
  }

  void check_not_held(const std::vector<std::string>& now_at) {
    if (command_ != nullptr && command_->force) return;
    const bool is_move = command_ != nullptr && proof_ != nullptr && !command_->now;
    const std::optional<Item> item =
        is_move ? std::nullopt : Item::find_usable(context_, now_at.front());
    const Remover remover = command_ != nullptr ? Remover::kPerson : Remover::kPolicy;
    holds_.look_again();
    for (const std::string& path : what_.paths) {
      const std::string hold =
          item ? holds_.on_item(path, *item, remover) : holds_.on(path, "", remover);
      if (hold.empty()) continue;
      if (command_ == nullptr) throw StalePlanError(path_, hold);
      std::string remedy =
          "wait until it is no longer in use, or have the pin removed with `stage unpin`";
      if (const std::vector<TagMove> tags = holds_.tags_on(path); !tags.empty())
        remedy =
            "move the tag to another copy first, or run: stage tag --delete " + tags.front().tag;
      throw Error(Failure::kUsage, "cannot remove " + path + ": " + hold,
                  is_move ? "leave out --move" : remedy)
          .about(path)
          .with_detail(
              "stage rm --force removes it all the same, and a job that needs it will then fail");
    }
  }

 private:
  // The one rule for the tier ram removes pulled items, as an eviction does, but needs no copy.
  bool ends_with_its_job() const {
    const Tier* tier = context_.tier_of(path_);
    return verdict_ != nullptr && what_.item && tier != nullptr && tier->is_ram();
  }

  TrashState fate() const {
    const Tier* tier = context_.tier_of(path_);
    if (proof_ != nullptr || ends_with_its_job() || tier == nullptr ||
        tier->keep_trash.count() == 0 || (command_ != nullptr && command_->now))
      return TrashState::kDeleted;
    if (verdict_ != nullptr) return TrashState::kDropped;
    return what_.item ? TrashState::kRemoved : TrashState::kDiscarded;
  }

  // Renames the data into the trash and checks it again there. Trash::take() also deletes it, if
  // fate() is kDeleted. `now_at` is where the paths lie at the time of a check.
  void move_to_trash() {
    const auto check = [&](const std::vector<std::string>& now_at) {
      if (proof_ != nullptr) proof_->confirm(now_at);
      check_is_unchanged(now_at);
      check_may_go(now_at);
      if (verdict_ == nullptr || fate() != TrashState::kDeleted) return;
      for (const std::string& kept : verdict_->kept) make_durable(context_, kept);
    };
    try {
      Trash(context_, what_.trash_of.empty() ? path_ : what_.trash_of)
          .take(what_.paths, fate(), check);
    } catch (const Error& error) {
      // The rename can fail on a full tier, or across file systems. A user must still be able to
      // free room, so a deletion that they asked for then goes ahead without the trash.
      if (command_ == nullptr || proof_ != nullptr ||
          (error.failure() != Failure::kNoRoom && error.code() != EXDEV))
        throw;
      if (fate() != TrashState::kDeleted)
        throw Error(
            error.failure(), error.what(),
            "it cannot go to the trash; --now deletes it for good, with no way to restore it")
            .with_detail(error.detail());
      for (const std::string& path : what_.paths) {
        remove_entry(open_resolved(context_.disk, parent_of(path)), name_of(path),
                     context_.depth());
      }
    }
  }

  void check_is_unchanged(const std::vector<std::string>& now_at) const {
    if (what_.state && !what_.state->matches(usage_now(context_, now_at).fingerprint))
      throw StalePlanError(path_, "it has changed");
    if (!what_.inodes.empty() && inodes_of(context_, now_at) != what_.inodes)
      throw StalePlanError(path_, "it has been replaced");
    if (command_ != nullptr) return;
    std::optional<Item> item = Item::find_usable(context_, now_at.front());
    if (what_.item && (!item || item->header().id != *what_.item))
      throw StalePlanError(path_, "it has been replaced");
    if (item && item->is_immutable() && item->inspect(Reading::kAsNeeded).holds_other_data())
      throw StalePlanError(path_, "it has been edited");
  }

  void check_may_go(const std::vector<std::string>& now_at) {
    if (verdict_ != nullptr) verdict_->confirm();
    check_not_held(now_at);
    if (!what_.item || command_ != nullptr) return;
    const std::optional<ItemRecord> record = Records(context_, parent_of(path_)).item_at(path_);
    if (!record || record->id != *what_.item)
      throw StalePlanError(path_, "stage cannot confirm that it made this copy");
    if (record->kind !=
        (verdict_ != nullptr && !ends_with_its_job() ? ItemKind::kRescue : ItemKind::kPull))
      throw StalePlanError(path_, "it has been promoted");
  }

  Context& context_;
  HoldIndex& holds_;
  const Removable& what_;
  const std::string& path_;
  const RuleVerdict* verdict_;
  const UserCommand* command_;
  const CopyProof* proof_;
};

}  // namespace

void remove(Context& context, HoldIndex& holds, const Removable& what, const Reason& reason) {
  ReasonedRemoval(context, holds, what, reason).run();
}

void remove(Context& context, HoldIndex& holds, const Trashed& entry, const Reason& reason) {
  if (const auto* proof = std::get_if<CopyProof>(&reason)) proof->confirm({entry.path});
  if (const auto* verdict = std::get_if<RuleVerdict>(&reason)) verdict->confirm();
  if (!std::holds_alternative<UserCommand>(reason)) {
    holds.look_again();
    if (const std::string hold = hold_in_trash(context, holds, entry); !hold.empty())
      throw StalePlanError(entry.path, hold);
  }
  Trash(context, entry.path).empty(entry);
}

void check_not_held(Context& context, HoldIndex& holds, const Removable& what,
                    const Reason& reason) {
  ReasonedRemoval(context, holds, what, reason).check_not_held(what.paths);
}

std::string hold_in_trash(Context& context, HoldIndex& holds, const Trashed& entry) {
  if (entry.fate != TrashState::kDropped) return {};
  const std::optional<Item> item = Item::find_usable(context, entry.path);
  return item ? holds.on_item(entry.origin, *item) : holds.on(entry.origin);
}

std::vector<std::uint64_t> inodes_of(const Context& context,
                                     const std::vector<std::string>& paths) {
  std::vector<std::uint64_t> inodes;
  inodes.reserve(paths.size());
  for (const std::string& path : paths)
    inodes.push_back(context.disk.status_of(path).value_or(FileStatus{}).stamp.inode);
  return inodes;
}

}  // namespace stage
