#include "core/runs/download.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>
#include <vector>

#include "core/base/escape.h"
#include "core/formats/container.h"
#include "core/formats/python_json.h"
#include "core/locations/hub_cache.h"
#include "io/base/path.h"

namespace stage {
namespace {

constexpr std::string_view kMetadata = ".metadata";

using PathsByEtag = std::multimap<std::string, std::string>;

// A file that is being downloaded is [STEM.]ETAG[.8HEX].incomplete.
struct PartialFile {
  std::string stem;
  std::string etag;
};

std::optional<PartialFile> partial_file(const std::string& name) {
  if (!name.ends_with(kIncompleteSuffix)) return std::nullopt;
  std::string rest = name.substr(0, name.size() - kIncompleteSuffix.size());
  const auto take_last = [&] {
    const std::size_t dot = rest.rfind('.');
    std::string last = rest.substr(dot + 1);
    rest.erase(dot == std::string::npos ? 0 : dot);
    return last;
  };
  std::string etag = take_last();
  if (etag.size() == 8 && !rest.empty()) etag = take_last();
  return PartialFile{rest, etag};
}

// The STEM for the file `name`: the SHA-1 of its metadata's name, in Base64 for URLs.
std::string partial_stem(const std::string& name) {
  constexpr std::string_view kBase64 =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
  const std::string text = name + std::string(kMetadata);
  const std::unique_ptr<StreamHash> sha1 = make_sha1();
  sha1->add(std::as_bytes(std::span(text)));
  const std::string hex = sha1->finish_hex() + "00";
  std::string stem;
  for (std::size_t at = 0; at < hex.size(); at += 3) {
    const std::size_t bits = std::stoul(hex.substr(at, 3), nullptr, 16);
    stem += {kBase64[bits / 64], kBase64[bits % 64]};
  }
  stem.back() = '=';
  return stem;
}

// Reads one of the client's small files. Returns the empty string if it is absent or too large.
std::string download_record(const View& view, const std::string& path) {
  const std::unique_ptr<Bytes> bytes = view.open(path);
  return bytes && bytes->size() <= kMaxJsonBytes ? bytes->read(0, bytes->size()) : "";
}

// The files of a commit, as trees/COMMIT.json lists them. Older clients write no such list.
PathsByEtag read_commit(const View& view, const std::string& path) {
  PathsByEtag paths;
  const std::optional<nlohmann::json> tree = parse_python_json(download_record(view, path));
  if (!tree || !tree->contains("files")) return paths;
  for (const auto& file : tree->at("files").items()) {
    for (const char* key : {"lfs_sha256", "blob_id"}) {
      if (is_tidy_relative(file.key()) && file.value().contains(key) &&
          file.value().at(key).is_string())
        paths.emplace(file.value().at(key).get<std::string>(), file.key());
    }
  }
  return paths;
}

// Finds the files of a source for which huggingface_hub has left a partial download.
class DownloadCheck {
 public:
  DownloadCheck(Context& context, const View& view, Source& source)
      : context_(context), view_(view), source_(source), spec_(source.spec()) {}

  std::vector<std::string> unfinished_files() {
    if (const auto repository = hub_repository_holding(spec_.root)) check_snapshot(*repository);
    std::set<std::string> tops{spec_.root};
    const std::string tier = context_.root_above(spec_.root);
    for (std::string at = spec_.root; at != tier && at != "/";) tops.insert(at = parent_of(at));
    for (const Entry& entry : source_.contents().entries()) {
      if (name_of(entry.path) == ".cache") tops.insert(join(spec_.root, parent_of(entry.path)));
    }
    for (const std::string& top : tops) {
      try {
        check_local_folder(top, is_within(spec_.root, top) ? relative_to(spec_.root, top) : "");
      } catch (const Error& error) {
        // A folder above the source may be another user's home, whose .cache is closed to us.
        if (error.failure() != Failure::kDenied) throw;
      }
    }
    return {unfinished_.begin(), unfinished_.end()};
  }

 private:
  void add_if_wanted(const std::string& file) {
    const std::string path = relative_to(file, spec_.root);
    if (is_within(file, spec_.root) && spec_.filter.takes(path) && !view_.facts(file))
      unfinished_.insert(path);
  }

  void check_snapshot(const std::string& repository) {
    const std::string snapshots = join(repository, "snapshots");
    const std::string commit = split_path(relative_to(spec_.root, snapshots)).front();
    const std::vector<std::string> blobs = view_.names(join(repository, "blobs"));
    std::optional<PathsByEtag> listed;
    for (const std::string& blob : blobs) {
      const std::optional<PartialFile> partial = partial_file(blob);
      if (!partial || std::ranges::binary_search(blobs, partial->etag)) continue;
      if (!listed) listed = read_commit(view_, join(repository, "trees/" + commit + ".json"));
      for (auto [at, end] = listed->equal_range(partial->etag); at != end; ++at)
        add_if_wanted(join(join(snapshots, commit), at->second));
      if (!listed->empty()) continue;
      // Nothing says which file this partial blob is. It is a fault only if a whole snapshot is
      // taken, and that is the only snapshot or has none of its large files yet.
      const std::string path = join(repository, "blobs/" + blob);
      if (parent_of(spec_.root) == snapshots && spec_.filter.describe().empty() &&
          (view_.names(snapshots).size() == 1 || !has_large_files())) {
        unfinished_.insert(path);
      } else {
        context_.reporter.warn("a download has not finished: " + path);
      }
    }
  }

  bool has_large_files() const {
    return std::ranges::any_of(source_.contents().entries(), [](const Entry& entry) {
      return may_be_container(name_of(entry.path));
    });
  }

  // The records of a download into `top` lie in a tree that mirrors its folders.
  void check_local_folder(const std::string& top, const std::string& folder) {
    const std::string records = join(join(top, kLocalDownloads), join("download", folder));
    std::optional<Names> known;
    for (const std::string& name : view_.names(records)) {
      if (const std::optional<PartialFile> partial = partial_file(name)) {
        if (!known) known = names_known_in(top, folder, records);
        const auto found =
            known->find(known->contains(partial->stem) ? partial->stem : partial->etag);
        add_if_wanted(join(join(top, folder), found != known->end() ? found->second : name));
      } else if (!name.ends_with(kMetadata) && !name.ends_with(kLockSuffix) &&
                 !view_.link_target(join(records, name))) {
        check_local_folder(top, join(folder, name));
      }
    }
  }

  // The names of the files that are, or are to be, in `folder`: by their STEM and by their ETAG.
  using Names = std::map<std::string, std::string>;
  Names names_known_in(const std::string& top, const std::string& folder,
                       const std::string& records) const {
    Names known;
    const auto add = [&](const std::string& name) {
      known[name] = known[partial_stem(name)] = name;  // Older clients take the name as it is.
    };
    for (const std::string& name : view_.names(join(top, folder))) add(name);
    for (const std::string& record : view_.names(records)) {
      const std::string name = record.substr(0, record.rfind('.'));
      if (record.ends_with(kLockSuffix)) add(name);
      if (!record.ends_with(kMetadata)) continue;
      std::istringstream lines(download_record(view_, join(records, record)));
      std::string commit;
      std::string etag;
      if (lines >> commit >> etag) add(known[etag] = name);
    }
    const std::string trees = join(join(top, kLocalDownloads), "trees");
    for (const std::string& commit : view_.names(trees)) {
      for (const auto& [etag, path] : read_commit(view_, join(trees, commit))) {
        if (parent_of(path) == folder) add(known[etag] = name_of(path));
      }
    }
    return known;
  }

  Context& context_;
  const View& view_;
  Source& source_;
  const SourceSpec& spec_;
  std::set<std::string> unfinished_;
};

void expect_blob_sums(const View& view, Source& source) {
  const std::deque<Entry>& entries = source.contents().entries();
  view.for_each(entries.size(), [&](std::size_t i) {
    const std::optional<std::string> target =
        entries[i].is_file() ? view.link_target(join(source.spec().root, entries[i].path))
                             : std::nullopt;
    if (const std::optional<PublishedSum> sum = target ? hub_blob_sum(*target) : std::nullopt)
      source.listing().expect(entries[i].path, *sum);
  });
}

}  // namespace

std::string check_download(Context& context, const View& view, Source& source) {
  const SourceSpec& spec = source.spec();
  if (hub_repository_holding(spec.path) && !spec.force) expect_blob_sums(view, source);
  // Partial downloads do not matter if the files were chosen by name, or if the copy includes the
  // partial files and so shows that it is unfinished.
  if (!spec.names.empty() || !spec.drops_download_leftovers) return {};
  const std::vector<std::string> files = DownloadCheck(context, view, source).unfinished_files();
  return files.empty() ? "" : "the download of " + some_of(files) + " has not finished";
}

}  // namespace stage
