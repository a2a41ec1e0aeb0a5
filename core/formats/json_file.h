#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>

#include "core/formats/bytes.h"
#include "core/formats/container.h"

namespace stage {

struct JsonFile {
  ContainerCheck check;
  nlohmann::json root;  // Null unless it is sound.
};

// Whether to keep an element of the array that is the member `key` of the top-level object.
// `root_so_far` holds the members that come before that array, and the elements kept so far.
using JsonElementFilter = std::function<bool(
    const nlohmann::json& root_so_far, const std::string& key, const nlohmann::json& element)>;

// Reads a file of any size in the dialect of python_json.h, whose bounds apply to what is kept.
JsonFile read_json_file(const Bytes& bytes, const JsonElementFilter& keep = {});

}  // namespace stage
