#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stage {

// Paths are strings of bytes. Unless a function says otherwise they are tidy: no ".", "..", doubled
// or trailing slash. The root of a tree is the empty relative path.

std::string join(std::string_view folder, std::string_view name);
std::string parent_of(std::string_view path);
std::string name_of(std::string_view path);

// The names in any path, leaving out empty ones and ".".
std::vector<std::string> split_path(std::string_view path);

// Whether any text is a tidy relative path, and so cannot lead out of a tree by itself.
bool is_tidy_relative(std::string_view path);

// Whether `path` is `folder` or lies below it.
bool is_within(std::string_view path, std::string_view folder);

// The way from `folder` to `path`, going up with ".." as needed. Empty if they are the same.
std::string relative_to(const std::string& path, const std::string& folder);

}  // namespace stage
