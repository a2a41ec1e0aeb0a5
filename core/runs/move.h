#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "core/transfer/transfer.h"
#include "core/trash/trash.h"

namespace stage {

// A copy on a remote that has been read back.
struct FarCopy {
  std::string location;
  std::function<bool(Source&)> holds;
  std::function<bool()> is_as_read;
};

// Takes a source away once it has been promoted. The source first goes to its tier's trash by a
// rename, where the trainer can no longer reach it by name, and is checked there. Only then is it
// deleted; on any doubt it is renamed back.
class Mover {
 public:
  // `run` is the resolved path of the run, or of the plain folder or file, that sources come from.
  Mover(Context& context, std::string run) : context_(context), run_(std::move(run)) {}

  // Throws Failure::kUsage unless one of the resolved `folders` is a place that is known to last.
  void check_destinations(const std::vector<std::string>& folders) const;

  // Throws unless each of `names`, which are paths from the resolved `folder`, is the user's and
  // not in use, neither is nor holds a tier, is no part of an item, and holds nothing that a copy
  // leaves out.
  void check_may_take(const std::string& folder, const std::vector<std::string>& names) const;

  // Puts back what a move from the run had in the trash when it was killed.
  void recover() const;

  // Removes `names` from `folder`, where `spec` found them, if each of `copies` and of
  // `far_copies` holds that source.
  void take_away(const SourceSpec& spec, const std::string& folder,
                 const std::vector<std::string>& names, const std::vector<Outcome>& copies,
                 const std::vector<FarCopy>& far_copies) const;

 private:
  Trash trash() const;
  void check_is_movable(const std::string& path) const;
  void check_not_held(const std::vector<std::string>& paths) const;
  void check_copies_hold(const SourceSpec& spec, const std::vector<Outcome>& copies,
                         const std::vector<FarCopy>& far_copies) const;

  Context& context_;
  const std::string run_;
};

}  // namespace stage
