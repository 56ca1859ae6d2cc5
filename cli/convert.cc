// rondo convert

#include <cmath>
#include <cstdio>
#include <filesystem>

#include "base/error.h"
#include "cli/command.h"
#include "cli/compare.h"
#include "cli/flags.h"
#include "cli/quantize.h"
#include "cli/text.h"
#include "rondo/host.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"

DECLARE_string(calibration);
DEFINE_string(lower_gru, "", "Write recurrent ops as plain ops: loop, unrolled or conv");

namespace rondo::cli {
namespace {

// Far above the rounding that a long recurrence gathers, and far below any real mistake.
constexpr double kTolerance = 1e-3;

// Reads the new bytes back and compares them with the source's own ops, so that a wrong fusion is
// caught as well as a wrong file. A quantised model is meant to differ from the source, and so its
// copy is compared with it instead.
Result<double> CheckCopy(const std::string& source, const Model& model, const Model* quantized,
                         const Bytes& bytes) {
  RONDO_ASSIGN(const LoadOptions options, LoadOptionsFromFlags());
  RONDO_ASSIGN(const Model copy, DecodeModel(bytes, "", options));
  const std::optional<Model> unfused = LoadUnfused(source);
  RONDO_ASSIGN(double difference,
               LargestDifference(unfused ? *unfused : model, quantized != nullptr ? model : copy,
                                 /*stream=*/false));
  if (quantized != nullptr) {
    RONDO_ASSIGN(const double saved, LargestDifference(*quantized, copy, /*stream=*/false));
    difference = std::fmax(difference, saved);
  }
  if (!ModelAccess::GraphOf(model).variables.empty()) {
    RONDO_ASSIGN(const double streamed, LargestDifference(quantized != nullptr ? *quantized : model,
                                                          copy, /*stream=*/true));
    difference = std::fmax(difference, streamed);
  }
  if (difference > kTolerance)
    return InvalidFile("its outputs differ from the original's by %.2g", difference);
  return difference;
}

Result<std::optional<Lowering>> LoweringFromFlags() {
  if (FLAGS_lower_gru.empty()) return std::optional<Lowering>();
  constexpr const char* kNames[] = {"loop", "unrolled", "conv"};  // In the order of Lowering.
  RONDO_ASSIGN(const int index, Choose("lower_gru", FLAGS_lower_gru, kNames));
  return std::optional(static_cast<Lowering>(index));
}

Status Convert(const Arguments& arguments) {
  const std::string& path = arguments[1];
  RONDO_ASSIGN(const std::optional<Lowering> lowering, LoweringFromFlags());
  RONDO_ASSIGN(const Model model, LoadModelWithFlags(arguments[0]));
  RONDO_ASSIGN(const FileFormat format, FormatFor(model, path));
  std::vector<std::string> inputs = FilesOf(model);
  for (const std::string& input : SplitPaths(FLAGS_calibration)) inputs.push_back(input);
  RONDO_ASSIGN(Destination file, Destination::Claim(path, inputs));
  RONDO_ASSIGN(const std::optional<Quantized> quantized, QuantizeWithFlags(model));
  Result<std::vector<std::byte>> encoded =
      EncodeModel(quantized ? quantized->model : model, format, lowering);
  RONDO_TRY(WithContext(encoded.status(), "%s", path.c_str()));
  const Bytes bytes = Bytes::Own(*std::move(encoded));
  const Result<double> difference =
      CheckCopy(arguments[0], model, quantized ? &quantized->model : nullptr, bytes);
  RONDO_TRY(WithContext(difference.status(), "%s was not written, because its check failed",
                        path.c_str()));
  std::error_code unknown;  // As for a pipe.
  const std::uintmax_t source_bytes = std::filesystem::file_size(arguments[0], unknown);
  RONDO_TRY(file.Replace(bytes.view()));
  if (quantized) {
    std::printf("%sSaved %s, %s", quantized->report.c_str(), Printable(path).c_str(),
                HumanBytes(bytes.size()).c_str());
    if (!unknown)
      std::printf(": %.1f%% of the original's size",
                  100.0 * static_cast<double>(bytes.size()) / static_cast<double>(source_bytes));
    std::printf(".\n");
    return {};
  }
  std::printf("Saved %s, %s. ", Printable(path).c_str(), HumanBytes(bytes.size()).c_str());
  if (std::isnan(*difference)) {
    std::printf("It loads, but was not compared: the original does not run on random inputs.\n");
  } else {
    std::printf("On random inputs, its outputs differ from the original's by at most %.2g.\n",
                *difference);
  }
  return {};
}

}  // namespace

Command ConvertCommand() {
  return {"convert",
          "Save a model as .circle, .tflite or .onnx, and check the copy",
          "IN OUT",
          2,
          WithModelFlags({"lower_gru"}, QuantizeFlags()),
          Convert};
}

}  // namespace rondo::cli
