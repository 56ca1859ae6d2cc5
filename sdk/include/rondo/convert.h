// Quantising a model, and saving one with a check of the copy. Link rondo::host.

#ifndef RONDO_CONVERT_H_
#define RONDO_CONVERT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "rondo/buffer.h"
#include "rondo/data_files.h"
#include "rondo/model.h"

#pragma GCC visibility push(default)

namespace rondo {

struct QuantizeOptions {
  // What the weights of recurrent, dense and convolution layers become: kFloat16 or kInt8.
  DType type = DType::kInt8;
  // With typical inputs, kInt8 makes the arithmetic integer too. They are a file per input, in the
  // forms that RunFiles takes, or else a buffer per input, with calls back to back.
  std::vector<std::string> calibration;
  DataOptions data;
  std::vector<ConstBuffer> calibration_buffers;
};

struct QuantizeReport {
  Model model;
  int weight_tensors = 0;  // That were narrowed for layers which compute in float.
  int integer_layers = 0;
  std::vector<std::string> float_ops;  // With calibration, those that still compute in float.
  // Of the outputs on the calibration data. Without any, the largest is on random inputs and
  // relative to an output's magnitude above 1. Either is NaN if it was not measured.
  double largest_error = 0;
  double mean_error = 0;
  std::vector<std::string> notes;  // What was passed over or assumed in the files.
};

// It is an error if no layer can be quantised.
Result<QuantizeReport> Quantize(const Model& model, const QuantizeOptions& options = {});

// How GRU, LSTM and RNN ops are written (docs/formats.md).
enum class RecurrentForm : std::uint8_t {
  kAuto,      // As operators where the format has them, and otherwise as loops.
  kLoop,      // A WHILE around one step. Not for ONNX.
  kUnrolled,  // A copy of the step for each time. It fixes the number of steps, as does the next.
  kConv,      // The same in 1x1 convolutions on 4-D tensors.
};

struct ConvertOptions {
  LoadOptions load;  // For the source, and for reading the copy back.
  std::optional<QuantizeOptions> quantize;
  RecurrentForm lower_gru = RecurrentForm::kAuto;
};

struct ConvertReport {
  std::size_t bytes = 0;
  std::size_t source_bytes = 0;  // 0 if the source is no file.
  // The sets of input shapes at which the copy was compared. There is none if the source rejects
  // random inputs.
  int shapes_checked = 0;
  // The largest between their outputs, relative to an output's magnitude above 1. What quantising
  // changed is not counted here.
  double difference = 0;
  std::optional<QuantizeReport> quantized;
  std::vector<std::string> notes;  // Sentences for the user.
};

// Writes the format that `output`'s extension names, as SaveModel does, but first reads the new
// bytes back and compares them with the source's own, unfused ops. It does so on random inputs, at
// several sizes of the dynamic axes. If they differ, or the copy rejects a size that the source
// takes, nothing is written. But if `load` has input shapes and the copy is right for those, it is
// saved with them as fixed.
Result<ConvertReport> ConvertFile(const std::string& source, const std::string& output,
                                  const ConvertOptions& options = {});
// The same for a model that has no file, or has been trained since. The copy is compared with it.
Result<ConvertReport> ConvertModel(const Model& model, const std::string& output,
                                   const ConvertOptions& options = {});

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_CONVERT_H_
