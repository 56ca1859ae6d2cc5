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
  kText,  // Words alone: no digit, and nothing that stands for a missing number.
  kData,
  kClasses,  // It has names of classes, other than numbers.
};

struct Layout {
  char separator = ',';
  std::size_t first_data_line = 0;
  std::vector<ColumnKind> kinds;   // Of each column, as far as the first lines show.
  std::vector<std::string> names;  // Of each column. Empty without a header.
  std::vector<std::string> notes;

  std::size_t width() const { return kinds.size(); }
  // "column 2 ('ax')", for the column at index 1.
  std::string Describe(std::size_t column) const;
};

// Leaves `reader` where it was.
Result<Layout> FindLayout(LineReader& reader, const CsvOptions& options, const ClassIndex& classes);

struct Selection {
  std::vector<std::size_t> values;
  std::optional<std::size_t> label;
};

// Resolves the options' columns to indices. Adds a note to `layout` for any left out by default.
Result<Selection> SelectColumns(Layout& layout, const CsvOptions& options);

}  // namespace rondo

#endif  // RONDO_LOADERS_CSV_LAYOUT_H_
