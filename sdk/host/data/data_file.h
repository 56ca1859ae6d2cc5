// A data file in any of the formats that Rondo takes.

#ifndef RONDO_SDK_HOST_DATA_DATA_FILE_H_
#define RONDO_SDK_HOST_DATA_DATA_FILE_H_

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "loaders/csv/csv.h"
#include "loaders/npy/stored_array.h"
#include "rondo/data_files.h"

namespace rondo {

enum class DataFormat {
  kNpy,  // The values have the file's shape.
  kCsv,  // [rows, columns]
  kRaw,  // [values]: float32 without a header, as onert-micro's training driver takes.
  kWav,  // [frames, channels]
};

// What the header of a WAV file says.
struct SoundInfo {
  int rate;
  std::size_t frames;
  std::size_t channels;
};

struct DataFile {
  // "<path>: the value 7 at [3,0] <reason>"
  Status Refuse(const Elements& part, std::size_t index, const std::string& reason) const;
  // Refuses NaN, unless `may_miss`. Infinity can be meant in a single run, as a mask, but never in
  // training.
  Status CheckNumbers(bool allow_infinity) const;
  // "<path>: line 6 is an empty row <reason>"
  Status RefuseGap(const Gap& gap, const std::string& reason) const;

  std::string path;
  DataFormat format = DataFormat::kNpy;
  StoredArray values;
  StoredArray labels;      // From a table's label column. Without one it has no shape.
  bool looked_up = false;  // The values are such a column, to which `classes` has been applied.
  ColumnNames names;       // The rest is as in CsvTable.
  std::vector<std::string> left_out;
  std::string skipped;
  std::vector<Gap> gaps;
  std::function<Status()> poll;  // DataOptions::poll
  Pauses pauses;
  std::optional<SoundInfo> sound;
  bool is_folder = false;
  bool may_miss = false;  // Whether NaN stands for a missing reading.
};

// What every step from files to samples takes, and the notes that they leave.
struct Reading {
  CsvOptions TableOptions() const;

  const DataOptions& options;
  bool stream;
  std::vector<std::string>& notes;
  bool state = false;  // Whether the option of that name is set.
  int calls = 0;       // With it, the rows of a log that make one sample.
};

// Recognises the format by content.
Result<DataFile> ReadDataFile(const std::string& path, const CsvOptions& options,
                              const Reading& reading);

// Refuses files that go together row by row, if passing over their empty rows would pair others.
Status CheckGapsAgree(const DataFile& a, const DataFile& b);

// A pause in either of two files that go together row by row is one in both.
void SharePauses(DataFile& a, DataFile& b);

// The elements of an array. Unlike a Shape, a file's may have any rank and size.
std::size_t SizeOfShape(std::span<const std::int64_t> shape);

// "1 sample", "2 samples"
std::string CountOf(std::size_t count, const char* noun);

}  // namespace rondo

#endif  // RONDO_SDK_HOST_DATA_DATA_FILE_H_
