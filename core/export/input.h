#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/export/tensor.h"
#include "core/formats/torch_file.h"
#include "core/transfer/source.h"

namespace stage {

// The checkpoint that is being exported. Paths are relative to the root of its source.
class ExportInput {
 public:
  ExportInput(Context& its_context, Source& its_source)
      : context(its_context), source(its_source) {}

  std::string path_of(const std::string& path) const { return join(source.spec().root, path); }
  // Follows links. Returns null if there is no such file.
  const Entry* find(std::string path) const;
  // Like find(), but throws if the file is missing, packed or bundled.
  const Entry& file(const std::string& path) const;
  std::unique_ptr<Bytes> open(const Entry& entry) const { return source.listing().open(entry); }
  // Throws unless `check`, which is about `entry`, is sound.
  void require(const ContainerCheck& check, const Entry& entry) const;

  Context& context;
  Source& source;
};

// An open file that torch.save wrote.
class TorchInput {
 public:
  TorchInput(const ExportInput& input, const std::string& path);

  const PickleValue& root() const { return archive_.root; }
  // Requires: `value` is a part of root().
  ModelTensor tensor(std::string name, const PickleValue& value) const;

 private:
  const ExportInput& input_;
  const Entry& file_;
  const std::unique_ptr<Bytes> bytes_;
  const TorchArchive archive_;
};

}  // namespace stage
