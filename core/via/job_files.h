#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/tiers/context.h"
#include "io/base/output.h"

namespace stage {

// The files through which a job's command reports. They lie in the user's state, since the working
// folder may be a run, or the very source of the copy. Those of a month ago are cleared.
class JobFiles {
 public:
  enum Which : std::uint8_t { kLogOnly, kAll };

  // Makes them, empty: NFS would remember for a while that a file was absent.
  JobFiles(Context& context, const std::string& command, Which which);

  std::string out_path() const;
  std::string err_path() const;
  std::string code_path() const;

  // Nothing until it has been written.
  std::optional<int> exit_code() const;
  // Writes what has been added since the last call.
  void pass_on(Output& out, Output& err);

  void remove() const;

 private:
  void clear_old() const;
  void pass_on(const char* suffix, std::uint64_t& offset, Output& to) const;

  Context& context_;
  Folder folder_;
  std::string stem_;
  std::uint64_t out_offset_ = 0;
  std::uint64_t err_offset_ = 0;
};

}  // namespace stage
