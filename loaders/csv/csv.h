// Tables of numbers in CSV and TSV files, as people and spreadsheets save them.

#ifndef RONDO_LOADERS_CSV_CSV_H_
#define RONDO_LOADERS_CSV_CSV_H_

#include <cstddef>
#include <iosfwd>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loaders/npy/array.h"
#include "rondo/shape.h"
#include "rondo/status.h"

namespace rondo {

// Messages name these by the command's flags.
struct CsvOptions {
  // Names from the header, numbers counted from 1, or ranges such as "2-7". The default is every
  // column but the labels, an unnamed index and those of plain text.
  std::vector<std::string> columns;
  std::string label_column;  // A name or a number. Empty if there are no labels.
  // Whether the table's only column, or its only one with names of classes, holds labels.
  bool lone_column_is_label = false;
  std::vector<std::string> classes;  // The label of class 0, of class 1, and so on.
  int class_count = 0;               // If not 0, labels must be whole numbers below it.
  DType type = DType::kFloat32;      // Of the values.

  // These two settle what a file leaves in doubt.
  std::optional<bool> header;
  char decimal_mark = 0;  // '.' or ','. Thousands separators are read only if it is given.
};

struct CsvTable {
  Array values;                    // [rows, columns], all finite.
  Array labels;                    // float32 [rows], or without a shape if there are none.
  std::vector<std::string> notes;  // What was passed over, for the user to see.
};

// Whether a file that starts with these bytes can be text.
bool IsText(std::span<const std::byte> start);

// Reads UTF-8, or UTF-16 with a byte-order mark, in one pass that keeps only the numbers.
Result<CsvTable> ReadCsv(std::istream& file, const CsvOptions& options);

// The first row of each window of `steps` rows. Windows start `stride` rows apart, and afresh
// wherever `labels` changes, so that none spans two labels. `labels` is empty or has `rows` rows.
std::vector<std::size_t> WindowStarts(std::size_t rows, const Array& labels, std::size_t steps,
                                      std::size_t stride);

}  // namespace rondo

#endif  // RONDO_LOADERS_CSV_CSV_H_
