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
  if (command == "counts") {
    list_counts(mount.ledger, answers);
    return true;
  }
  if (command == "reset") {
    mount.ledger.reset();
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
