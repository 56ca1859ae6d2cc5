#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "loaders/csv/layout.h"

namespace rondo {
namespace {

std::optional<std::size_t> ParseCount(std::string_view text) {
  text = Trim(text);
  std::size_t count = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result parsed = std::from_chars(text.data(), end, count);
  if (parsed.ec != std::errc() || parsed.ptr != end) return std::nullopt;
  return count;
}

// Appends the columns that `wanted` stands for. A name in the header comes before a number.
Status Resolve(const Layout& layout, const std::vector<std::string>& folded_names,
               std::string_view wanted, std::vector<std::size_t>& columns) {
  const std::string name = FoldName(wanted);
  const auto found = std::find(folded_names.begin(), folded_names.end(), name);
  if (found != folded_names.end() && !name.empty()) {
    const auto again = std::find(found + 1, folded_names.end(), name);
    if (again != folded_names.end()) {
      return InvalidFile("columns %td and %td are both named %s; choose one by its number",
                         found - folded_names.begin() + 1, again - folded_names.begin() + 1,
                         Quoted(wanted).c_str());
    }
    columns.push_back(found - folded_names.begin());
    return {};
  }

  const std::size_t dash = wanted.find('-');
  const std::optional<std::size_t> first = ParseCount(wanted.substr(0, dash));
  const std::optional<std::size_t> last =
      dash == wanted.npos ? first : ParseCount(wanted.substr(dash + 1));
  if (!first || !last) {
    const std::string known = layout.names.empty()
                                  ? "the file has no header, so give its number, counted from 1"
                                  : "the header has " + QuotedList(layout.names);
    return InvalidArgument("no column is named %s; %s", Quoted(wanted).c_str(), known.c_str());
  }
  if (*first < 1 || *last < *first || *last > layout.width()) {
    return InvalidArgument("there is no column %s; they run from 1 to %zu", Quoted(wanted).c_str(),
                           layout.width());
  }
  for (std::size_t column = *first; column <= *last; ++column) columns.push_back(column - 1);
  return {};
}

// Whether a column is only an empty margin, or the row index that pandas and R write.
bool IsMargin(const Layout& layout, std::size_t column) {
  const bool empty = layout.kinds[column] == ColumnKind::kEmpty;
  if (layout.names.empty()) {
    return empty && (column == 0 || column + 1 == layout.width());
  }
  return layout.names[column].empty() && (empty || column == 0);
}

}  // namespace

Result<Selection> SelectColumns(Layout& layout, const CsvOptions& options) {
  std::vector<std::string> folded_names(layout.names.size());
  std::transform(layout.names.begin(), layout.names.end(), folded_names.begin(), FoldName);

  Selection selection;
  if (!options.label_column.empty()) {
    std::vector<std::size_t> columns;
    RONDO_TRY(Resolve(layout, folded_names, options.label_column, columns));
    if (columns.size() != 1) return InvalidArgument("--label_column must be one column");
    selection.label = columns[0];
  }
  for (const std::string& wanted : options.columns) {
    RONDO_TRY(Resolve(layout, folded_names, wanted, selection.values));
  }
  if (std::count(selection.values.begin(), selection.values.end(), selection.label) > 0) {
    return InvalidArgument("%s is in both --columns and --label_column",
                           layout.Describe(*selection.label).c_str());
  }
  if (!options.columns.empty()) return selection;

  std::vector<std::size_t> text;
  for (std::size_t column = 0; column < layout.width(); ++column) {
    if (column == selection.label || IsMargin(layout, column)) continue;
    const ColumnKind kind = layout.kinds[column];
    (kind == ColumnKind::kText || kind == ColumnKind::kClasses ? text : selection.values)
        .push_back(column);
  }
  if (options.lone_column_is_label) {
    if (selection.label) return Selection{{}, selection.label};
    const std::vector<ColumnKind>& kinds = layout.kinds;
    if (std::count(kinds.begin(), kinds.end(), ColumnKind::kClasses) == 1) {
      return Selection{{},
                       std::find(kinds.begin(), kinds.end(), ColumnKind::kClasses) - kinds.begin()};
    }
    if (selection.values.size() + text.size() == 1) {
      return Selection{{}, text.empty() ? selection.values[0] : text[0]};
    }
    if (!text.empty()) {
      return InvalidArgument("the labels may be in %s; say so with --label_column",
                             layout.Describe(text[0]).c_str());
    }
  }
  if (selection.values.empty()) return InvalidFile("found no column of numbers");
  for (const std::size_t column : text) {
    layout.notes.push_back(layout.Describe(column) + " is text and is not read");
  }
  // A model does not name its features, so only the user can tell that the order is right.
  if (!layout.names.empty() && selection.values.size() > 1) {
    std::vector<std::string> names;
    for (const std::size_t column : selection.values) names.push_back(layout.names[column]);
    layout.notes.push_back("reading the columns in the order " + QuotedList(names));
  }
  return selection;
}

}  // namespace rondo
