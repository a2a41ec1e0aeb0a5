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

// Returns the names in a path, which need not be tidy. Empty names and "." are left out.
std::vector<std::string> split_path(std::string_view path);

// Whether an untrusted text is a tidy relative path, which only a link could lead out of a tree.
bool is_tidy_relative(std::string_view path);

// Whether `path` is `folder` or lies below it.
bool is_within(std::string_view path, std::string_view folder);

// Returns the path from `folder` to `path`, with ".." as needed. It is empty if they are the same.
std::string relative_to(const std::string& path, const std::string& folder);

// Whether the link at the relative `path`, with the text `target`, points into its tree wherever
// that is moved.
bool is_portable_link(const std::string& path, const std::string& target);

}  // namespace stage
