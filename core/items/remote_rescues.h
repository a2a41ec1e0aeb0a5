#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/records/record_store.h"

namespace stage {

// The last rescue of one path to a remote. It is among the user's own records, so that a sweep need
// not ask the remote, and so that the copy can be found once the path's tier is gone.
struct RemoteRescue {
  std::string source;  // The resolved path that was rescued.
  std::string location;
  std::uint64_t files_state = 0;  // A fingerprint of the source's files that were due.
  Time time;                      // When the source was promoted, or else rescued.

  static constexpr const char* kFormat = "remote-rescue";
  static RemoteRescue decode(const StoredRecord& stored);
  void encode(nlohmann::ordered_json& json, const std::string& root) const;
};

void remember_remote_rescue(Context& context, const RemoteRescue& rescue);

// For these two, a record that cannot be read counts as none.
std::optional<RemoteRescue> remote_rescue_of(Context& context, const std::string& source);
// The locations of the rescues whose sources were versions of `name`, the newest first.
std::vector<std::string> remote_rescues_named(Context& context, const std::string& name);

}  // namespace stage
