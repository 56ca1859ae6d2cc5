#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "loaders/csv/bookkeeping.h"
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

std::vector<std::string> Folded(std::vector<std::string> names) {
  for (std::string& name : names) name = FoldName(name);
  return names;
}

// The column of each name, if each has just one.
std::optional<std::vector<std::size_t>> FindAll(const std::vector<std::string>& folded_names,
                                                const std::vector<std::string>& wanted) {
  if (wanted.empty()) return std::nullopt;
  std::unordered_multimap<std::string_view, std::size_t> column_of;
  for (std::size_t i = 0; i < folded_names.size(); ++i) column_of.emplace(folded_names[i], i);
  std::vector<std::size_t> columns;
  for (const std::string& name : Folded(wanted)) {
    if (name.empty() || column_of.count(name) != 1) return std::nullopt;
    columns.push_back(column_of.find(name)->second);
  }
  return columns;
}

bool HoldsText(const Layout& layout, std::size_t column) {
  return layout.kinds[column] == ColumnKind::kText || layout.kinds[column] == ColumnKind::kClasses;
}

// Every column that holds numbers and may be a feature.
Status SelectFeatures(Layout& layout, const CsvOptions& options, Selection& selection) {
  constexpr const char* kWords[] = {"text", "a time", "an id", "a label"};  // By ColumnRole.
  for (std::size_t column = 0; column < layout.width(); ++column) {
    if (column == selection.label || IsMargin(layout, column)) continue;
    const ColumnRole role = layout.kinds[column] == ColumnKind::kTime
                                ? ColumnRole::kTime
                                : RoleByName(layout, column, options);
    if (role == ColumnRole::kUnknown && !HoldsText(layout, column)) {
      selection.values.push_back(column);
      continue;
    }
    selection.left_out.push_back(column);
    layout.notes.push_back(Format("%s is %s and is not read", layout.Describe(column).c_str(),
                                  kWords[static_cast<int>(role)]));
  }
  if (!selection.values.empty()) return {};
  return InvalidFile(
      "found no column of numbers%s",
      selection.left_out.empty() ? "" : " that may be a feature; `columns` chooses some");
}

// The column of labels, if one stands out, and otherwise every column.
Status SelectTargets(const Layout& layout, const CsvOptions& options, Selection& selection) {
  std::vector<std::size_t> all;
  std::vector<std::size_t> text;
  std::vector<std::size_t> classes;
  std::vector<std::size_t> named;
  bool other_numbers = false;
  for (std::size_t column = 0; column < layout.width(); ++column) {
    if (IsMargin(layout, column) || layout.kinds[column] == ColumnKind::kTime) continue;
    const ColumnRole role = RoleByName(layout, column, options);
    all.push_back(column);
    if (HoldsText(layout, column)) text.push_back(column);
    if (layout.kinds[column] == ColumnKind::kClasses) classes.push_back(column);
    if (role == ColumnRole::kLabel) named.push_back(column);
    other_numbers |= role == ColumnRole::kUnknown && !HoldsText(layout, column);
  }
  if (other_numbers) named.clear();
  for (const std::vector<std::size_t>* candidates : {&classes, &all, &named}) {
    if (candidates->size() != 1) continue;
    selection.label = candidates->front();
    return {};
  }
  if (!text.empty()) {
    return InvalidArgument("the labels may be in %s; say so with `label_column`",
                           layout.Describe(text[0]).c_str());
  }
  selection.values = std::move(all);
  return selection.values.empty() ? InvalidFile("found no column of numbers") : Status();
}

// For a table that lacks some of the names that it should have. Only the user can tell whether they
// were changed or the columns were, and does so by choosing columns by number.
Status CheckRenamed(const Layout& layout, const std::vector<std::string>& folded_names,
                    const Selection& selection, const std::vector<std::string>& expected) {
  const std::vector<std::string> found = NamesOf(layout, selection).values;
  if (found.empty() || expected.empty() || Folded(found) == Folded(expected)) return {};
  bool renamed = found.size() == expected.size() && (found.size() == 1 || !selection.by_default);
  for (std::size_t i = 0; renamed && i < found.size(); ++i) {
    const std::string name = FoldName(expected[i]);
    renamed = name == FoldName(found[i]) ||
              std::find(folded_names.begin(), folded_names.end(), name) == folded_names.end();
  }
  if (renamed) return {};
  return InvalidArgument(
      "its columns are %s, but those of the training data are %s; give them the same names",
      QuotedList(found).c_str(), QuotedList(expected).c_str());
}

}  // namespace

ColumnNames NamesOf(const Layout& layout, const Selection& selection) {
  ColumnNames names;
  if (layout.names.empty()) return names;
  for (const std::size_t column : selection.values) names.values.push_back(layout.names[column]);
  if (selection.label) names.label = layout.names[*selection.label];
  return names;
}

Result<Selection> SelectColumns(Layout& layout, const CsvOptions& options) {
  const std::vector<std::string> folded_names = Folded(layout.names);
  Selection selection;
  const bool has_labels = !options.label_column.empty() || options.holds_targets;
  if (const auto same = FindAll(folded_names, {options.same_as.label}); same && has_labels) {
    selection.label = same->front();
  } else if (!options.label_column.empty()) {
    std::vector<std::size_t> columns;
    RONDO_TRY(Resolve(layout, folded_names, options.label_column, columns));
    if (columns.size() != 1) return InvalidArgument("`label_column` must be one column");
    selection.label = columns[0];
  }
  if (selection.label && options.holds_targets) return selection;

  if (auto same = FindAll(folded_names, options.same_as.values)) {
    selection.values = *std::move(same);
  } else {
    for (const std::string& wanted : options.columns)
      RONDO_TRY(Resolve(layout, folded_names, wanted, selection.values));
    selection.by_default = options.columns.empty();
    if (selection.by_default) {
      RONDO_TRY(options.holds_targets ? SelectTargets(layout, options, selection)
                                      : SelectFeatures(layout, options, selection));
    }
    RONDO_TRY(CheckRenamed(layout, folded_names, selection, options.same_as.values));
  }
  if (std::count(selection.values.begin(), selection.values.end(), selection.label) > 0) {
    return InvalidArgument("%s is in both `columns` and `label_column`",
                           layout.Describe(*selection.label).c_str());
  }
  if (!selection.by_default || layout.names.empty() || selection.values.size() < 2)
    return selection;

  if (const auto ordered = FindAll(folded_names, options.order)) {
    std::vector<std::size_t> sorted = *ordered;
    std::sort(sorted.begin(), sorted.end());
    if (sorted == selection.values) selection.values = *ordered;
  }
  // A model does not name its features, so only the user can tell that the order is right.
  layout.notes.push_back("reading the columns in the order " +
                         QuotedList(NamesOf(layout, selection).values));
  return selection;
}

}  // namespace rondo
