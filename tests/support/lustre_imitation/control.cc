#include "control.h"

#include <map>
#include <sstream>
#include <string>

namespace imitation {
namespace {

bool set_quota(Quota& quota, std::istream& words) {
  using enum Quota::FailAt;
  const std::map<std::string, Quota::FailAt> steps{{"never", kNever},
                                                   {"write", kWrite},
                                                   {"fsync", kFsync},
                                                   {"close", kClose},
                                                   {"create", kCreate}};
  std::string step;
  Quota::Setting setting;
  if (!(words >> step >> setting.bytes_left) || !steps.contains(step)) return false;
  setting.fail_at = steps.at(step);
  std::getline(words >> std::ws, setting.tier);
  quota.set(std::move(setting));
  return true;
}

bool assign_project(Mount& mount, std::istream& words) {
  ProjectId id = kNoProject;
  std::string folder;
  if (!std::getline(words >> id >> std::ws, folder)) return false;
  try {
    mount.projects.assign(id, mount.options.backing / folder);
  } catch (const std::system_error&) {
    return false;
  }
  return true;
}

bool limit_project(Projects& projects, std::istream& words) {
  ProjectId id = kNoProject;
  Amount limit;
  double seconds = 0;
  if (!(words >> id >> limit.bytes >> limit.files >> seconds) || id == kNoProject) return false;
  projects.set_terms(id, {.limit = limit, .freeing_delay = Seconds{seconds}});
  return true;
}

void list_counts(const Ledger& ledger, std::ostream& answers) {
  for (const auto& [inode, counts] : ledger.snapshot()) {
    answers << inode << ' ' << counts.bytes_read << ' ' << counts.bytes_written << ' '
            << counts.fsyncs << '\n';
  }
}

bool obey(Mount& mount, const std::string& line, std::ostream& answers) {
  std::istringstream words{line};
  std::string command;
  words >> command;
  if (command == "quota") return set_quota(mount.quota, words);
  if (command == "project") return assign_project(mount, words);
  if (command == "limit") return limit_project(mount.projects, words);
  if (command == "traffic") {
    const Traffic::Figures figures = mount.traffic.snapshot();
    answers << figures.statfs_requests << ' ' << figures.most_reads_at_once << '\n';
    return true;
  }
  if (command == "counts") {
    list_counts(mount.ledger, answers);
    return true;
  }
  if (command == "reset") {
    mount.ledger.reset();
    mount.traffic.reset();
    return true;
  }
  return false;
}

}  // namespace

void obey_commands(Mount& mount, std::istream& commands, std::ostream& answers) {
  answers << "ok\n" << std::flush;
  for (std::string line; std::getline(commands, line);) {
    const bool is_done = obey(mount, line, answers);
    answers << (is_done ? "ok\n" : "error\n") << std::flush;
  }
}

}  // namespace imitation
