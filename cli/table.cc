#include "cli/table.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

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

// Returns the width of each column. While the table is wider than `screen`, the widest column that
// can be narrowed shrinks to its next longest cell. None gets narrower than its first cell.
Widths column_widths(const Rows& rows, std::size_t screen) {
  std::vector<std::set<std::size_t>> lengths(rows.front().size());
  Widths widths;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    const std::size_t least = width_of(printable(rows.front()[i]));
    for (const auto& row : rows) lengths[i].insert(std::max(least, width_of(printable(row[i]))));
    widths.push_back(*lengths[i].rbegin());
  }
  while (std::accumulate(widths.begin(), widths.end(), kGap * (widths.size() - 1)) > screen) {
    const auto widest = std::ranges::max_element(
        lengths, {}, [](const auto& cells) { return cells.size() > 1 ? *cells.rbegin() : 0; });
    if (widest->size() == 1) break;
    widest->erase(*widest->rbegin());
    widths[widest - lengths.begin()] = *widest->rbegin();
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

void print_table(Output& out, const Rows& rows) {
  const std::size_t screen = out.terminal_columns().value_or(SIZE_MAX);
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
