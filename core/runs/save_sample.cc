#include "core/runs/save_sample.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <tuple>

#include "core/formats/container.h"
#include "core/formats/json_file.h"
#include "core/tiers/state.h"
#include "io/base/hash.h"
#include "io/base/path.h"
#include "policies/name_words.h"

namespace stage {
namespace {

// A sample takes several parts of several files, since frozen weights are the same in every save.
constexpr std::size_t kSampledFiles = 4;
constexpr std::size_t kSampledParts = 16;
constexpr std::size_t kPartBytes = 4096;
constexpr std::size_t kMaxEntriesOfSave = 10'000;
constexpr int kMaxDepthOfSave = 6;
constexpr std::uint64_t kMaxLogBytes = std::uint64_t{32} << 20;

struct SampledFile {
  bool holds_tensors = false;
  std::uint64_t size = 0;
  std::string path;
  Time modified;

  auto operator<=>(const SampledFile&) const = default;
};

std::vector<SampledFile> files_under(const View& view, std::vector<std::string> paths) {
  std::vector<SampledFile> files;
  for (int depth = 0; depth < kMaxDepthOfSave && !paths.empty(); ++depth) {
    std::ranges::sort(paths);
    paths.resize(std::min(paths.size(), kMaxEntriesOfSave));
    std::vector<std::string> inner;
    view.for_each(paths.size(), [&](std::size_t i) {
      const std::string name = name_of(paths[i]);
      const std::optional<FileFacts> facts =
          is_own_name(name) ? std::nullopt : view.facts(paths[i]);
      if (facts && facts->is_folder) {
        for (const std::string& child : view.names(paths[i]))
          inner.push_back(join(paths[i], child));
      } else if (facts && facts->size > 0) {
        files.push_back({may_hold_tensors(name) || may_be_container(name), facts->size, paths[i],
                         facts->modified});
      }
    });
    paths = std::move(inner);
  }
  return files;
}

// The hash of each row that has a finite loss, by its step.
std::map<std::int64_t, std::uint64_t> log_rows(const View& view, const std::string& save) {
  std::map<std::int64_t, std::uint64_t> rows;
  const std::unique_ptr<Bytes> bytes = view.open(join(save, "trainer_state.json"));
  if (!bytes || bytes->size() > kMaxLogBytes) return rows;
  read_json_file(*bytes, [&](const nlohmann::json&, const std::string&, const nlohmann::json& row) {
    const auto step = row.find("step");
    const auto loss = row.find("loss");
    if (step != row.end() && step->is_number_integer() && loss != row.end() && loss->is_number() &&
        std::isfinite(loss->get<double>())) {
      const std::string text = row.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
      rows[step->get<std::int64_t>()] = hash(text).low;
    }
    return false;
  });
  return rows;
}

}  // namespace

Sample sample_of(const View& view, const std::vector<std::string>& members) {
  std::vector<SampledFile> files = files_under(view, members);
  if (files.empty()) return {};
  std::ranges::sort(files, std::greater());
  // Results that are written beside the tensors later do not count.
  if (files.front().holds_tensors) std::erase_if(files, std::not_fn(&SampledFile::holds_tensors));
  files.resize(std::min(files.size(), kSampledFiles));

  Xxh128 sample;
  for (const SampledFile& file : files) {
    const std::unique_ptr<Bytes> bytes = view.open(file.path);
    if (!bytes) return {};
    const bool is_small = file.size <= kSampledParts * kPartBytes;
    std::vector<std::string> parts(is_small ? 1 : kSampledParts);
    view.for_each(parts.size(), [&](std::size_t i) {
      const std::uint64_t after = (file.size - kPartBytes) / (kSampledParts - 1) * i;
      parts[i] = is_small ? bytes->read(0, file.size)
                          : bytes->read(file.size - kPartBytes - after, kPartBytes);
    });
    sample.add_number(file.size);
    for (const std::string& part : parts) sample.add_text(part);
  }
  return {sample.digest().low, std::ranges::max(files, {}, &SampledFile::modified).modified};
}

Sample sample_of(const View& view, const FoundCheckpoint& save) {
  std::vector<std::string> members = save.members;
  for (std::string& member : members) member = join(save.folder, member);
  return sample_of(view, members);
}

std::optional<LogEnds> log_ends(const View& view, const std::string& save) {
  const auto rows = log_rows(view, save);
  if (rows.empty()) return std::nullopt;
  return LogEnds{{rows.begin()->first, rows.begin()->second},
                 {rows.rbegin()->first, rows.rbegin()->second}};
}

std::optional<bool> has_log_row(const View& view, const std::string& save, const LogRow& row) {
  const auto rows = log_rows(view, save);
  if (rows.empty() || row.step < rows.begin()->first || row.step > rows.rbegin()->first)
    return std::nullopt;
  if (!rows.contains(row.step) || rows.at(row.step) != row.hash) return false;
  return row.step < rows.rbegin()->first ? std::optional(true) : std::nullopt;
}

}  // namespace stage
