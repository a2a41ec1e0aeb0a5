#include "core/remotes/convert.h"

#include "core/transfer/transfer.h"
#include "io/base/path.h"
#include "io/fs/tree.h"

namespace stage {
namespace {

class StagingFolderTarget final : public Target {
 public:
  StagingFolderTarget(Context& context, const StagingFolder& staging, Packing packing)
      : tree_(staging.tree()),
        name_(name_of(tree_)),
        packing_(packing),
        destination_(context, parent_of(tree_)) {}

  Destination& destination() override { return destination_; }
  const std::string& name() const override { return name_; }
  Packing packing() const override { return packing_; }

  std::optional<Plan> plan(Source& source, Reading reading) override {
    if (reading == Reading::kNone) return std::nullopt;
    if (source.spec().examine) source.examine();
    Plan plan{.action = Action::kPublish,
              .item = tree_,
              .reason = "it is sent in another form",
              .draft = DraftSpec{name_, all_entries(source.contents()), destination_.rule()}};
    plan.draft.choose_forms(source.contents(), packing_);
    return plan;
  }

  std::string publish(Source& source, const Plan&, Draft& draft) override {
    draft.write_manifest(source.header_for(ItemKind::kCopy, packing_));
    if (!draft.publish(destination_.make(), name_)) throw ChangedError(tree_);
    return tree_;
  }

 private:
  const std::string tree_;
  const std::string name_;
  const Packing packing_;
  Destination destination_;
};

}  // namespace

void convert_into(Context& context, const SourceSpec& spec, Packing packing,
                  const StagingFolder& staging) {
  std::optional<Item> earlier = Item::find_usable(context, staging.tree());
  if (earlier && earlier->is_readable() && earlier->inspect(Reading::kAsNeeded).identical()) return;
  if (context.disk.status_of(staging.tree())) {
    remove_tree(staging.folder(), name_of(staging.tree()), context.depth());
  }
  StagingFolderTarget target(context, staging, packing);
  transfer(context, spec, target, {});
}

}  // namespace stage
