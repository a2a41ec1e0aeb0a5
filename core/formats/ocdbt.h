#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "core/formats/bytes.h"
#include "core/formats/container.h"

// OCDBT is TensorStore's database, in which Orbax keeps arrays. It has a manifest, and a B+ tree
// whose nodes and values lie in data files.
namespace stage {

inline constexpr const char* kOcdbtManifest = "manifest.ocdbt";

// Checks that the manifest has the length that it records.
ContainerCheck check_ocdbt_manifest(const Bytes& bytes);

struct OcdbtTree {
  ContainerCheck check;
  std::string file;  // The file that `check` is about.
  // The least length of each file that holds values of the newest version, if the tree is sound.
  std::map<std::string, std::uint64_t> lengths;
};

// Opens a file by its tidy path from the database's folder. Returns null if there is no such file.
using OpenOcdbtFile = std::function<std::unique_ptr<Bytes>(const std::string& path)>;

// Reads the manifest and the nodes of the newest version, and none of the values outside them.
OcdbtTree read_ocdbt_tree(const OpenOcdbtFile& open);

}  // namespace stage
