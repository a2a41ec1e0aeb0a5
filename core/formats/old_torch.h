#pragma once

#include <cstddef>
#include <string_view>

#include "core/formats/bytes.h"
#include "core/formats/pickle.h"

// What torch.save wrote before PyTorch 1.6, and still writes if it is told to use no zip.
namespace stage {

// Whether a file that begins with `head` is in that format, or is the beginning of one that is.
bool begins_like_old_torch(std::string_view head);

// The saved value, if the file is as long as its storages need. The check counts their bytes.
Pickle read_old_torch(const Bytes& bytes, std::size_t max_memory);

// The first releases wrote a tar, and torchvision's early weights are still passed around as such.
// Any other tar is unknown.
bool begins_like_tar(std::string_view head);
ContainerCheck check_torch_tar(const Bytes& bytes);

}  // namespace stage
