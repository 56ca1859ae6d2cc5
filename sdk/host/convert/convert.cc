#include "rondo/convert.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "passes/canonical/fixed_axes.h"
#include "rondo/host.h"
#include "sdk/host/convert/compare.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"

namespace rondo {
namespace {

// Far above the rounding that a long recurrence gathers, and far below any real mistake.
constexpr double kCopyTolerance = 1e-3;

std::optional<Lowering> LoweringFor(RecurrentForm form) {
  if (form == RecurrentForm::kAuto) return std::nullopt;
  if (form == RecurrentForm::kLoop) return Lowering::kLoop;
  return form == RecurrentForm::kConv ? Lowering::kConv : Lowering::kUnrolled;
}

std::string ShapesText(const std::vector<Shape>& shapes) {
  std::string text;
  for (const Shape& shape : shapes) text += (text.empty() ? "" : " and ") + shape.ToString();
  return text;
}

// Holds a copy against the file's own ops, so that a wrong fusion is caught as well as a wrong
// file. A quantised model is meant to differ from those, and so it is checked in two links: the
// file against the model, and the quantised model against the copy.
class CopyCheck {
 public:
  // `file` may be null.
  CopyCheck(const ModelFile* file, const Model& model, const ConvertOptions& options)
      : file_(file),
        model_(model),
        options_(options),
        unfused_(Unfused(options.load.input_shapes)) {}

  Status Run(const Model& copy, ConvertReport& report) const {
    const Model& saved = report.quantized ? report.quantized->model : model_;
    const bool fixes_axes = options_.lower_gru > RecurrentForm::kLoop || !HasDynamicAxes(model_) ||
                            (file_ == nullptr && ModelAccess::GraphOf(model_).file.assumes_ranks);
    const std::vector<Shape> example = ExampleShapes(model_);
    for (const std::vector<Shape>& shapes : ShapesToCompare(unfused_.value_or(model_))) {
      if (fixes_axes && !CheckInputShapes(ModelAccess::GraphOf(copy), shapes).ok()) continue;
      Result<double> difference = AgainstSource(report.quantized ? model_ : copy, shapes);
      if (difference.ok() && std::isnan(*difference)) continue;
      const auto also = [&](bool stream) {
        if (!difference.ok()) return;
        const Result<double> more = LargestDifference(saved, copy, shapes, stream);
        difference = more.ok() ? std::fmax(*difference, *more) : more;
      };
      if (report.quantized) also(/*stream=*/false);
      if (ModelAccess::GraphOf(model_).HasState()) also(/*stream=*/true);
      if (difference.ok() && *difference > kCopyTolerance)
        difference = InvalidFile("its outputs differ from the original's by %.2g", *difference);
      if (!difference.ok() && shapes == example) return difference.status();
      RONDO_TRY(WithContext(difference.status(), "on inputs of %s", ShapesText(shapes).c_str()));
      report.difference = std::max(report.difference, *difference);
      ++report.shapes_checked;
    }
    return {};
  }

 private:
  std::optional<Model> Unfused(const std::vector<Shape>& shapes) const {
    if (file_ == nullptr) return std::nullopt;
    LoadOptions load = options_.load;
    load.fuse = false;
    load.input_shapes = shapes;
    Result<Model> model = file_->Load(load);
    return model.ok() ? std::optional(*std::move(model)) : std::nullopt;
  }

  // NaN if the source rejects these shapes.
  Result<double> AgainstSource(const Model& other, const std::vector<Shape>& shapes) const {
    if (!unfused_) return LargestDifference(model_, other, shapes);
    if (shapes == ExampleShapes(*unfused_)) {
      RONDO_ASSIGN(const double difference, LargestDifference(*unfused_, other, shapes));
      // Unfused loops may be over a limit that the fused model is within.
      return std::isnan(difference) ? LargestDifference(model_, other, shapes) : difference;
    }
    // Reading ONNX takes sizes, so it is done afresh: nothing that it assumed carries over.
    const bool is_onnx = ModelAccess::GraphOf(model_).file.format == FileFormat::kOnnx;
    const std::optional<Model> source = is_onnx ? Unfused(shapes) : unfused_;
    return source ? LargestDifference(*source, other, shapes) : std::nan("");
  }

  const ModelFile* file_;
  const Model& model_;
  const ConvertOptions& options_;
  std::optional<Model> unfused_;
};

Result<Model> WithFixedAxes(const Model& model) {
  Graph graph = ModelAccess::GraphOf(model);
  FixAxes(graph);
  return FinishModel(std::move(graph), ModelAccess::PassOf(model));
}

// The step of a SCAN stays in float, but each of its copies can be calibrated and made integer.
Result<Model> WithUnrolledScans(const Model& model) {
  Graph graph = ModelAccess::GraphOf(model);
  RONDO_TRY(
      LowerRecurrent(graph, Lowering::kUnrolled, [](const Graph&, const Node&) { return true; }));
  return FinishModel(std::move(graph), ModelAccess::PassOf(model));
}

// Saving would fix the axes of a graph that assumes its ranks. It may well be right at the others
// too, which a check against the file can tell.
Model WithOpenRanks(const Model& model) {
  Graph graph = ModelAccess::GraphOf(model);
  graph.file.assumes_ranks = false;
  return ModelAccess::Wrap(std::move(graph), ModelAccess::PassOf(model));
}

// Sets `fails_elsewhere` if the copy is right at the example's sizes, but not at others.
Result<ConvertReport> ConvertFrom(const ModelFile* file, const Model& model,
                                  const std::string& output, const ConvertOptions& options,
                                  bool& fails_elsewhere) {
  if (options.lower_gru > RecurrentForm::kConv)
    return InvalidArgument("`lower_gru` has no form %d", static_cast<int>(options.lower_gru));
  RONDO_ASSIGN(const FileFormat format, FormatFor(model, output));
  std::vector<std::string> inputs = FilesOf(model);
  if (options.quantize) {
    const std::vector<std::string>& calibration = options.quantize->calibration;
    inputs.insert(inputs.end(), calibration.begin(), calibration.end());
  }
  RONDO_ASSIGN(Destination destination, Destination::Claim(output, inputs));

  ConvertReport report{.source_bytes = file != nullptr ? file->bytes.size() : 0};
  if (options.quantize) {
    const bool unrolls = options.lower_gru > RecurrentForm::kLoop;
    RONDO_ASSIGN(const Model steps, unrolls ? WithUnrolledScans(model) : model);
    RONDO_ASSIGN(report.quantized, Quantize(steps, *options.quantize));
  }
  const Model& saved = report.quantized ? report.quantized->model : model;
  Result<std::vector<std::byte>> encoded = EncodeModel(
      file != nullptr ? WithOpenRanks(saved) : saved, format, LoweringFor(options.lower_gru));
  RONDO_TRY(WithContext(encoded.status(), "%s", output.c_str()));
  const Bytes bytes = Bytes::Own(*std::move(encoded));
  report.bytes = bytes.size();

  const Result<Model> copy = DecodeModel(bytes, "", options.load);
  const Status checked =
      copy.ok() ? CopyCheck(file, model, options).Run(*copy, report) : copy.status();
  fails_elsewhere = !checked.ok() && report.shapes_checked > 0;
  RONDO_TRY(WithContext(checked, "%s was not written, because its check failed", output.c_str()));
  RONDO_TRY(destination.Replace(bytes.view()));
  return report;
}

}  // namespace

Result<ConvertReport> ConvertFile(const std::string& source, const std::string& output,
                                  const ConvertOptions& options) {
  RONDO_ASSIGN(const ModelFile file, ModelFile::Read(source));
  RONDO_ASSIGN(const Model model, file.Load(options.load));
  bool fails_elsewhere = false;
  Result<ConvertReport> report = ConvertFrom(&file, model, output, options, fails_elsewhere);
  if (!fails_elsewhere) return report;
  // Where ranks change with the sizes, as after a squeeze, a graph is right for some sizes only.
  if (options.load.input_shapes.empty())
    return InvalidFile("%s; give the input shapes, to save it for those",
                       report.status().message());
  RONDO_ASSIGN(const Model fixed, WithFixedAxes(model));
  report = ConvertFrom(&file, fixed, output, options, fails_elsewhere);
  if (report.ok())
    report->notes.emplace_back("The file's axes are fixed, since other sizes need another graph.");
  return report;
}

Result<ConvertReport> ConvertModel(const Model& model, const std::string& output,
                                   const ConvertOptions& options) {
  bool fails_elsewhere = false;
  return ConvertFrom(nullptr, model, output, options, fails_elsewhere);
}

}  // namespace rondo
