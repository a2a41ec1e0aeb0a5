#include <algorithm>

#include "core/base/escape.h"
#include "core/items/originals.h"
#include "core/transfer/copy_targets.h"
#include "io/base/path.h"

namespace stage {
namespace {

class FileCopy final : public Target {
 public:
  FileCopy(Context& context, const std::string& path, CopyRules rules)
      : context_(context),
        path_(path),
        name_(name_of(path)),
        rules_(rules),
        destination_(context, parent_of(path), false) {}

  Destination& destination() override { return destination_; }
  const std::string& name() const override { return name_; }
  Packing packing() const override { return rules_.packing; }

  std::optional<Plan> plan(Source& source, Reading reading) override {
    source.check_apart_from(path_);
    const std::optional<FileStatus> present = context_.disk.status_of(path_, Links::kFollow);
    if (present && present->type != FileType::kFile) {
      throw Error(Failure::kUsage, path_ + " is not a file",
                  "give the copy's own name, such as " +
                      shell_quote(join(path_, name_of(source.spec().path))));
    }
    if (source.contents().files() == 0) {
      throw Error(Failure::kNotFound, source.spec().path + " is left out by --exclude");
    }
    if (reading == Reading::kNone) return std::nullopt;
    if (present && is_identical(source, *present))
      return Plan{.item = path_, .reason = kCopyIsIdentical};
    if (present && !rules_.update) throw copy_differs(path_, "its content");
    return Plan{.action = present ? Action::kPatch : Action::kPublish,
                .item = path_,
                .reason = present ? "it differs" : "a new copy",
                .draft = DraftSpec{name_,
                                   all_entries(source.contents()),
                                   destination_.rule(),
                                   true,
                                   "",
                                   {Form{rules_.packing}}}};
  }

  std::string publish(Source& source, const Plan& plan, Draft& draft) override {
    const Entry& file = source.contents().entries().front();
    const Folder& parent = destination_.make();
    if (plan.action == Action::kPatch) {
      draft.move_out(file, parent, name_);
    } else if (!draft.item().rename_if_free(file.path, parent, name_)) {
      throw ChangedError(path_);
    }
    parent.sync();
    return path_;
  }

 private:
  bool is_identical(Source& source, const FileStatus& present) {
    const Entry& file = source.contents().entries().front();
    Entry copied = Entry::from_status(name_, present);
    if (rules_.packing != Packing::kPlain) {
      try {
        copied = reveal_lone_file(context_.disk.open_to_read(path_, Links::kFollow), copied);
      } catch (const Error& error) {
        if (error.failure() != Failure::kDamaged) throw;
      }
    }
    if (copied.form.packing != rules_.packing || copied.size() != file.size()) return false;
    Listing copy(context_, context_.disk.open_folder(destination_.path()), Links::kFollow,
                 Contents({copied}));
    source.listing().hash({file.path}, {});
    copy.hash({copied.path}, {.from_storage = rules_.verify || copied.form.is_packed()});
    if (!std::ranges::equal(copy.contents().pieces(), source.contents().pieces())) return false;
    if (!context_.dry_run) {
      copy.root().open_to_read(name_, Links::kFollow).sync();
      copy.root().sync();
    }
    return true;
  }

  Context& context_;
  const std::string path_;
  const std::string name_;
  const CopyRules rules_;
  Destination destination_;
};

}  // namespace

std::unique_ptr<Target> make_file_copy(Context& context, const std::string& path, CopyRules rules) {
  return std::make_unique<FileCopy>(context, path, rules);
}

}  // namespace stage
