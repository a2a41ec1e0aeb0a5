#pragma once

#include <functional>
#include <string>

#include "core/tiers/context.h"
#include "core/tiers/own_names.h"
#include "io/base/error.h"

namespace stage {

// These functions detect a file system that cannot keep our promises, such as a mounted bucket,
// before any data is put on it.

// Whether the type of the folder's file system is known to support all that a copy needs.
bool is_known_to_be_fit(const Folder& folder);

// Throws Failure::kUsage if the file system of `folder` lacks something that every copy needs. An
// unknown type is tested in a temporary folder inside `folder`. `path` is for the message.
void check_fit(Context& context, const Folder& folder, const std::string& path);

// Tests direct I/O in a temporary folder inside `folder`.
bool takes_direct_io(Context& context, const Folder& folder);

// Runs `step`. If it fails because the operation is not supported, throws the Failure::kUsage error
// "its file system cannot ABILITY".
void require_of_file_system(const std::string& path, const std::string& ability,
                            const std::function<void()>& step);

// Whether `error` is a refusal of a file system by the functions above.
bool is_unfit(const Error& error);

}  // namespace stage
