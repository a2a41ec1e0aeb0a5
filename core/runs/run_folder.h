#pragma once

#include <cstdint>
#include <string>

#include "core/locations/location.h"
#include "core/runs/run_id.h"
#include "core/tiers/context.h"
#include "policies/publishing.h"

namespace stage {

// The run whose saves lie in the resolved `folder`: that folder, or the one above a folder that a
// trainer made for them.
std::string run_holding(Context& context, const std::string& folder);

// Ultralytics, SpeechBrain and Ray Train save into a subfolder of the output folder that their user
// knows. If `place` is such an output folder, this is that subfolder, and otherwise `place` itself.
ResolvedLocation run_inside(Context& context, ResolvedLocation place);

// The run that run_holding() gives, in its present generation.
RunId run_id_holding(Context& context, const std::string& folder);

// Records that the checkpoint `name`, which is about to leave `folder`, was finished. The runs that
// it may belong to are then not taken for new runs, whatever becomes of the copies.
void remember_finished_save(Context& context, const std::string& folder, const std::string& name);

enum class Reserve : std::uint8_t { kNo, kYes };

// A tier's `checkpoints` folder, local or on a remote, which holds a folder of copies for each run.
class RunFolders {
 public:
  virtual ~RunFolders() = default;

  // The name of the folder for `run`. The first run with a name gets that name, and later runs get
  // NAME@ID. A run keeps its folder when it is renamed.
  std::string name_for(const RunId& run, Reserve reserve);

 protected:
  // The two names that a run's folder may have.
  struct Names {
    RunName run;
    std::string identity;  // Tells the run from all others, of any user.
    std::string plain;
    std::string versioned;
  };

 private:
  virtual std::string user() const = 0;
  virtual bool has(const std::string& name) = 0;
  virtual RunFolderFacts look(const RunId& run, const Names& names) = 0;
  // Makes the plain name, which `use` describes, the run's. Returns false if another run was first.
  virtual bool reserve_plain(const Names& /*names*/, FolderUse /*use*/) { return true; }

  Names names_of(const RunName& run) const;
};

// The path of the folder for a run's copies under a local tier's resolved `checkpoints`.
std::string folder_for_run(Context& context, const std::string& checkpoints, const RunId& run,
                           Reserve reserve);

}  // namespace stage
