#include "support/year_account.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <stdexcept>

#include "io/base/path.h"

namespace stage::year {
namespace {

using std::chrono::days;

constexpr days kLeastNotice{2};
constexpr std::size_t kKeyBytes = 128;

// Leaves the atime alone, by which the purge goes. Empty if the file is absent.
std::string first_bytes(const std::string& path, std::size_t most) {
  const int file = ::open(path.c_str(), O_RDONLY | O_NOATIME | O_CLOEXEC);
  if (file < 0) return {};
  std::string bytes(most, '\0');
  bytes.resize(std::max<ssize_t>(0, ::read(file, bytes.data(), most)));
  ::close(file);
  return bytes;
}

bool has_names(const std::string& folder, const Content& content) {
  return std::ranges::all_of(content.files, [&](const auto& file) {
    return ::access(join(folder, file.first).c_str(), F_OK) == 0;
  });
}

bool has_bytes(const std::string& folder, const Content& content) {
  return std::ranges::all_of(content.files, [&](const auto& file) {
    return first_bytes(join(folder, file.first), file.second.size() + 1) == file.second;
  });
}

bool is_hidden(const std::string& path) { return path.find("/.stage") != std::string::npos; }

// `--keep-last N --keep-best 1 --keep-every 10`, for saves in the order of their steps.
std::set<const Content*> kept_by_rules(const std::vector<Save>& saves, std::size_t keep_last,
                                       bool keeps_best) {
  std::set<const Content*> kept;
  for (std::size_t i = 0; i < saves.size(); ++i) {
    if (i + keep_last >= saves.size() || saves[i].step % kKeepEvery == 0)
      kept.insert(saves[i].content);
  }
  if (keeps_best && !saves.empty())
    kept.insert(std::ranges::min_element(saves, {}, &Save::loss)->content);
  return kept;
}

}  // namespace

std::string Experiment::path_of(const Save& save) const {
  return join(folder, "checkpoint-" + std::to_string(save.step));
}

void Account::fault(const std::string& what, const std::string& diary) {
  if (!said_.insert(what).second) return;
  std::string text = fmt::format("day {}: {}{}", day, what, diary);
  const std::string root = cluster_.path() + "/";
  for (std::size_t at = text.find(root); at != std::string::npos; at = text.find(root, at))
    text.erase(at, root.size());
  faults.push_back(text);
}

Content& Account::add(const std::string& name, const Sample& files, int project) {
  const auto largest =
      std::ranges::max_element(files, {}, [](const auto& file) { return file.second.size(); });
  const auto [entry, is_new] = contents_.emplace(largest->second.substr(0, kKeyBytes),
                                                 Content{name, files, project, cluster_.now});
  if (!is_new) throw std::logic_error(name + " starts like " + entry->second.name);
  return entry->second;
}

Content* Account::content_of(const std::string& file) {
  if (!file.ends_with(".safetensors") && !file.ends_with(".csv") && !file.ends_with("results.json"))
    return nullptr;
  const auto entry = contents_.find(first_bytes(file, kKeyBytes));
  return entry == contents_.end() ? nullptr : &entry->second;
}

Content* Account::content_in(const std::string& folder) {
  Content* content = content_of(join(folder, "model.safetensors"));
  return content != nullptr && has_bytes(folder, *content) ? content : nullptr;
}

void Account::take_census() {
  for (auto& [key, content] : contents_) {
    content.on_scratch.clear();
    content.lasting.clear();
  }
  for (const SeenFile& file : files_under(parent_of(cluster_.scratch(0)))) {
    Content* content = is_hidden(file.path) ? nullptr : content_of(file.path);
    if (content != nullptr && has_names(parent_of(file.path), *content))
      content->on_scratch.push_back(parent_of(file.path));
  }
  for (const int project : {0, 1}) {
    count_lasting(cluster_.work(project), project);
    count_lasting(cluster_.fast(project), project);
  }
}

void Account::count_lasting(const std::string& tier, int project) {
  for (const SeenFile& file : files_under(tier)) {
    Content* content = content_of(file.path);
    if (content == nullptr) continue;
    if (content->project != project)
      fault(content->name + " landed in the other project's " + tier);
    if (content->is_private) fault(content->name + " was never released, but landed in " + tier);
    const std::string folder = parent_of(file.path);
    const auto is_whole = content->had_lasting_copy ? has_names : has_bytes;
    if (is_hidden(folder) || !is_whole(folder, *content)) continue;
    content->lasting.push_back(folder);
    content->had_lasting_copy = true;
  }
}

void Account::check_survival(Content& content, const std::string& diary) {
  if (content.is_lost || (content.is_promoted ? !content.lasting.empty() : content.survives()))
    return;
  content.is_lost = true;
  if (content.had_lasting_copy) return fault(content.name + " lost its last lasting copy", diary);
  if (content.is_disowned) return;
  if (content.written > cluster_.now - kPurgeAfter)
    return fault(content.name + " was lost without a warning, and not to the purge", diary);
  if (content.project == 1) return fault(content.name + " was lost, though there was room", diary);
  if (!content.first_warning || *content.first_warning > cluster_.now - kLeastNotice)
    fault(content.name + " was lost without a warning days before", diary);
}

void Account::check_survival(const Member& member) {
  for (const Experiment& experiment : member.experiments) {
    const bool is_mixed = experiment.may_pass_for_earlier || experiment.may_pass_for_later;
    const std::set<const Content*> kept =
        kept_by_rules(experiment.saves, experiment.may_pass_for_later ? 0 : member.keep_last,
                      experiment.has_log && !is_mixed);
    for (const Save& save : experiment.saves) {
      Content& content = *save.content;
      if (kept.contains(&content) || content.is_pinned || content.is_promoted)
        check_survival(content, experiment.diary);
    }
    // The teammate does not track this folder, so nothing is promised against the purge.
    for (const Save& save : experiment.teammates_saves) {
      const Content& content = *save.content;
      if (content.on_scratch.empty() && !content.is_disowned &&
          content.written > cluster_.now - kPurgeAfter)
        fault(content.name + " was deleted by another's rules", experiment.diary);
    }
  }
  for (Content* result : member.results) check_survival(*result);
}

void Account::check_pruning(const Member& member) {
  for (const Experiment& experiment : member.experiments) {
    if (experiment.is_tracked && !experiment.folder.empty()) check_pruning(member, experiment);
  }
}

void Account::check_pruning(const Member& member, const Experiment& experiment) {
  std::vector<Save> saves;  // Where one is gone, others have moved up.
  std::ranges::copy_if(experiment.saves, std::back_inserter(saves),
                       [](const Save& save) { return save.content->survives(); });
  const std::set<const Content*> kept = kept_by_rules(saves, member.keep_last, experiment.has_log);
  for (const Save& save : saves) {
    const Content& content = *save.content;
    const bool has_other_copies = content.is_promoted || content.has_added_results;
    if (content.lasting.size() > 1 && !has_other_copies)
      fault(content.name + " was rescued twice", experiment.diary);
    const bool is_held = content.is_pinned || content.leased >= cluster_.now - days(2) ||
                         pinned_paths.contains(experiment.folder) ||
                         pinned_paths.contains(experiment.path_of(save));
    if (kept.contains(&content) || is_held || experiment.has_stranger) continue;
    if (!content.on_scratch.empty()) fault(content.name + " was not dropped", experiment.diary);
    if (!content.lasting.empty() && !has_other_copies)
      fault("the copy of " + content.name + " was not dropped", experiment.diary);
  }
}

}  // namespace stage::year
