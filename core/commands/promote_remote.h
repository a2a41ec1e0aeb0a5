#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "core/commands/promote.h"
#include "core/remotes/push.h"
#include "core/remotes/remote_source.h"

namespace stage {

// The part of `promote` that concerns remotes.

class RemoteDestinations {
 public:
  explicit RemoteDestinations(Context& context) : context_(context) {}

  // Returns false if `to` is no remote's. `position` counts all the destinations before it.
  bool add(const std::string& to, std::size_t position);

  bool has_lasting() const;
  // For a move whose destinations are all remote, and not known to last.
  Error none_lasts() const;

  bool may_have_other_readers() const;

  // Each returns one result for each destination.
  std::vector<Pushed> push(const SourceSpec& spec, const RunId& run, const std::string& name,
                           const TransferOptions& options) const;
  std::vector<Pushed> relay(RemoteSource& source, const RunId& run, const std::string& name,
                            const TransferOptions& options) const;

  // Puts those results among the other destinations', in the order in which all were given.
  void insert(const std::vector<Pushed>& pushed, std::vector<Outcome>& outcomes) const;

 private:
  RemotePlace folder_for(const RemoteWhere& where, const RunId& run) const;

  Context& context_;
  std::vector<RemoteWhere> wheres_;
  std::vector<std::size_t> positions_;
};

// Calls `promote` with what the request takes from `place`: that itself, or among a folder of
// promoted checkpoints the newest, one step's, or each.
void for_each_remote_source(Context& context, const PromoteRequest& request,
                            const RemotePlace& place,
                            const std::function<void(RemoteSource&, const RunId&)>& promote);

}  // namespace stage
