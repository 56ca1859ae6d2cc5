// Tables of numbers in CSV and TSV files, as people and spreadsheets save them.

#ifndef RONDO_LOADERS_CSV_CSV_H_
#define RONDO_LOADERS_CSV_CSV_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loaders/npy/stored_array.h"
#include "rondo/shape.h"
#include "rondo/status.h"

namespace rondo {

// What a table's header calls the columns that were read. All is empty if it has no header.
struct ColumnNames {
  std::vector<std::string> values;
  std::string label;
};

// Messages name these as DataOptions does.
struct CsvOptions {
  // Names from the header, numbers counted from 1, or ranges such as "2-7". The default is every
  // column but the labels, an unnamed index, plain text, dates and those that are named as times,
  // ids or labels.
  std::vector<std::string> columns;
  std::string label_column;  // A name or a number. Empty if there are no labels.
  // If so, a column that stands out holds labels: the only one, the only one with names of
  // classes, or one named as a label beside times, ids and text.
  bool holds_targets = false;
  std::vector<std::string> classes;  // The label of class 0, of class 1, and so on.
  int class_count = 0;               // If not 0, labels must be whole numbers below it.
  DType type = DType::kFloat32;      // Of the values.

  bool quantized = false;      // Whether that type holds codes.
  bool allow_missing = false;  // Values may be NaN, as "nan", "NA" or an empty cell.
  std::optional<double> max_gap;

  // These two settle what a file leaves in doubt.
  std::optional<bool> header;
  char decimal_mark = 0;  // '.' or ','. Thousands separators are read only if it is given.

  // Of a table that this one stands in for, as validation data does. It must have those columns.
  ColumnNames same_as;
  // If the columns that are read have just these names, they are read in this order.
  std::vector<std::string> order;
};

// An empty row between two rows of data. Whether it matters depends on what the rows are.
struct Gap {
  std::size_t row;  // The index of the row below it.
  std::size_t line;
};

// Where a table's times show that its rows are not one unbroken series.
struct Pauses {
  std::vector<std::size_t> rows;  // Those that start afresh, in rising order.
  bool newest_first = false;
  bool has_times = false;
};

struct CsvTable {
  Array values;  // [rows, columns], all finite unless they may be missing.
  Array labels;  // float32 [rows], or without a shape if there are none.
  ColumnNames names;
  std::vector<std::string> left_out;  // The columns that the default left out, in words.
  std::string skipped;                // The lines that were taken for titles or units, as "1, 3".
  std::vector<Gap> gaps;
  Pauses pauses;
  std::vector<std::string> notes;  // What was passed over, for the user to see.
};

// Whether a file that starts with these bytes can be text.
inline constexpr std::size_t kBytesThatTellText = 4096;
bool IsText(std::span<const std::byte> start);

// Reads UTF-8 in one pass that keeps only the numbers. UTF-16 needs a byte-order mark, and is
// decoded as a whole.
Result<CsvTable> ReadCsv(ByteSource& file, const CsvOptions& options);

}  // namespace rondo

#endif  // RONDO_LOADERS_CSV_CSV_H_
