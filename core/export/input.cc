#include "core/export/input.h"

#include <utility>

#include "core/base/escape.h"

namespace stage {

const Entry* ExportInput::find(std::string path) const {
  constexpr int kMaxLinks = 8;
  for (int links = 0; links <= kMaxLinks; ++links) {
    const Entry* entry = source.contents().find(path);
    if (entry == nullptr || entry->type == FileType::kFolder) break;
    if (entry->is_file()) return entry;
    if (entry->target.starts_with('/')) break;
    path = parent_of(path);
    for (const std::string& name : split_path(entry->target))
      path = name == ".." ? parent_of(path) : join(path, name);
  }
  return nullptr;
}

const Entry& ExportInput::file(const std::string& path) const {
  const Entry* entry = find(path);
  if (entry == nullptr && !source.spec().filter.takes(path)) {
    throw cannot_export(source.spec().path, "it needs " + path + ", which is left out",
                        "change --include or --exclude");
  }
  if (entry == nullptr) throw damaged_for_export(source.spec().path, path + " is missing");
  if (!entry->form.is_plain()) {
    throw cannot_export(source.spec().path, "it is compressed or bundled",
                        "unpack it first, and export the path that this prints: stage pull " +
                            shell_quote(source.spec().path));
  }
  return *entry;
}

void ExportInput::require(const ContainerCheck& check, const Entry& entry) const {
  if (check.soundness == Soundness::kDamaged)
    throw damaged_for_export(path_of(entry.path), "it " + check.why);
  if (check.soundness == Soundness::kUnknown)
    throw cannot_export(path_of(entry.path), "it " + check.why);
}

TorchInput::TorchInput(const ExportInput& input, const std::string& path)
    : input_(input),
      file_(input.file(path)),
      bytes_(input.open(file_)),
      archive_(read_torch_archive(*bytes_)) {
  input.require(archive_.check, file_);
}

ModelTensor TorchInput::tensor(std::string name, const PickleValue& value) const {
  const LocatedTensor located = locate_tensor(*bytes_, archive_, value);
  input_.require(located.check, file_);
  return ModelTensor::whole(std::move(name), file_, located.stored);
}

}  // namespace stage
