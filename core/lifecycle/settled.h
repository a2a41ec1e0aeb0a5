#pragma once

#include <set>
#include <string>

#include "core/holds/holds.h"
#include "core/lifecycle/survey.h"

namespace stage {

// Remembers the series under a tracked path in which a sweep found nothing to do, so that later
// sweeps need not open their files until they change. The cache can only lead to inaction: nothing
// is deleted or rescued because of it.
class SettledCache {
 public:
  SettledCache(Context& context, HoldIndex& holds, const Tracked& tracked);

  // Whether `series` is cached and unchanged. If so, save() keeps it in the cache.
  bool has(const Series& series);
  void add(const Series& series) { now_.insert(digest_of(series)); }
  void save() const;

  static void forget(Context& context, const std::string& path);

 private:
  std::string digest_of(const Series& series) const;

  Context& context_;
  HoldIndex& holds_;
  const Tracked& tracked_;
  std::set<std::string> before_;
  std::set<std::string> now_;
};

}  // namespace stage
