// Reads a table under each kind of option, and cuts it into windows.

#include "loaders/csv/csv.h"

#include <cmath>
#include <sstream>

#include "base/error.h"
#include "tests/fuzz/targets.h"

namespace rondo::fuzz {
namespace {

Status ReadTable(const std::string& text, const CsvOptions& options) {
  std::istringstream stream(text);
  RONDO_ASSIGN(const CsvTable table, ReadCsv(stream, options));
  const Array& values = table.values;
  const std::size_t rows = values.shape[0];
  Expect(values.size() == rows * values.shape[1], "a table fills its shape");
  for (std::size_t i = 0; i < values.size(); ++i)
    Expect(std::isfinite(values[i]), "a table's values are finite");

  const Array& labels = table.labels;
  Expect(labels.size() == (labels.shape.empty() ? 0 : rows), "each row has a label, or none has");
  for (std::size_t i = 0; i < labels.size() && options.class_count > 0; ++i)
    Expect(labels[i] >= 0 && labels[i] < options.class_count, "a label is one of the classes");

  constexpr std::size_t kSteps = 2;
  for (const std::size_t start : WindowStarts(rows, labels, kSteps, 1)) {
    Expect(start + kSteps <= rows && (labels.size() == 0 || labels[start] == labels[start + 1]),
           "a window lies within the rows of one label");
  }
  return {};
}

}  // namespace

// The verdict is the last refusal, if all the options give one.
Status TryCsv(const Bytes& file) {
  static const CsvOptions kOptions[] = {
      {.label_column = "label", .classes = {"walk", "caf\u00e9"}, .class_count = 2},
      {.columns = {"a", "2-3"}, .label_column = "1", .class_count = 10, .header = true},
      {.lone_column_is_label = true, .classes = {"walk", "run"}},
      {.type = DType::kInt32, .header = false, .decimal_mark = '.'},
      {.decimal_mark = ','},
      {}};
  const std::string text(reinterpret_cast<const char*>(file.data()), file.size());
  (void)IsText(file.view());
  bool read = false;
  Status status;
  for (const CsvOptions& options : kOptions) {
    status = ReadTable(text, options);
    read |= status.ok();
  }
  return read ? Status() : status;
}

}  // namespace rondo::fuzz
