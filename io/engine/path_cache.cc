#include "io/engine/path_cache.h"

#include <fcntl.h>

#include <cerrno>
#include <climits>
#include <cstring>
#include <string_view>

namespace stage {
namespace {

constexpr std::size_t kMaxCachedPaths = 256;

bool follows_links(const Request& request) {
  return (request.flags & (request.op == Op::kStat ? AT_SYMLINK_NOFOLLOW : O_NOFOLLOW)) == 0;
}

}  // namespace

bool PathCache::may_keep(const Request& request) const {
  return !has_ended_ && (request.op == Op::kStat || request.op == Op::kOpen) &&
         request.name[0] == '/' && std::strlen(request.name) < PATH_MAX;
}

std::optional<std::int64_t> PathCache::answer(const Request& request) {
  if (!has_ended_ && request.changes_storage()) end();
  if (!may_keep(request)) return std::nullopt;
  const std::string_view path = request.name;
  for (std::string_view at = path; !at.empty(); at = at.substr(0, at.rfind('/'))) {
    const auto known = paths_.find(at);
    if (known == paths_.end()) continue;
    if (!known->second) return -ENOENT;
    if (at != path || request.op != Op::kStat) break;
    *static_cast<struct statx*>(request.data) = *known->second;
    return 0;
  }
  return std::nullopt;
}

void PathCache::remember(const Request& request, std::int64_t result) {
  // What a link leads to says nothing about the link's own path.
  if (!may_keep(request) || follows_links(request) || paths_.size() == kMaxCachedPaths) return;
  if (result == -ENOENT) paths_.emplace(request.name, std::nullopt);
  if (result != 0 || request.op != Op::kStat) return;
  const auto& status = *static_cast<const struct statx*>(request.data);
  if (S_ISDIR(status.stx_mode)) paths_.emplace(request.name, status);
}

void PathCache::end() {
  has_ended_ = true;
  paths_.clear();
}

}  // namespace stage
