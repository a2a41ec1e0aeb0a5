#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/removal/copy_proof.h"
#include "core/transfer/source.h"

namespace stage {

// Removes a source that `promote --move` has copied, and checks beforehand that it may.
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

  // Removes `names` from `folder`, where `spec` found them, if each of `copies` holds that source.
  // If this throws StaleCopy, copying the source again is worth a try.
  void take_away(const SourceSpec& spec, const std::string& folder,
                 const std::vector<std::string>& names,
                 const std::vector<std::shared_ptr<ItemCopy>>& copies) const;

 private:
  std::string place_of_trash() const;
  void check_is_movable(const std::string& path) const;

  Context& context_;
  const std::string run_;
};

}  // namespace stage
