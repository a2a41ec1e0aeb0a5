#include "core/locations/hub_cache.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/base/escape.h"
#include "core/base/text.h"
#include "io/base/path.h"
#include "io/fs/links.h"
#include "io/fs/text_file.h"

namespace stage {
namespace {

constexpr std::string_view kDatasets = "datasets/";
constexpr std::size_t kMaxRefBytes = 4096;

struct Repository {
  std::string id;  // "org/name"
  std::string revision = "main";
  bool is_dataset = false;

  std::string alias() const {
    return std::string(kHubPrefix).append(is_dataset ? kDatasets : "") + id + "@" + revision;
  }
};

bool is_hex(std::string_view text, std::size_t digits) {
  return text.size() == digits && has_only(text, kHexDigits);
}

std::optional<Repository> parse_repository(const std::string& text) {
  const std::size_t at = text.find('@');
  Repository repository{.id = text.substr(0, at)};
  if (at != std::string::npos) repository.revision = text.substr(at + 1);
  repository.is_dataset = repository.id.starts_with(kDatasets);
  if (repository.is_dataset) repository.id.erase(0, kDatasets.size());
  const bool is_valid =
      is_word(repository.id, "-_./") && is_tidy_relative(repository.id) &&
      std::ranges::count(repository.id, '/') <= 1 && is_word(repository.id.substr(0, 1), "_") &&
      is_word(repository.revision, "-_./+") && is_tidy_relative(repository.revision);
  if (!is_valid) return std::nullopt;
  return repository;
}

// Returns the cache folder that the library huggingface_hub would use.
std::string configured_cache(const Caller& caller) {
  constexpr std::array<std::pair<const char*, const char*>, 5> kChoices{{
      {"HF_HUB_CACHE", ""},
      {"HUGGINGFACE_HUB_CACHE", ""},
      {"HF_HOME", "hub"},
      {"XDG_CACHE_HOME", "huggingface/hub"},
      {"HOME", ".cache/huggingface/hub"},
  }};
  for (const auto& [variable, below] : kChoices) {
    const std::string value = caller.variable(variable);
    if (!value.empty()) return join(caller.absolute(value), below);
  }
  return {};
}

// Returns the caches to search. The last one is suggested for downloads, and is in scratch if the
// configured cache is in the small home.
std::vector<std::string> caches(Context& context) {
  std::vector<std::string> all;
  const std::string configured = configured_cache(context.caller);
  if (!configured.empty()) all.push_back(configured);
  const Tier* holder =
      all.empty() ? nullptr : context.tier_of(resolve_path(context.disk, configured).path);
  const Tier* scratch = context.settings.find_tier("scratch");
  if (scratch != nullptr && (all.empty() || (holder != nullptr && holder->name == "home"))) {
    all.push_back(join(scratch->path, "huggingface/hub"));
  }
  return all;
}

std::optional<ResolvedLocation> find_snapshot(Context& context, const std::string& folder,
                                              const std::string& revision) {
  std::string commit = revision;
  const std::string ref = join(join(folder, "refs"), revision);
  if (const auto status = context.disk.status_of(ref, Links::kFollow);
      status && status->type == FileType::kFile) {
    commit = trim(read_whole(context.disk.open_to_read(ref, Links::kFollow), kMaxRefBytes));
  }
  const std::optional<Folder> snapshots =
      context.disk.find_folder(join(folder, "snapshots"), Links::kFollow);
  constexpr std::size_t kShortestCommit = 7;
  if (!snapshots || commit.empty()) return std::nullopt;
  std::vector<std::string> matches = snapshots->names();
  std::erase_if(matches, [&](const std::string& name) {
    return commit.size() < kShortestCommit ? name != commit : !name.starts_with(commit);
  });
  if (matches.size() != 1) return std::nullopt;
  ResolvedLocation place = place_at(context, snapshots->path_of(matches.front()));
  if (!place.is_folder()) return std::nullopt;
  return place;
}

Error miss(const Repository& repository, const std::vector<std::string>& searched) {
  std::string command = "hf download " + repository.id;
  if (!searched.empty()) command = "HF_HUB_CACHE=" + shell_quote(searched.back()) + " " + command;
  if (repository.revision != "main") command += " --revision " + repository.revision;
  if (repository.is_dataset) command += " --repo-type dataset";
  return Error(Failure::kNotFound, repository.alias() + " is in no Hugging Face cache",
               "download it on a node with internet: " + command)
      .with_detail("looked in " + join_list(searched));
}

bool is_repository_folder(const std::string& path) {
  return name_of(path).starts_with("models--") || name_of(path).starts_with("datasets--");
}

std::unique_ptr<StreamHash> start_sha256(std::uint64_t /*size*/) { return make_sha256(); }

std::unique_ptr<StreamHash> start_git_blob(std::uint64_t size) {
  std::unique_ptr<StreamHash> sha1 = make_sha1();
  const std::string header = "blob " + std::to_string(size) + '\0';
  sha1->add(std::as_bytes(std::span(header)));
  return sha1;
}

}  // namespace

bool is_download_leftover(const std::string& path) {
  return (path.ends_with(kIncompleteSuffix) || path.ends_with(kLockSuffix)) &&
         ("/" + path).find("/" + std::string(kLocalDownloads) + "/") != std::string::npos;
}

bool is_hub_repository(const std::string& text) {
  const std::optional<Repository> repository = parse_repository(text);
  return repository && !repository->is_dataset && repository->id.find('/') != std::string::npos;
}

ResolvedLocation locate_in_hub(Context& context, const std::string& repository) {
  const std::optional<Repository> parsed = parse_repository(repository);
  if (!parsed) {
    throw Error(Failure::kUsage,
                quote(repository) + " is not the name of a Hugging Face repository",
                "write hf:ORG/NAME, hf:ORG/NAME@REVISION or hf:datasets/ORG/NAME");
  }
  const std::vector<std::string> searched = caches(context);
  std::optional<ResolvedLocation> found;
  for (const std::string kind : {"models--", "datasets--"}) {
    if (parsed->is_dataset && kind == "models--") continue;
    for (const std::string& cache : searched) {
      if (found) break;
      found = find_snapshot(context, join(cache, kind + replace_all(parsed->id, "/", "--")),
                            parsed->revision);
    }
  }
  ResolvedLocation place = found.value_or(
      ResolvedLocation{.path = "/" + parsed->alias(), .why_absent = miss(*parsed, searched)});
  place.name = name_of(parsed->id);
  place.alias = parsed->alias();
  return place;
}

std::vector<std::string> cached_repositories(Context& context) {
  std::vector<std::string> locations;
  for (const std::string& cache : caches(context)) {
    context.best_effort([&] {
      for (const std::string& name : context.disk.open_folder(cache, Links::kFollow).names()) {
        if (!is_repository_folder(name)) continue;
        const std::string id =
            name.starts_with("models--") ? name.substr(name.find("--") + 2) : name;
        locations.push_back(std::string(kHubPrefix) + replace_all(id, "--", "/"));
      }
    });
  }
  return locations;
}

std::optional<ResolvedLocation> hub_snapshot_of(Context& context, const ResolvedLocation& place) {
  if (!place.is_folder() || !place.alias.empty()) return std::nullopt;
  std::string folder = place.path;
  std::optional<ResolvedLocation> snapshot = place;
  if (is_repository_folder(folder) && context.disk.status_of(join(folder, "snapshots"))) {
    snapshot = find_snapshot(context, folder, "main");
    const std::vector<std::string> all =
        context.disk.open_folder(join(folder, "snapshots"), Links::kFollow).names();
    if (!snapshot && all.size() == 1) snapshot = find_snapshot(context, folder, all.front());
    if (!snapshot) {
      throw Error(Failure::kUsage, folder + " has no snapshot of the branch main",
                  "give the path of one of the folders in " + join(folder, "snapshots"));
    }
  } else {
    folder = parent_of(parent_of(place.path));
    if (hub_repository_holding(place.path) != folder || place.name != name_of(place.path))
      return std::nullopt;
  }
  snapshot->name = folder.substr(folder.rfind("--") + 2);
  return snapshot;
}

std::optional<PublishedSum> hub_blob_sum(const std::string& target) {
  if (name_of(parent_of(target)) != "blobs") return std::nullopt;
  const std::string hex = name_of(target);
  if (is_hex(hex, 64)) return PublishedSum{start_sha256, hex};
  if (is_hex(hex, 40)) return PublishedSum{start_git_blob, hex};
  return std::nullopt;
}

std::optional<std::string> hub_repository_holding(const std::string& path) {
  const std::size_t at = path.rfind("/snapshots/");
  if (at == std::string::npos || !is_repository_folder(path.substr(0, at))) return std::nullopt;
  return path.substr(0, at);
}

}  // namespace stage
