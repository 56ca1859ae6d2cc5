#include "cli/data_flags.h"

#include <cstdio>

#include "cli/flags.h"
#include "cli/text.h"

DEFINE_string(
    columns, "",
    "The columns of a CSV file to read, in order: names, numbers from 1, or ranges such as 2-7");
DEFINE_string(label_column, "", "The column that holds the labels, by name or number");
DEFINE_int32(stride, 0, "Rows between the windows cut from a log (default: a window's length)");
DEFINE_double(max_gap, 0,
              "Most seconds between two rows of a window, or most units of a clock that states "
              "none (default: by the usual step)");
DEFINE_string(classes, "", "The labels of the model's classes, in its order: walk,run,sit");
DEFINE_bool(header, false, "Whether a CSV file has a header, if the file leaves that in doubt");
DEFINE_string(decimal, "", "point or comma, for a CSV file with thousands separators");

namespace rondo::cli {

std::vector<std::string> DataFlags() {
  return {"columns", "label_column", "stride", "max_gap", "classes", "header", "decimal"};
}

Result<DataOptions> DataOptionsFromFlags() {
  DataOptions options{.columns = Split(FLAGS_columns, ','),
                      .label_column = FLAGS_label_column,
                      .classes = Split(FLAGS_classes, ','),
                      .input_shape_given = IsSet("input_shape")};
  if (IsSet("stride")) options.stride = FLAGS_stride;
  if (IsSet("max_gap")) options.max_gap = FLAGS_max_gap;
  if (IsSet("header")) options.header = FLAGS_header;
  if (IsSet("decimal")) {
    static constexpr const char* kMarks[] = {"point", "comma"};
    RONDO_ASSIGN(const int mark, Choose("decimal", FLAGS_decimal, kMarks));
    options.decimal = mark == 0 ? DecimalMark::kPoint : DecimalMark::kComma;
  }
  return options;
}

Result<ExampleFiles> ExampleFilesFromFlags() {
  ExampleFiles files{.x = SplitPaths(FLAGS_x),
                     .y = SplitPaths(FLAGS_y),
                     .lengths = FLAGS_lengths,
                     .sample_weights = FLAGS_sample_weights,
                     .balance_classes = BalancesClasses()};
  RONDO_ASSIGN(files.data, DataOptionsFromFlags());
  return files;
}

void PrintNotes(const std::vector<std::string>& notes) {
  for (const std::string& note : notes) std::fprintf(stderr, "note: %s\n", Printable(note).c_str());
}

}  // namespace rondo::cli
