#pragma once

#include <optional>

#include "core/layouts/view.h"
#include "core/tiers/context.h"

namespace stage {

// The real file systems, as layouts see them.
class StorageView final : public View {
 public:
  explicit StorageView(Context& context) : context_(context) {}

  // For a tree that stage copied, whose files were written in another order than the trainer's.
  void give_all_files_the_time(Time time) { only_time_ = time; }

  std::optional<FileFacts> facts(const std::string& path) const override;
  std::vector<std::string> names(const std::string& folder) const override;
  std::optional<std::string> link_target(const std::string& path) const override;
  std::unique_ptr<Bytes> open(const std::string& path) const override;
  void for_each(std::size_t count, const std::function<void(std::size_t)>& body) const override;
  Time now() const override { return context_.caller.now(); }

 private:
  std::optional<FileStatus> status_of(const std::string& path) const;

  Context& context_;
  std::optional<Time> only_time_;
  mutable std::size_t tasks_ = 0;  // Of all for_each() calls together.
};

}  // namespace stage
