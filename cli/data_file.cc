#include "cli/data_file.h"

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "cli/flags.h"
#include "cli/text.h"
#include "loaders/npy/npy.h"
#include "sdk/host/files.h"

DEFINE_string(
    columns, "",
    "The columns of a CSV file to read, in order: names, numbers from 1, or ranges such as 2-7");
DEFINE_string(label_column, "", "The column that holds the labels, by name or number");
DEFINE_string(classes, "", "The labels of the model's classes, in its order: walk,run,sit");
DEFINE_bool(header, false, "Whether a CSV file has a header, if the file leaves that in doubt");
DEFINE_string(decimal, "", "point or comma, for a CSV file with thousands separators");

namespace rondo::cli {
namespace {

// Any bytes can pass for headerless floats, so only the name can show that they are meant as such.
bool HasRawExtension(const std::string& path) {
  const std::string extension = ExtensionOf(path);
  return extension == ".bin" || extension == ".raw" || extension == ".f32" || extension == ".dat";
}

// Floats may start with what looks like the byte-order mark of UTF-16.
bool IsRaw(const std::string& path, const Bytes& bytes) {
  return HasRawExtension(path) && !IsText(bytes.view().subspan(bytes.size() > 4 ? 1 : 0));
}

Status ReadTable(const Bytes& bytes, const CsvOptions& options, DataFile& file) {
  // Reading through the mapping would keep all the text in memory. A pipe has been read already.
  std::error_code error;
  std::ifstream from_disk;
  std::istringstream from_pipe;
  std::istream* stream = &from_disk;
  if (std::filesystem::is_regular_file(file.path, error)) {
    from_disk.open(file.path, std::ios::binary);
  } else {
    from_pipe.str({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    stream = &from_pipe;
  }
  RONDO_ASSIGN(CsvTable table, ReadCsv(*stream, options));
  for (const std::string& note : table.notes) {
    std::fprintf(stderr, "note: %s: %s\n", Printable(file.path).c_str(), note.c_str());
  }
  file.format = DataFormat::kCsv;
  file.values = std::move(table.values);
  file.labels = std::move(table.labels);
  return {};
}

Status Decode(const Bytes& bytes, const CsvOptions& options, DataFile& file) {
  if (bytes.size() == 0) return InvalidFile("the file is empty");
  if (IsNpy(bytes.view())) {
    RONDO_ASSIGN(file.values, ReadNpy(bytes));
    return {};
  }
  if (IsRaw(file.path, bytes)) {
    if (bytes.size() % sizeof(float) != 0) {
      return InvalidFile("its %zu bytes are not a whole number of float32 values", bytes.size());
    }
    file.format = DataFormat::kRaw;
    file.values = {
        DType::kFloat32, {static_cast<std::int64_t>(bytes.size() / sizeof(float))}, bytes};
    return {};
  }
  if (IsText(bytes.view())) return ReadTable(bytes, options, file);
  return InvalidFile(
      "this is neither a .npy file nor text (UTF-8, or UTF-16 with a byte-order mark); if it is "
      "float32 without a header, end its name in .bin");
}

}  // namespace

Result<CsvOptions> CsvOptionsFromFlags() {
  CsvOptions options{.columns = Split(FLAGS_columns, ','),
                     .label_column = FLAGS_label_column,
                     .classes = Split(FLAGS_classes, ',')};
  if (IsSet("header")) options.header = FLAGS_header;
  if (IsSet("decimal")) {
    static constexpr const char* kMarks[] = {"point", "comma"};
    RONDO_ASSIGN(const int mark, Choose("decimal", FLAGS_decimal, kMarks));
    options.decimal_mark = mark == 0 ? '.' : ',';
  }
  return options;
}

Result<DataFile> ReadDataFile(const std::string& path, const CsvOptions& options) {
  RONDO_ASSIGN(const Bytes bytes, MapFile(path));
  DataFile file{path};
  RONDO_TRY(WithContext(Decode(bytes, options, file), "%s", path.c_str()));
  if (file.format != DataFormat::kCsv &&
      !(options.columns.empty() && options.label_column.empty())) {
    std::fprintf(stderr, "note: %s: not a CSV file, so it is read whole, not by column\n",
                 Printable(path).c_str());
  }
  return file;
}

}  // namespace rondo::cli
