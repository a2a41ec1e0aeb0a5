#pragma once

#include <memory>
#include <span>

#include "io/base/error.h"
#include "io/pipeline/piece_source.h"

namespace stage {

// Gives each piece from `damaged` if that still has it with its digest in `expected`, and else from
// `other`. All three must outlive the result.
std::unique_ptr<PieceSource> salvage(PieceSource& damaged, std::span<const Digest> expected,
                                     PieceSource& other);

// Whether `error`, from reading one file, says nothing about the others.
bool is_the_files_fault(const Error& error);

}  // namespace stage
