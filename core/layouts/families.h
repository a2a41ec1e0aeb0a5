#pragma once

#include <string>
#include <vector>

#include "core/layouts/layout.h"
#include "policies/name_numbers.h"
#include "policies/name_words.h"

// The entries of a folder, sorted by what their names have in common.
namespace stage {

// Entries whose names differ only in their numbers, in the order of those.
struct Shape {
  std::vector<std::string> names;
  std::vector<ParsedName> parsed;

  const std::string& example() const { return parsed.back().finished; }
};

// Leaves out hidden entries, and files such as logs and images that are part of no checkpoint.
std::vector<Shape> shapes_in(const Entries& folder);

// The entries of one shape and one training, grouped by their keys.
struct Family {
  // The entries of one save, such as a file for each rank.
  struct Group {
    Key key;
    std::vector<std::string> names;
  };

  ParsedName example;
  std::string training;  // The numbers of its fold or seed, if it has any.
  Label label = Label::kNone;
  bool counts_epochs = false;
  std::vector<Group> groups;  // In the order of their keys.

  bool is_numbered() const { return groups.front().key.is_set(); }
  FileFormat format() const { return format_of(example.finished); }
  FileRole role() const { return role_of(example.finished); }
  const Group* find(const Key& key) const;
};

// If `layout` is given and its pattern has a count in it, that is the key.
std::vector<Family> families_of(const Entries& folder, const Shape& shape,
                                const Layout* layout = nullptr);

}  // namespace stage
