#include "core/layouts/series.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "core/layouts/names.h"

namespace stage {
namespace {

// A folder with more is a collection of runs or of results.
constexpr std::size_t kSeriesMax = 16;

void sort_by_step(std::vector<Save>& series) {
  std::ranges::sort(series, {}, [](const Save& save) { return std::tie(save.step, save.name); });
}

bool may_name_series(const std::string& prefix) {
  if (prefix.starts_with('.') || prefix.starts_with("tmp-")) return false;
  return prefix.empty() || (is_step_prefix(prefix) && prefix.find('=') == prefix.npos);
}

// The newest may have only begun, and the oldest may be half deleted.
std::vector<Entries> sample_of(const Entries& folder, const std::vector<Save>& series) {
  const std::size_t last = series.size() - 1;
  const std::size_t one = std::min<std::size_t>(1, last);
  std::vector<Entries> sample;
  for (const std::size_t i : std::set<std::size_t>{0, one, last / 2, last - one, last}) {
    sample.push_back(folder.inner(series[i].name));
  }
  folder.view().for_each(sample.size(), [&](std::size_t i) { sample[i].names(); });
  std::erase_if(sample, [](const Entries& one_save) {
    return one_save.names().empty() && !one_save.has_folder("");
  });
  return sample;
}

const Layout* layout_of(const std::vector<Entries>& sample, bool is_bare,
                        const std::vector<std::unique_ptr<Layout>>& layouts) {
  if (sample.empty()) return nullptr;
  const auto first = [&](bool takes_begun) -> const Layout* {
    for (const std::unique_ptr<Layout>& layout : layouts) {
      if (is_bare && !layout->takes_bare_numbers()) continue;
      const auto is_save = [&](const Entries& save) { return layout->holds_save(save); };
      const auto has_begun = [&](const Entries& save) { return layout->may_have_begun(save); };
      if (std::ranges::any_of(sample, is_save) ||
          (takes_begun && std::ranges::all_of(sample, has_begun))) {
        return layout.get();
      }
    }
    return nullptr;
  };
  // A trainer's first save passes for a whole save of the layout that it wraps until it writes
  // files of its own. Only a second save shows that none will come.
  const Layout* certain = sample.size() > 1 ? first(false) : nullptr;
  return certain != nullptr ? certain : first(true);
}

}  // namespace

Run find_series(const Entries& folder, const std::vector<std::unique_ptr<Layout>>& layouts) {
  std::map<std::string, std::vector<Save>> by_prefix;
  for (const std::string& name : folder.names()) {
    const std::optional<NumberedName> numbered = split_number(name);
    if (!numbered || !may_name_series(numbered->prefix)) continue;
    by_prefix[numbered->prefix].push_back(
        {.folder = folder.path(), .name = name, .members = {name}, .step = numbered->number});
  }
  Run run;
  if (by_prefix.size() > kSeriesMax) return run;
  for (auto& [prefix, series] : by_prefix) {
    sort_by_step(series);
    const Layout* layout = layout_of(sample_of(folder, series), prefix.empty(), layouts);
    if (layout == nullptr) continue;
    for (Save& save : series) save.layout = layout;
    add_series(std::move(series), run);
  }
  return run;
}

void add_series(std::vector<Save> series, Run& run) {
  if (series.empty()) return;
  sort_by_step(series);
  if (!run.saves.empty() && !run.ambiguity) {
    run.ambiguity = run.saves.back().name + " and " + series.back().name +
                    " are named differently, so their numbers may not compare";
  }
  for (std::size_t i = 0; series.size() > 1 && i < series.size(); ++i) {
    series[i].neighbor = series[i == 0 ? 1 : i - 1].name;
  }
  for (Save& save : series) run.saves.push_back(std::move(save));
}

}  // namespace stage
