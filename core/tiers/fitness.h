#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "core/tiers/context.h"
#include "io/base/error.h"

namespace stage {

// Telling a file system that cannot keep our promises, such as a mounted bucket, before anything is
// put on it.

inline constexpr std::string_view kProbePrefix = ".stage-probe-";

// By the type of its file system.
bool is_known_to_be_fit(const Folder& folder);

// Throws Failure::kUsage if the file system of `folder` lacks something that every copy needs. One
// of an unknown type is tried out in `folder`, and nothing stays behind. `path` is for the message.
void check_fit(Context& context, const Folder& folder, const std::string& path);

// Tries it in `folder`, and leaves nothing behind.
bool takes_direct_io(Context& context, const Folder& folder);

// Runs `step`, and throws the same if the file system has no such operation.
void require_of_file_system(const std::string& path, const std::string& ability,
                            const std::function<void()>& step);

// Whether it is one of those refusals.
bool is_unfit(const Error& error);

}  // namespace stage
