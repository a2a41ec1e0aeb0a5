#pragma once

#include <set>
#include <string>

#include "core/lifecycle/survey.h"

namespace stage {

// The series of a tracked path in which an earlier sweep found nothing to do, and which have not
// changed since. It spares opening their files every night. It is a cache that can only lead to
// inaction: nothing is ever deleted or rescued on its word.
class Settled {
 public:
  Settled(Context& context, const Tracked& tracked);

  // If so, it stays so at save().
  bool has(const Series& series);
  void add(const Series& series) { now_.insert(digest_of(series)); }
  void save() const;

  static void forget(Context& context, const std::string& path);

 private:
  std::string digest_of(const Series& series) const;

  Context& context_;
  const Tracked& tracked_;
  std::set<std::string> before_;
  std::set<std::string> now_;
};

}  // namespace stage
