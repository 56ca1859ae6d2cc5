// Works out from a file's first lines how its table is laid out.

#ifndef RONDO_LOADERS_CSV_LAYOUT_H_
#define RONDO_LOADERS_CSV_LAYOUT_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "loaders/csv/cell.h"
#include "loaders/csv/csv.h"
#include "loaders/csv/records.h"

namespace rondo {

enum class ColumnKind {
  kEmpty,
  kText,   // Words alone: no digit, and nothing that stands for a missing number.
  kWhole,  // Digits, but no number with a fraction: counts, codes.
  kReal,
  kClasses,  // It has names of classes, other than numbers.
  kTime,     // Dates or times of day, and no number: a spreadsheet turns some numbers into dates.
};

struct Layout {
  char separator = ',';
  std::size_t first_data_line = 0;
  std::vector<ColumnKind> kinds;   // Of each column, as far as the first lines show.
  std::vector<std::string> names;  // Of each column. Empty without a header.
  bool has_worded_header = false;  // One that no row of data could equal.
  std::string skipped;             // As in CsvTable.
  std::vector<std::string> notes;

  std::size_t width() const { return kinds.size(); }
  // "column 2 ('ax')", for the column at index 1.
  std::string Describe(std::size_t column) const;
};

Result<Layout> FindLayout(ByteSource& text, const CsvOptions& options, const ClassIndex& classes);

struct Selection {
  std::vector<std::size_t> values;
  std::optional<std::size_t> label;
  std::vector<std::size_t> left_out;  // By default, for their names or because they are text.
  bool by_default = false;            // No option or other table chose the values.
};

// Resolves the options' columns to indices. Adds a note to `layout` for any left out by default.
Result<Selection> SelectColumns(Layout& layout, const CsvOptions& options);

ColumnNames NamesOf(const Layout& layout, const Selection& selection);

}  // namespace rondo

#endif  // RONDO_LOADERS_CSV_LAYOUT_H_
