#include "cli/table.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <tuple>
#include <utility>

#include "cli/colour.h"
#include "core/base/escape.h"

namespace stage {
namespace {

constexpr std::size_t kGap = 2;
constexpr std::size_t kIndent = 4;

using Widths = std::vector<std::size_t>;
using StyleOfCell = std::function<Style(std::size_t row, std::size_t column)>;

std::size_t width_of(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::size_t total_of(const Widths& widths) {
  return std::accumulate(widths.begin(), widths.end(), kGap * (widths.size() - 1));
}

// Returns the width of each column's widest cell.
Widths full_widths(const Rows& rows) {
  Widths widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::max(widths[i], width_of(printable(row[i])));
  }
  return widths;
}

// Returns the width of each column. While the table is wider than `screen`, a column is narrowed so
// as to gain the most for each cell that then sticks out. None gets narrower than its first cell.
Widths column_widths(const Rows& rows, std::size_t screen) {
  Widths widths = full_widths(rows);
  if (total_of(widths) <= screen) return widths;
  std::vector<Widths> cells(widths.size());  // Those that fit each column, the longest last.
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::size_t least = width_of(printable(rows.front()[i]));
    for (const auto& row : rows) cells[i].push_back(std::max(least, width_of(printable(row[i]))));
    std::ranges::sort(cells[i]);
  }
  while (total_of(widths) > screen) {
    const std::size_t excess = total_of(widths) - screen;
    double best_gain = 0;
    std::pair<std::size_t, std::size_t> best;  // A column, and how many of its cells still fit.
    for (std::size_t i = 0; i < cells.size(); ++i) {
      for (std::size_t fit = 1; fit < cells[i].size(); ++fit) {
        if (cells[i][fit - 1] == cells[i][fit]) continue;
        const double gain = static_cast<double>(std::min(widths[i] - cells[i][fit - 1], excess)) /
                            static_cast<double>(cells[i].size() - fit);
        if (gain >= best_gain) std::tie(best_gain, best) = std::pair(gain, std::pair(i, fit));
      }
    }
    if (best_gain == 0) break;
    cells[best.first].resize(best.second);
    widths[best.first] = cells[best.first].back();
  }
  return widths;
}

void print_rows(Output& out, const Rows& rows, std::size_t screen, const StyleOfCell& style_of) {
  const Widths widths = column_widths(rows, screen);
  const bool has_colour = out.takes_colour();
  std::string text;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    std::size_t used = 0;   // The columns of the screen that the present line fills.
    std::size_t start = 0;  // Where the present column of the table begins.
    for (std::size_t i = 0; i < widths.size(); start += widths[i++] + kGap) {
      const std::string cell = printable(rows[row][i]);
      const std::size_t at = i == 0 || start + width_of(cell) <= screen ? start : kIndent;
      if (i > 0 && at < used + kGap) {
        text += '\n';
        used = 0;
      }
      text += std::string(at - used, ' ') + (has_colour ? styled(cell, style_of(row, i)) : cell);
      used = at + width_of(cell);
    }
    text += '\n';
  }
  out.write(text);
}

Style style_of_state(const std::string& state) {
  if (state.starts_with("damaged") || state.find("NaN") != std::string::npos) return Style::kBad;
  return state.starts_with("complete") ? Style::kGood : Style::kDoubtful;
}

}  // namespace

Rows without_column(Rows rows, const std::string& heading) {
  const auto column = std::ranges::find(rows.front(), heading) - rows.front().begin();
  if (column == std::ssize(rows.front())) return rows;
  for (std::vector<std::string>& row : rows) row.erase(row.begin() + column);
  return rows;
}

void print_table(Output& out, const Rows& rows, const std::string& dispensable) {
  const std::size_t screen = out.terminal_columns().value_or(SIZE_MAX);
  if (!dispensable.empty() && out.terminal_columns() && total_of(full_widths(rows)) > screen)
    return print_table(out, without_column(rows, dispensable));
  print_rows(out, rows, screen, [&](std::size_t row, std::size_t column) {
    if (row == 0) return Style::kHeading;
    return rows.front()[column] == "STATE" ? style_of_state(rows[row][column]) : Style::kPlain;
  });
}

void print_labelled(Output& out, const Rows& rows) {
  print_rows(out, rows, SIZE_MAX, [&](std::size_t row, std::size_t column) {
    if (column == 0) return Style::kHeading;
    return rows[row][column].starts_with("WRONG: ") ? Style::kBad : Style::kPlain;
  });
}

}  // namespace stage
