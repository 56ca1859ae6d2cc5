// rondo convert

#include "rondo/convert.h"

#include <cmath>
#include <cstdio>

#include "cli/command.h"
#include "cli/data_flags.h"
#include "cli/flags.h"
#include "cli/text.h"
#include "rondo/compile.h"
#include "rondo/host.h"

DECLARE_string(checkpoint);
DEFINE_string(lower_gru, "", "Write recurrent ops as plain ops: loop, unrolled or conv");
DEFINE_string(quantize, "", "Store the weights of layers as float16 or int8");
DEFINE_string(calibration, "",
              "With --quantize=int8, typical data, one file per input: compute in integers too");

namespace rondo::cli {
namespace {

Result<ConvertOptions> ConvertOptionsFromFlags() {
  ConvertOptions options;
  RONDO_ASSIGN(options.load, LoadOptionsFromFlags());
  if (!FLAGS_lower_gru.empty()) {
    constexpr const char* kForms[] = {"loop", "unrolled", "conv"};  // RecurrentForm's after kAuto.
    RONDO_ASSIGN(const int index, Choose("lower_gru", FLAGS_lower_gru, kForms));
    options.lower_gru = static_cast<RecurrentForm>(index + 1);
  }
  if (!FLAGS_calibration.empty() && FLAGS_quantize != "int8")
    return InvalidArgument("--calibration goes with --quantize=int8");
  if (FLAGS_quantize.empty()) return options;
  constexpr const char* kTypes[] = {"float16", "int8"};
  RONDO_ASSIGN(const int index, Choose("quantize", FLAGS_quantize, kTypes));
  RONDO_ASSIGN(const DataOptions data, DataOptionsFromFlags());
  options.quantize = {index == 0 ? DType::kFloat16 : DType::kInt8, SplitPaths(FLAGS_calibration),
                      data};
  return options;
}

void PrintQuantized(const QuantizeReport& report) {
  PrintNotes(report.notes);
  if (report.integer_layers == 0) {
    std::printf("Stored %d weight tensors as %s. ", report.weight_tensors, FLAGS_quantize.c_str());
    if (std::isnan(report.largest_error)) {
      std::puts("The error is unknown: the model does not run on random inputs.");
    } else {
      std::printf("On random inputs, the outputs have an error of at most %.2g.\n",
                  report.largest_error);
    }
    return;
  }
  std::printf("Layers made integer: %d.", report.integer_layers);
  std::string ops;
  for (const std::string& op : report.float_ops) ops += (ops.empty() ? "" : ", ") + op;
  if (!ops.empty()) std::printf(" These ops stay in float: %s.", ops.c_str());
  std::printf(
      "\nOn the calibration data, the outputs have an error of %.2g on average and %.2g at most.\n",
      report.mean_error, report.largest_error);
}

// With what --adapter or --checkpoint holds.
Result<ConvertReport> ConvertLearnt(const Arguments& arguments, const ConvertOptions& options) {
  const std::vector<std::string> slots = SplitPaths(FLAGS_checkpoint);
  std::vector<std::string> read = slots;
  read.push_back(FLAGS_adapter);
  RONDO_TRY(Destination::Claim(arguments[1], read).status());
  RONDO_ASSIGN(Model learnt, LoadModelWithFlags(arguments[0]));
  if (IsSet("checkpoint")) {
    RONDO_ASSIGN(learnt, ApplyFirmwareCheckpoint(learnt, slots));
  }
  return ConvertModel(learnt, arguments[1], options);
}

Status Convert(const Arguments& arguments) {
  RONDO_ASSIGN(const ConvertOptions options, ConvertOptionsFromFlags());
  const Result<ConvertReport> report = IsSet("checkpoint") || !FLAGS_adapter.empty()
                                           ? ConvertLearnt(arguments, options)
                                           : ConvertFile(arguments[0], arguments[1], options);
  RONDO_TRY(WithShapeHint(report.status()));
  PrintNotes(report->notes);
  if (report->quantized) PrintQuantized(*report->quantized);
  std::printf("Saved %s, %s", Printable(arguments[1]).c_str(), HumanBytes(report->bytes).c_str());
  if (IsSet("checkpoint")) {
    std::puts(", with the weights that the firmware has learnt.");
  } else if (report->quantized) {
    std::printf(
        ": %.1f%% of the original's size.\n",
        100.0 * static_cast<double>(report->bytes) / static_cast<double>(report->source_bytes));
  } else if (report->shapes_checked == 0) {
    std::puts(". It loads, but was not compared: the original does not run on random inputs.");
  } else {
    const std::string shapes =
        report->shapes_checked > 1 ? " of " + Counted(report->shapes_checked, "shape") : "";
    std::printf(". On random inputs%s, its outputs differ from the original's by at most %.2g.\n",
                shapes.c_str(), report->difference);
  }
  return {};
}

}  // namespace

Command ConvertCommand() {
  return {"convert",
          "Save a model as .circle, .tflite or .onnx, and check the copy",
          "IN OUT",
          2,
          WithModelFlags({"lower_gru", "quantize", "calibration", "checkpoint", "adapter"},
                         DataFlags()),
          Convert};
}

}  // namespace rondo::cli
