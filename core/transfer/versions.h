#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/items/item.h"
#include "core/items/item_records.h"
#include "core/items/purged_items.h"
#include "core/transfer/transfer.h"

namespace stage {

// An edited version keeps its name, so its content is published again as a numbered twin.
inline constexpr int kMaxEditedTwins = 99;
Error too_many_twins(const std::string& name, const std::string& folder);

// What a version's name is made from.
Digest id_of_form(const Digest& id, Packing packing);

// The items published under `name` in the resolved `folder`, the newest first.
std::vector<Item> find_versions(Context& context, const std::string& folder,
                                const std::string& name);

// The target of `pull` and `promote`: a name under which each content, in each form, gets a path of
// its own, which never holds anything else.
class Versions final : public Target {
 public:
  Versions(Context& context, const std::string& folder, std::string name, ItemKind kind,
           const TransferOptions& options);

  Destination& destination() override { return destination_; }
  const std::string& name() const override { return name_; }
  Packing packing() const override { return packing_; }
  std::optional<Plan> plan(Source& source, Reading reading) override;
  std::string publish(Source& source, const Plan& plan, Draft& draft) override;

 private:
  bool holds_source(Item& version, Source& source, Reading reading);
  std::optional<Plan> plan_for(Item& version, Source& source, Reading reading);
  Plan plan_new_version(Source& source, bool has_versions);
  void check_not_purged(Source& source, std::vector<Item> versions);
  std::string publish_new_version(Source& source, Draft& draft);
  bool restore_manifest(Source& source, Draft& draft, const ItemRecord& record);
  void remember(const std::string& path, const Digest& id, const std::string& source) const;
  void make_newest_promote(const Item& version) const;
  std::vector<std::string> names_for(const Digest& id) const;
  bool is_reserved(const std::string& name, const std::optional<Digest>& id) const;
  AccessRule rule() const;

  Context& context_;
  Destination destination_;
  const std::string name_;
  const ItemKind kind_;
  const TransferOptions& options_;
  const Packing packing_;
  const Records records_;
  const Publications publications_;
};

}  // namespace stage
