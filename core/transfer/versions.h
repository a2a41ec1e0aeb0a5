#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/transfer/local_store.h"
#include "policies/publishing.h"

namespace stage {

// The name NAME@ID for the content `id` in `form`. See version_name() for `attempt`.
std::string version_name_of(const std::string& name, const Digest& id, ItemForm form,
                            int attempt = 1);

// The target of `pull`, `promote` and rescues. Under its name, each content in each form gets a
// path of its own, which never holds anything else.
class Versions final : public Target {
 public:
  Versions(Context& context, const std::shared_ptr<Store>& store, const std::string& name,
           ItemKind kind, const TransferOptions& options);
  // For the resolved local `folder`.
  Versions(Context& context, const std::string& folder, const std::string& name, ItemKind kind,
           const TransferOptions& options)
      : Versions(context, std::make_shared<LocalStore>(context, folder), name, kind, options) {}

  std::optional<Plan> plan(Source& source, Reading reading) override;
  std::string publish(Source& source, const Plan& plan, StoreDraft& draft) override;

 private:
  bool takes_only_promoted() const;
  VersionFacts facts_of(StoredFolder& version, const Source& source) const;
  std::optional<Plan> plan_for(StoredFolder& version, Source& source, Reading reading);
  std::optional<Plan> plan_to_use(StoredFolder& version, Source& source, const Differences& state,
                                  Reading reading);
  Plan plan_new_version(Source& source, std::string why_no_version_fits);
  std::string why_none_fits(const StoredFolders& versions, const Source& source) const;
  std::string publish_new_version(Source& source, StoreDraft& draft);
  std::string choose_name(const Digest& id,
                          const std::function<bool(const std::string&, NameUse)>& take) const;
  NameUse use_of(const std::string& name, const Digest& id) const;
  AccessRule rule() const;

  Context& context_;
  const TransferOptions& options_;
};

// Transfers `spec` to one store, as a version of `name`.
Outcome transfer_version(Context& context, const SourceSpec& spec,
                         const std::shared_ptr<Store>& store, const std::string& name,
                         ItemKind kind, const TransferOptions& options);

}  // namespace stage
