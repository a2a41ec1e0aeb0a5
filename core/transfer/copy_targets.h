#pragma once

#include <memory>
#include <string>

#include "core/transfer/store.h"

namespace stage {

struct CopyRules {
  bool update = false;  // Replace files that differ. Otherwise they are an error.
  bool verify = false;  // Trust no stamp of the destination's.
  Packing packing = Packing::kPlain;
  std::optional<bool> bundles;  // If unset, a new copy follows the setting of its tier or remote.
};

inline Error copy_differs(const std::string& path, const std::string& how) {
  return {Failure::kUsage, path + " exists and differs from the source (" + how + ")",
          "choose another destination, or replace what differs with --update"};
}

inline Error never_changes(const std::string& item) {
  return {Failure::kUsage,
          "cannot update " + item + ": a copy made by pull or promote never changes",
          "pull or promote the source again, which makes a new version"};
}

// The target of `copy`, for the tree or the one file `name` in `store`. Where that is absent, or an
// empty folder, the target publishes. Where it is identical to the source, the target does nothing.
std::unique_ptr<Target> make_copy(std::shared_ptr<Store> store, const std::string& name,
                                  CopyRules rules, bool is_file);

// The same for the resolved local `path`.
std::unique_ptr<Target> make_tree_copy(Context& context, const std::string& path, CopyRules rules);
std::unique_ptr<Target> make_file_copy(Context& context, const std::string& path, CopyRules rules);

}  // namespace stage
