// A data file in any of the formats that the command takes.

#ifndef RONDO_CLI_DATA_FILE_H_
#define RONDO_CLI_DATA_FILE_H_

#include <string>

#include "loaders/csv/csv.h"
#include "loaders/npy/array.h"

namespace rondo::cli {

enum class DataFormat {
  kNpy,  // The values have the file's shape.
  kCsv,  // [rows, columns]
  kRaw,  // [values]: float32 without a header, as onert-micro's training driver takes.
};

struct DataFile {
  std::string path;
  DataFormat format = DataFormat::kNpy;
  Array values;
  Array labels;            // From a table's label column. Without one it has no shape.
  bool looked_up = false;  // The values are such a column, to which --classes has been applied.
};

// From --columns, --label_column, --classes, --header and --decimal.
Result<CsvOptions> CsvOptionsFromFlags();

// Recognises the format by content. Binary files are mapped, and tables are read as a stream. What
// the reader passed over or assumed goes to standard error.
Result<DataFile> ReadDataFile(const std::string& path, const CsvOptions& options);

}  // namespace rondo::cli

#endif  // RONDO_CLI_DATA_FILE_H_
