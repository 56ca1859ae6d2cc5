// Running, evaluating and training on .npy, CSV, WAV and raw float32 files, which docs/data.md
// describes. Link rondo::host.
//
// Arrays are read a part at a time, and may be larger than memory. A file that changes while it is
// in use gives the result of its first contents, or an error.

#ifndef RONDO_DATA_FILES_H_
#define RONDO_DATA_FILES_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "rondo/model.h"
#include "rondo/precision.h"
#include "rondo/trainer.h"

#pragma GCC visibility push(default)

namespace rondo {

enum class DecimalMark : std::uint8_t { kEither = 0, kPoint = 1, kComma = 2 };

// Data in memory, which any list of files to read may name in place of a path. It is not copied,
// and must outlive the call or the Examples that read it.
struct MemoryFile {
  std::string name;
  std::span<const std::byte> bytes;
  // With a type, the bytes are the elements of a row-major array, and are taken as a .npy file's
  // would be. Without one they are the contents of a file.
  std::optional<DType> type;
  std::vector<std::int64_t> shape;
};

// How to read tables, and to cut logs (tables with a step per row) into windows.
struct DataOptions {
  // The first input's columns, in the model's order: names, numbers from 1, or ranges such as
  // "2-7". By default, all but the labels, plain text, and what the header calls a time or an id.
  std::vector<std::string> columns;
  // A name or a number, in the first file of targets or, without one, in the first input's.
  std::string label_column;
  // The label of each of the model's classes, in its order. By default labels are indices from 0.
  std::vector<std::string> classes;
  // Rows between the starts of windows; by default a window's length. Setting it also makes a
  // [rows, features] array a log.
  std::optional<int> stride;
  // These two settle what a table leaves in doubt. Thousands separators need a decimal mark.
  std::optional<bool> header;
  DecimalMark decimal = DecimalMark::kEither;
  // Whether the model was loaded with `input_shapes`. If not, a dynamic time axis is
  // taken to leave the length of a window open.
  bool input_shape_given = false;

  std::vector<MemoryFile> memory;
  // Called often while samples are checked and read, on the caller's thread. An error from it ends
  // the work, and is passed on.
  std::function<Status()> poll;

  // The longest time between two rows of one window, in seconds, or in a clock's own unit if that
  // is not known. By default it follows from the log's usual step. Infinity ignores all times.
  std::optional<double> max_gap;
};

struct RunFilesOptions {
  // A file per input. An array has the input's shape, with calls stacked along the leading
  // dimension; a table has a sample or a step per row.
  std::vector<std::string> input;
  // None, or a path per output, where an empty one skips the output. One that ends in .csv or .tsv
  // gets a table, one in .wav a sound if the first input is one, and any other a .npy file. No file
  // is replaced until all are complete.
  std::vector<std::string> output;
  // Without `output`, this gets the outputs as CSV, with an empty line between them. With neither,
  // the report has them.
  ByteSink* text = nullptr;
  bool stream = false;  // Each call continues from the one before.
  DataOptions data;
  // As in TrainerOptions. The files are then for the unpaired inputs and outputs alone. Without
  // `stream` they are [samples, calls, ...], and each sample starts afresh.
  std::string state;
  int calls = 0;
  Precision precision = Precision::kFloat32;
};

struct OutputArray {
  DType type = DType::kFloat32;
  std::vector<std::int64_t> shape;
  std::vector<std::byte> bytes;
};

struct RunFilesReport {
  std::vector<std::string> notes;  // What was passed over or assumed, for the user to see.
  std::vector<OutputArray> outputs;
};

Result<RunFilesReport> RunFiles(const Model& model, const RunFilesOptions& options);

// Samples and their targets. Every file has the sample first.
struct ExampleFiles {
  std::vector<std::string>
      x;  // A file per input; or for one input, a folder with a folder per class.
  // A file per output from the first, where an empty path skips the output; or none, for labels in
  // a column of the first input's table or in the names of its folders.
  std::vector<std::string> y;
  std::string lengths;  // Each sample's number of steps, if they differ.

  // The same for validation. Columns are matched with those above by name.
  std::vector<std::string> validation_x;
  std::vector<std::string> validation_y;
  std::string validation_lengths;

  DataOptions data;

  // A weight for each sample, which multiplies its loss. Without a file, all are 1.
  std::string sample_weights;
  std::string validation_sample_weights;
  // Sets TrainerOptions::class_weights as BalancedClassWeights does, from the labels in `y`.
  bool balance_classes = false;
};

// Files made ready for a trainer. For one thread at a time.
class Examples {
 public:
  // Checks every sample, and refuses a bad value by its position. Of the options' losses there is
  // one per file of targets, or one for all.
  static Result<Examples> Read(const Model& model, const ExampleFiles& files,
                               const TrainerOptions& options = {});

  Examples(Examples&& other) noexcept;
  Examples& operator=(Examples&& other) noexcept;
  ~Examples();

  // For Trainer::Prepare: the options given, with what follows from the data. That is the sample
  // shapes, variable lengths, which targets are for a last call, and for Loss::kAuto the loss that
  // suits the model and the targets.
  const TrainerOptions& trainer_options() const;

  // For Trainer::Fit and FitOptions. Data sets refer to this object, and stay valid if it moves.
  const DataSet& data() const;
  const DataSet* validation() const;  // Null if there is none.
  // A checksum of every input, target, length and weight, validation included.
  std::uint64_t data_id() const;

  const std::vector<std::string>& notes() const;

 private:
  struct [[gnu::visibility("hidden")]] Impl;
  explicit Examples(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

struct ClassResult {
  std::string name;         // From DataOptions::classes, or empty.
  std::size_t support = 0;  // How often it is the true class.
  double precision = 0;     // NaN if it is never predicted.
  double recall = 0;        // NaN without support.
  // Its row of the confusion matrix: how often it was taken for each class.
  std::vector<std::uint32_t> predictions;
};

struct EvaluationReport {
  Metrics metrics;
  Loss loss = Loss::kAuto;           // The first output's, as chosen.
  std::vector<ClassResult> classes;  // Of a classifier with up to 2,048 of them.
  std::vector<std::string> notes;
};

// Evaluates the model on Examples::data(). A loss that is not finite is an error.
Result<EvaluationReport> EvaluateFiles(const Model& model, const ExampleFiles& files,
                                       const TrainerOptions& options = {});

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_DATA_FILES_H_
