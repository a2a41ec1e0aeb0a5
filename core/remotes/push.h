#pragma once

#include <string>

#include "core/remotes/remote_store.h"
#include "core/transfer/versions.h"

namespace stage {

struct Pushed {
  Outcome outcome;
};

inline Pushed push_version(Context& context, const SourceSpec& spec, const RemotePlace& folder,
                           const std::string& name, ItemKind kind, const TransferOptions& options) {
  return {transfer_version(context, spec, remote_store(context, folder), name, kind, options)};
}

}  // namespace stage
