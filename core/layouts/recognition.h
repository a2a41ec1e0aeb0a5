#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/formats/pickle.h"
#include "core/layouts/families.h"
#include "core/layouts/pointer.h"

namespace stage {

// Tells which entries of one folder are saves, and of which layout. It looks into a few entries of
// each shape, and into a bounded number of shapes.
class Recognizer {
 public:
  // `shapes` are those of `folder`. All must outlive this.
  Recognizer(const Entries& folder, const std::vector<Shape>& shapes,
             const std::vector<Pointer>& pointers)
      : folder_(folder), shapes_(shapes), pointers_(pointers) {}

  // For each shape, its built-in layout; or null if its entries are no saves by themselves.
  std::vector<const Layout*> layouts();

 private:
  const Layout* layout_of(const Shape& shape);
  const Layout* layout_of_folders(const Shape& shape, const std::vector<Entries>& sample) const;
  const Layout* layout_of_files(const Shape& shape);
  bool may_be_folders_of_saves(const Shape& shape) const;
  bool is_pointed_at(const Shape& shape) const;
  bool has_state_beside(const Shape& shape) const;
  bool is_called_save(const ParsedName& name) const;
  bool is_lone_save(const Shape& shape, bool is_torch, bool is_keras);
  bool are_torch_saves(const Shape& shape);
  bool are_other_saves(const Shape& shape, bool is_keras);
  // Whether one of a few torch files of the shape holds what `is_wanted`.
  bool holds(const Shape& shape, bool (*is_wanted)(const PickleValue&));

  const Entries& folder_;
  const std::vector<Shape>& shapes_;
  const std::vector<Pointer>& pointers_;
  std::size_t looks_ = 0;
};

// The first built-in layout whose signature the folder has, or null.
const Layout* layout_by_signature(const Entries& folder);

// Whether the folder, which is named like a save with this key and label, holds saves of its own.
// Runs are named so too, as "lora-steps-100" is.
bool holds_other_saves(const Entries& folder, const Key& key, Label label);

}  // namespace stage
