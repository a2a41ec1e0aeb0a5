#include "core/locations/completion.h"

#include "core/items/item_records.h"
#include "core/items/tags.h"
#include "core/locations/lookup.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::size_t kMaxCompletions = 1000;

// Collects completions. Whatever cannot be read is skipped.
class Completions {
 public:
  explicit Completions(Context& context) : context_(context) {}

  void add_paths(const std::string& start) {
    const std::size_t colon = start.find(':');
    const Tier* tier =
        colon == std::string::npos ? nullptr : context_.settings.find_tier(start.substr(0, colon));
    const std::size_t lead = tier != nullptr ? colon + 1 : 0;
    const std::string typed = start.substr(0, std::max(lead, start.rfind('/') + 1));
    const std::string folder = typed.substr(lead) + ".";
    context_.best_effort([&] {
      add_entries(tier != nullptr ? join(tier->path, folder) : context_.caller.absolute(folder),
                  start.substr(typed.size()), typed, "/");
    });
  }

  void add_names(const std::string& start) {
    for (const auto& name : context_.settings.names) found.push_back(name.first);
    context_.best_effort([&] {
      for (const TagMove& tag : all_tags(context_)) found.push_back(tag.tag);
    });
    for (const Tier& tier : context_.settings.tiers) {
      found.push_back(tier.name + ":");
      for (const char* folder : {kPulledFolder, kModelsFolder})
        context_.best_effort([&] { add_entries(join(tier.path, folder), start, "", ""); });
    }
    context_.best_effort([&] {
      for (const ItemRecord& record : recorded_items(context_)) {
        const std::string name = name_of(record.path);
        if (name.starts_with(start) && context_.disk.status_of(record.path)) found.push_back(name);
      }
    });
  }

  std::vector<std::string> found;

 private:
  void add_entries(const std::string& path, const std::string& start, const std::string& typed,
                   const char* after_a_folder) {
    const std::optional<Folder> folder = context_.disk.find_folder(path, Links::kFollow);
    if (!folder) return;
    folder->for_each_name([&](const std::string& name) {
      const bool is_hidden = is_own_name(name) || (start.empty() && name.starts_with('.'));
      if (is_hidden || !name.starts_with(start) || found.size() >= kMaxCompletions) return;
      context_.best_effort([&] {
        const std::optional<FileStatus> status = folder->status_of(name, Links::kFollow);
        const bool is_folder = status && status->type == FileType::kFolder;
        found.push_back(typed + name + (is_folder ? after_a_folder : ""));
      });
    });
  }

  Context& context_;
};

}  // namespace

std::vector<std::string> locations_like(Context& context, const std::string& start) {
  Completions completions(context);
  if (start.find_first_of("/:") == std::string::npos) completions.add_names(start);
  completions.add_paths(start);
  return completions.found;
}

}  // namespace stage
