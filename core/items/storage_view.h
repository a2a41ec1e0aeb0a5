#pragma once

#include <optional>

#include "core/layouts/view.h"
#include "core/tiers/context.h"

namespace stage {

// The View through which layouts look at the real file systems.
class StorageView : public View {
 public:
  explicit StorageView(Context& context) : context_(context) {}

  std::optional<FileFacts> facts(const std::string& path) const override;
  std::vector<std::string> names(const std::string& folder) const override;
  std::optional<std::string> link_target(const std::string& path) const override;
  std::unique_ptr<Bytes> open(const std::string& path) const override;
  void for_each(std::size_t count, const std::function<void(std::size_t)>& body) const override;
  Time now() const override { return context_.caller.now(); }

 private:
  std::optional<FileStatus> status_of(const std::string& path) const;

  Context& context_;
  mutable std::size_t tasks_ = 0;  // How many are running, over all for_each() calls.
};

}  // namespace stage
