#pragma once

#include "core/layouts/view.h"
#include "core/transfer/source.h"

namespace stage {

// Storage as `stored` shows it, but with the originals in place of a source's packed files.
class UnpackedView final : public View {
 public:
  UnpackedView(Context& context, const View& stored, Source& source)
      : context_(context), stored_(stored), source_(source) {}

  std::optional<FileFacts> facts(const std::string& path) const override;
  std::vector<std::string> names(const std::string& folder) const override;
  std::optional<std::string> link_target(const std::string& path) const override {
    return stored_.link_target(path);
  }
  std::unique_ptr<Bytes> open(const std::string& path) const override;
  void for_each(std::size_t count, const std::function<void(std::size_t)>& body) const override {
    stored_.for_each(count, body);
  }
  Time now() const override { return stored_.now(); }

 private:
  const Entry* packed_file(const std::string& path) const;  // Null for all else.

  Context& context_;
  const View& stored_;
  Source& source_;
};

}  // namespace stage
