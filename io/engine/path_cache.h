#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "io/engine/request.h"

namespace stage {

// Remembers which absolute paths are folders and which are absent, while a command finds out what
// its arguments mean. Many steps of that look at the same few folders, and on a cluster each look
// is a request to a server that all users share.
//
// It keeps nothing about files, whose stamps are evidence. It ends for good when the command first
// changes anything or sleeps, so a look that checks or follows a change always reaches the storage.
class PathCache {
 public:
  // Returns the result of `request`, and fills in its data, if that is known.
  std::optional<std::int64_t> answer(const Request& request);
  void remember(const Request& request, std::int64_t result);
  void end();

 private:
  bool may_keep(const Request& request) const;

  bool has_ended_ = false;
  std::map<std::string, std::optional<struct statx>, std::less<>> paths_;  // Unset if absent.
};

}  // namespace stage
