// Reads a table under each kind of option.

#include "loaders/csv/csv.h"

#include <cmath>

#include "base/error.h"
#include "tests/fuzz/targets.h"

namespace rondo::fuzz {
namespace {

Status ReadTable(const Bytes& file, const CsvOptions& options) {
  MemorySource source(file);
  RONDO_ASSIGN(const CsvTable table, ReadCsv(source, options));
  const Array& values = table.values;
  const std::size_t rows = values.shape[0];
  Expect(values.size() == rows * values.shape[1], "a table fills its shape");
  for (std::size_t i = 0; i < values.size(); ++i)
    Expect(std::isfinite(values[i]) || (options.allow_missing && std::isnan(values[i])),
           "a table's values are finite");

  const Array& labels = table.labels;
  Expect(labels.size() == (labels.shape.empty() ? 0 : rows), "each row has a label, or none has");
  for (std::size_t i = 0; i < labels.size() && options.class_count > 0; ++i)
    Expect(labels[i] >= -1 && labels[i] < options.class_count,
           "a label is one of the classes, or none");

  for (const Gap& gap : table.gaps) Expect(gap.row > 0 && gap.row < rows, "a gap is between rows");
  return {};
}

}  // namespace

// The verdict is the last refusal, if all the options give one.
Status TryCsv(const Bytes& file) {
  static const CsvOptions kOptions[] = {
      {.label_column = "label", .classes = {"walk", "caf\u00e9"}, .class_count = 2},
      {.columns = {"a", "2-3"}, .label_column = "1", .class_count = 10, .header = true},
      {.holds_targets = true, .classes = {"walk", "run"}},
      {.type = DType::kInt32, .header = false, .decimal_mark = '.'},
      {.decimal_mark = ',', .same_as = {{"b", "a"}, "label"}},
      {.type = DType::kFloat16, .allow_missing = true},
      {.order = {"b", "a"}},
      {}};
  (void)IsText(file.view());
  bool read = false;
  Status status;
  for (const CsvOptions& options : kOptions) {
    status = ReadTable(file, options);
    read |= status.ok();
  }
  return read ? Status() : status;
}

}  // namespace rondo::fuzz
