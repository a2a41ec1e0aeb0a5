#pragma once

#include <string>
#include <vector>

#include "core/layouts/layout.h"
#include "policies/name_numbers.h"
#include "policies/name_words.h"

// Groups a folder's entries by what their names have in common. The files model_100_rank0.pt,
// model_100_rank1.pt and model_200_rank0.pt have one shape, and make a family of two groups.
namespace stage {

// The entries whose names differ only in their numbers, sorted by those numbers.
struct Shape {
  std::vector<std::string> names;
  std::vector<ParsedName> parsed;  // One for each name.

  const std::string& example() const { return parsed.back().finished; }
};

// Leaves out hidden entries, and files such as logs and images that are part of no checkpoint.
std::vector<Shape> shapes_in(const Entries& folder);

// The entries of one shape that come from one training, grouped by their keys. A shape has several
// families if its names differ in a number such as a fold's.
struct Family {
  // The entries of one checkpoint, such as a file for each rank.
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
};

// If `layout` is given and its pattern has {step} or {epoch}, the pattern gives the keys. Otherwise
// keys_of() chooses them.
std::vector<Family> families_of(const Entries& folder, const Shape& shape,
                                const Layout* layout = nullptr);

}  // namespace stage
