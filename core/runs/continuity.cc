#include "core/runs/continuity.h"

#include <algorithm>
#include <deque>
#include <map>
#include <ranges>
#include <set>

#include "core/runs/logs.h"
#include "core/runs/renames.h"
#include "core/runs/tracked.h"
#include "io/base/path.h"
#include "policies/new_save.h"

namespace stage {
namespace {

constexpr std::size_t kMaxSeenSaves = 1'000;
// This many deleted saves stay on record, so that one which is put back from its copy is
// recognized.
constexpr std::size_t kMaxSeenGone = 16;
// This many saves at most are opened to answer one question.
constexpr std::size_t kMaxOpenedSaves = 8;

// A save that lies in the run's folder now.
struct PresentSave {
  Checkpoint* checkpoint;
  std::string name;
  std::optional<Sample> sample;

  Time modified() const { return checkpoint->position.saved; }
  Key key() const { return checkpoint->save->key; }
};

std::string name_in_run(const std::string& run, const std::string& folder,
                        const std::string& name) {
  return folder == run ? name : join(relative_to(folder, run), name);
}

// Compares the saves in a folder with the record of the run that was last seen there, and updates
// that record. It gathers the evidence, and policies/run_identity.h weighs it.
class RunComparison {
 public:
  RunComparison(Context& context, const Layouts& layouts, const std::string& run,
                const IdentifyOptions& options)
      : context_(context), layouts_(layouts), view_(layouts.view()), run_(run), options_(options) {}

  IdentifiedRun identify(const Checkpoints& saves, const CopyFinder& copies_of) {
    present_.reserve(saves.size());
    for (Checkpoint* save : saves) add(*save);
    folder_ = FileId::of(context_.disk.status_of(run_));
    read(false);
    if (is_as_seen()) return result_;
    if (!seen_.folder.matches(folder_) && follow_renames_at(context_, run_, seen_.folder))
      read(true);
    if (saves.empty() && !result_.record.has_past()) return result_;
    add_other_saves();
    // Whichever run it turns out to hold, the record must go with this folder.
    if (result_.record.has_past() && !seen_.folder.matches(folder_))
      write_or_warn([&] { Anchors(context_).add(run_); });
    if (seen_.saves.empty()) learn_from(copies_of(result_.record));
    if (present_.empty()) return note_emptied();

    compare();
    if (last_complete_ != nullptr && !has_old_save_ && find_elsewhere()) {
      read(true);
      compare();
    }
    if (options_.remember != Remember::kIfKnown || result_.record.has_past()) remember();
    return result_;
  }

 private:
  void add(Checkpoint& save) {
    present_.push_back({&save, name_in_run(run_, save.save->folder, save.name)});
  }

  void read(bool was_renamed) {
    result_ = {read_run_record(context_, run_), was_renamed};
    seen_ = result_.record.seen;
  }

  // The quick case: nothing in the folder is new, so no save needs to be opened.
  bool is_as_seen() const {
    if (present_.empty() || !seen_.folder.matches(folder_) || seen_.was_emptied) return false;
    const SaveTimes times(seen_.saves);
    const PresentSave& last = *std::ranges::max_element(present_, {}, &PresentSave::modified);
    const bool wants_all =
        options_.remember == Remember::kAll && seen_.saves.size() < kMaxSeenSaves;
    return last.modified() <= latest_seen() && has_kept_log() != false &&
           std::ranges::all_of(present_, [&](const PresentSave& save) {
             const SeenSave* seen = times.find(save.name);
             return seen != nullptr ? seen->modified == save.modified()
                                    : !wants_all && !is_beyond_seen(save);
           });
  }

  // Whether the log that lay beside the saves is still the same file. Nothing if there was no log.
  std::optional<bool> has_kept_log() const {
    if (!seen_.log.is_set()) return std::nullopt;
    return seen_.log.matches(FileId::of(context_.disk.status_of(join(run_, seen_.log_name))));
  }

  Time latest_seen() const {
    return seen_.saves.empty() ? Time::min()
                               : std::ranges::max(seen_.saves, {}, &SeenSave::modified).modified;
  }

  bool is_beyond_seen(const PresentSave& save) const { return save.key() > seen_.reached; }

  // Adds the saves that the caller left out, because it was asked about only a part of the run.
  void add_other_saves() {
    std::set<std::string> names;
    for (const PresentSave& save : present_) names.insert(save.name);
    std::vector<FoundCheckpoint> saves = layouts_.find_in_run(Entries(view_, run_)).saves;
    std::erase_if(saves, [&](const FoundCheckpoint& save) {
      return names.contains(name_in_run(run_, save.folder, save.name));
    });
    std::ranges::sort(saves, std::greater(), &FoundCheckpoint::key);
    for (FoundCheckpoint& save : saves | std::views::take(kMaxSeenSaves))
      add(others_.emplace_back(checkpoint_of(std::move(save))));
    view_.for_each(others_.size(), [&](std::size_t i) {
      others_[i].position.saved = layouts_.save_time(*others_[i].save);
    });
    std::ranges::sort(present_, std::greater(), [](const PresentSave& save) {
      return std::tuple(save.modified(), save.key(), std::string_view(save.name));
    });
  }

  // Records that the folder has been emptied, unless `--move` did that: then its trainer may go on.
  IdentifiedRun note_emptied() {
    store([](RunRecord& record) {
      if (record.moved_to.empty() && !record.newest_far_move) record.seen.was_emptied = true;
    });
    return result_;
  }

  // Rebuilds the list of seen saves from the run's copies. The record may have been lost, or may be
  // from a release that did not list saves.
  void learn_from(std::vector<Item> copies) {
    std::ranges::sort(copies, {},
                      [](const Item& copy) { return copy.header().checkpoint->position.saved; });
    if (copies.size() > kMaxSeenSaves) copies.erase(copies.begin(), copies.end() - kMaxSeenSaves);
    for (const Item& copy : copies) {
      const CheckpointFacts& facts = *copy.header().checkpoint;
      const Provenance from = result_.record.run.provenance_of(copy.header());
      const Key key = facts.is_numbered ? facts.position.key() : Key();
      const bool is_whole = copy.is_plain() && from.selection.empty();
      seen_.saves.push_back({name_in_run(run_, from.source_folder(), facts.name), key,
                             facts.position.saved, facts.position.saved,
                             is_whole ? sample_of(view_, std::vector{copy.path()}).hash : 0});
      if (key.is_set()) seen_.reached = key;
    }
    if (copies.empty()) return;
    for (const Item& copy : std::views::reverse(copies) | std::views::take(kMaxOpenedSaves)) {
      if (!seen_.training_log)
        seen_.training_log = log_ends(view_, join(copy.path(), copy.header().checkpoint->path));
    }
    const Item& last = copies.back();
    // A folder that was made after the last copy is not the one that it was made from.
    if (folder_.birth_ns <= last.status().stamp.mtime_ns) seen_.folder = folder_;
    if (options_.remember == Remember::kIfKnown) return;
    // Store this at once: if the saves have moved to another folder, it is recognized by them.
    write_or_warn([&] { anchor_run(context_, {.run = result_.record.run, .seen = seen_}); });
    store([&](RunRecord& record) { record.seen = seen_; });
  }

  const Sample& sample(PresentSave& save) const {
    return save.sample ? *save.sample
                       : save.sample.emplace(sample_of(view_, *save.checkpoint->save));
  }

  const Inspection& inspect(const PresentSave& save) const {
    Checkpoint& checkpoint = *save.checkpoint;
    if (!checkpoint.inspection) checkpoint.inspection = layouts_.inspect(*checkpoint.save);
    return *checkpoint.inspection;
  }

  // Whether a trainer has finished this save since the run was last seen.
  bool is_whole_and_new(PresentSave& save) const {
    const CheckpointState state = inspect(save).state;
    if (state != CheckpointState::kComplete && state != CheckpointState::kUnknown) return false;
    if (!seen_.saves.empty() && is_a_teammates(save)) return false;
    if (seen_.saves.empty() || !seen_.folder.matches(folder_) || seen_.was_emptied) return true;
    const bool has_new_name = std::ranges::count(seen_.saves, save.name, &SeenSave::name) == 0;
    return is_newly_saved({.written = sample(save).written,
                           .latest_seen = latest_seen(),
                           .resumable = inspect(save).resumable,
                           .has_higher_key = has_new_name && is_beyond_seen(save),
                           .purge_after = purge_after()},
                          context_.caller.now());
  }

  // A teammate's save in the caller's folder neither continues the run nor ends it.
  bool is_a_teammates(const PresentSave& save) const {
    const auto is_mine = [&](const std::string& path) {
      const std::optional<FileStatus> status = context_.disk.status_of(path);
      return !status || context_.is_mine(*status);
    };
    return !is_mine(save.checkpoint->path) && is_mine(run_);
  }

  // The last complete new save that has a number, or else the last complete one. Unlike a final
  // model, a numbered save has a step and may have a training log.
  const PresentSave& last_numbered() const {
    const auto found = std::ranges::find_if(new_, [&](const PresentSave* save) {
      return save->key().is_set() && inspect(*save).is_complete() && !is_a_teammates(*save);
    });
    return found != new_.end() ? **found : *last_complete_;
  }

  std::optional<std::chrono::seconds> purge_after() const {
    const Tier* tier = context_.tier_of(run_);
    return tier != nullptr ? tier->purge_after : std::nullopt;
  }

  // Sorts the saves into old and new ones, and decides whether the run continues. Only a whole new
  // save can start another run.
  void compare() {
    const bool is_same_folder = seen_.folder.matches(folder_);
    const Time latest = latest_seen();
    has_old_save_ = note_new_times();
    const SaveTimes times(seen_.saves);
    new_.clear();
    std::size_t asked = 0;
    for (PresentSave& save : present_) {
      const SeenSave* seen = times.find(save.name);
      const bool is_old = seen != nullptr ? seen->modified == save.modified()
                                          : is_same_folder && !seen_.was_emptied &&
                                                save.modified() <= latest && !is_beyond_seen(save);
      if (!is_old) new_.push_back(&save);
      if (is_old && !has_old_save_ && ++asked <= kMaxOpenedSaves) {
        // Without a sample, only a resumable save counts: less may be what the purge has left.
        has_old_save_ = seen != nullptr && seen->sample != 0 ? seen->sample == sample(save).hash
                                                             : inspect(save).resumable;
      }
    }
    const auto is_numbered = [](const PresentSave& save) { return save.key().is_set(); };
    if (!has_old_save_ && std::ranges::none_of(present_, is_numbered))
      has_old_save_ = has_unnumbered_save_of(context_, seen_, run_);
    auto newest = new_ | std::views::take(kMaxOpenedSaves);
    const auto whole =
        std::ranges::find_if(newest, [&](auto* one) { return is_whole_and_new(*one); });
    last_complete_ = whole != newest.end() ? *whole : nullptr;
    continues_ = seen_.saves.empty() || last_complete_ == nullptr || continues_run(facts());
  }

  // Records the new time of each save whose content is unchanged, and returns whether there was
  // any.
  bool note_new_times() {
    std::map<std::string_view, PresentSave*> by_name;
    for (PresentSave& save : present_) by_name[save.name] = &save;
    bool has_any = false;
    view_.for_each(seen_.saves.size(), [&](std::size_t i) {
      SeenSave& seen = seen_.saves[i];
      const auto found = by_name.find(seen.name);
      if (found == by_name.end() || found->second->modified() == seen.modified ||
          seen.sample == 0 || sample(*found->second).hash != seen.sample)
        return;
      // Losing a file also gives a save a new time, which is no save time.
      if (std::ranges::count(inspect(*found->second).faults, FaultKind::kMissing, &Fault::kind) > 0)
        return;
      seen.modified = found->second->modified();
      has_any = true;
    });
    return has_any;
  }

  ContinuityFacts facts() const {
    const std::string& last = last_numbered().checkpoint->path;
    const std::optional<LogEnds>& log = seen_.training_log;
    ContinuityFacts facts{.shares_checkpoint = has_old_save_,
                          .has_other_origin = log && has_log_row(view_, last, log->first) == false};
    if (has_old_save_) return facts;
    const std::optional<Anchor> known = Anchors(context_).find_sample(sample(*last_complete_).hash);
    facts.has_other_origin = facts.has_other_origin || (known && known->path != run_);
    if (log) facts.continues_log = has_log_row(view_, last, log->last);
    // Where logs keep their history, a save that had resumed the run would have its rows.
    if (const auto own = log ? log_ends(view_, last) : std::nullopt;
        own && (own->first != own->last || log->first != log->last) &&
        own->first.step > log->last.step)
      facts.continues_log = false;
    facts.resumed = seen_.resumed;
    facts.is_resumed_from_copy = seen_.is_resumed_from_copy;
    facts.watched_since = options_.watched_since;
    facts.is_same_folder = seen_.folder.matches(folder_);
    facts.was_emptied = seen_.was_emptied;
    facts.has_kept_log = has_kept_log();
    const auto is_numbered = [](const PresentSave* save) { return save->key().is_set(); };
    facts.is_only_save = std::ranges::count_if(new_, is_numbered) == 1;
    facts.is_folder_the_save =
        last_complete_->checkpoint->path == run_ && !last_complete_->checkpoint->is_final;
    facts.purge_after = purge_after();
    facts.last = {seen_.reached.step, latest_seen(), seen_.reached.epoch};
    facts.first.saved = sample(*last_complete_).written;
    Key lowest = last_complete_->key();
    for (PresentSave* save : std::views::reverse(new_)) {
      const bool is_lower = save->key().is_set() && (!lowest.is_set() || save->key() < lowest);
      if ((!is_lower && save != new_.back()) || !is_whole_and_new(*save)) continue;
      if (is_lower) lowest = save->key();
      facts.first.saved = std::min(facts.first.saved, sample(*save).written);
    }
    // A trainer may write the same step twice under a name that it saves over.
    if (!lowest.is_set() && recorded_key() < seen_.reached) lowest = recorded_key();
    facts.first.epoch = lowest.epoch;
    facts.first.step = lowest.step;
    return facts;
  }

  // For a run whose names have no numbers: the step that the files of its last save record.
  Key recorded_key() const {
    const auto is_set = [](const Key& key) { return key.is_set(); };
    const bool has_numbers = std::ranges::any_of(seen_.saves, is_set, &SeenSave::key) ||
                             std::ranges::any_of(present_, is_set, &PresentSave::key);
    return has_numbers ? Key() : inspect(*last_complete_).recorded;
  }

  // Looks for a run that had these saves in another folder, and takes over its record if it has
  // moved.
  bool find_elsewhere() {
    if (!Anchors(context_).has_samples()) return false;
    const auto was_elsewhere = [&](PresentSave& save) {
      return follow_copied_run(context_, run_, save.checkpoint->path, sample(save).hash);
    };
    return was_elsewhere(*std::ranges::min_element(present_, {}, &PresentSave::key)) ||
           std::ranges::any_of(present_ | std::views::take(kMaxOpenedSaves), was_elsewhere);
  }

  // Stores what was found, starting a new record if this is a new run.
  void remember() {
    // Until one of the new saves is whole, nobody can say which run they belong to.
    if (last_complete_ == nullptr && !has_old_save_) return;
    const bool keeps_project = continues_ || seen_.is_watched || options_.watched_since;
    if (!continues_) {
      seen_ = {.earlier_until = has_old_save_ ? std::optional(latest_seen()) : std::nullopt};
    }
    if (last_complete_ != nullptr) note_progress();
    note_saves();
    note_folder();

    const SeenRun before = continues_ ? result_.record.seen : SeenRun();
    const bool has_copies = !result_.record.copy_folders.empty();
    const auto change = [&](RunRecord& record) {
      if (!continues_) {
        const std::optional<ShellSettings> project = record.project;
        record = record.successor(folder_.inode + static_cast<std::uint64_t>(folder_.birth_ns));
        if (keeps_project) record.project = project;
      }
      record.seen = seen_;
    };
    // The record comes last, since the next command does nothing once that is up to date.
    RunRecord changed = result_.record;
    change(changed);
    write_or_warn([&] { anchor_run(context_, changed, before); });
    if (!continues_) write_or_warn([&] { untrack_with_run(context_, run_, keeps_project); });
    store(change);
    if (!continues_ && has_copies)
      context_.reporter.note(run_ + " holds a new run; the copies of the earlier run are kept");
  }

  void note_progress() {
    const PresentSave& last = last_numbered();
    if (const Key key = last.key().is_set() ? last.key() : recorded_key(); key.is_set())
      seen_.reached = key;
    // The last modified save need not have the highest step, if the files were given new times.
    for (const PresentSave* save : new_ | std::views::take(kMaxOpenedSaves)) {
      if (save->key() > seen_.reached && inspect(*save).is_complete() && !is_a_teammates(*save))
        seen_.reached = save->key();
    }
    if (const auto log = log_ends(view_, last.checkpoint->path)) seen_.training_log = log;
    seen_.resumed.reset();
    seen_.is_watched = false;
  }

  void note_saves() {
    const std::vector<SeenSave> before = std::exchange(seen_.saves, {});
    const SaveTimes times(before);
    const std::size_t limit = options_.remember == Remember::kAll ? kMaxSeenSaves : 1;
    const std::set<PresentSave*> unfinished(new_.begin(), std::ranges::find(new_, last_complete_));
    std::set<std::string_view> names;
    std::vector<PresentSave*> unseen;
    for (PresentSave& save : present_) {
      names.insert(save.name);
      if (times.has(save.name, save.modified())) {
        seen_.saves.push_back(*times.find(save.name));
      } else if (!unfinished.contains(&save) && unseen.size() < limit) {
        unseen.push_back(&save);
      }
    }
    view_.for_each(unseen.size(), [&](std::size_t i) { sample(*unseen[i]); });
    for (const PresentSave* save : unseen) {
      seen_.saves.push_back({save->name, save->key(),
                             times.first_saved(save->name, save->key(), save->modified()),
                             save->modified(), save->sample->hash});
    }
    std::size_t gone = 0;
    for (const SeenSave& save : std::views::reverse(before)) {
      if (!names.contains(save.name) && ++gone <= kMaxSeenGone) seen_.saves.push_back(save);
    }
    std::ranges::sort(seen_.saves, {},
                      [](const SeenSave& one) { return std::tie(one.saved, one.key, one.name); });
    if (seen_.saves.size() > kMaxSeenSaves)
      seen_.saves.erase(seen_.saves.begin() + 1, seen_.saves.end() - (kMaxSeenSaves - 1));
  }

  void note_folder() {
    seen_.folder = folder_;
    seen_.was_emptied = false;
    const std::vector<std::string> names = view_.names(run_);
    const auto log = std::ranges::find_if(names, [](const std::string& name) {
      return name == "runs" || is_log(name) || is_log(name + "/events");
    });
    seen_.log_name = log != names.end() ? *log : "";
    seen_.log =
        log != names.end() ? FileId::of(context_.disk.status_of(join(run_, *log))) : FileId();
  }

  // Changes the stored record, unless another command has meanwhile found a new run here.
  void store(const std::function<void(RunRecord&)>& change) {
    write_or_warn([&] {
      change_run_record(context_, run_, [&](RunRecord& record) {
        if (record.run == result_.record.run) change(record);
      });
    });
    result_.record = read_run_record(context_, run_);
  }

  // Unlike Context::update_records(), this also runs in a dry run, whose plan needs the result.
  void write_or_warn(const std::function<void()>& write) const {
    go_on_after(write, [&](const Error& error) {
      context_.reporter.detail(error.what());
      context_.reporter.warn(
          "could not save what stage knows about your runs; check whether your home folder is "
          "full");
    });
  }

  Context& context_;
  const Layouts& layouts_;
  const View& view_;
  const std::string& run_;
  const IdentifyOptions& options_;
  FileId folder_;
  IdentifiedRun result_;
  SeenRun seen_;
  std::deque<Checkpoint> others_;
  std::vector<PresentSave> present_;  // add_other_saves() sorts them, the last modified first.
  // What compare() has found.
  std::vector<PresentSave*> new_;
  PresentSave* last_complete_ = nullptr;  // The last modified whole save in new_.
  bool has_old_save_ = false;             // The folder still has a save of the recorded run.
  bool continues_ = true;
};

}  // namespace

IdentifiedRun identify_run(Context& context, const Layouts& layouts, const std::string& folder,
                           const Checkpoints& saves, const IdentifyOptions& options,
                           const CopyFinder& copies_of) {
  IdentifiedRun run = RunComparison(context, layouts, folder, options).identify(saves, copies_of);
  const SaveTimes times(run.record.seen.saves);
  for (Checkpoint* one : saves) {
    const Time saved = times.first_saved(name_in_run(folder, one->save->folder, one->name),
                                         one->save->key, one->position.saved);
    if (saved != one->position.saved) one->first_saved = saved;
    one->position.saved = std::min(one->position.saved, saved);
  }
  return run;
}

}  // namespace stage
