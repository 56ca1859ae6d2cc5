#include "rondo/inspect.h"

#include "base/error.h"
#include "ops/op_code.h"
#include "passes/canonical/file_tensors.h"
#include "rondo/runner.h"
#include "sdk/host/model_files.h"
#include "sdk/model_access.h"

namespace rondo {
namespace {

OpCounts OpCountsOf(const Model& model) {
  OpCounts counts;
  for (const Block& block : ModelAccess::GraphOf(model).blocks) {
    for (const Node& node : block.nodes) ++counts[NameOf(node.op)];
  }
  return counts;
}

void ListFileTensors(const Model& model, InspectReport& report) {
  const Graph& graph = ModelAccess::GraphOf(model);
  std::map<std::string, std::vector<std::string>> holders;
  for (const Parameter& parameter : graph.parameters) {
    for (const Tensor& view : FileTensorsIn(std::span(&graph.tensors[parameter.tensor], 1)))
      holders[view.name].push_back(parameter.name);
  }
  // The model itself lacks those that loading has absorbed.
  const ModelSource* source = ModelAccess::SourceOf(model);
  const Result<Model> literal = source != nullptr ? source->LoadLiterally(/*fuse=*/false) : model;
  for (const Tensor& view :
       FileTensorsIn((literal.ok() ? ModelAccess::GraphOf(*literal) : graph).tensors)) {
    report.file_tensors.push_back(InfoOf(view.name, view));
    report.holders.push_back(holders[view.name]);
  }
}

}  // namespace

Result<InspectReport> Inspect(const Model& model) {
  constexpr const char* kFormats[] = {"Circle", "TFLite", "ONNX"};
  const Graph& graph = ModelAccess::GraphOf(model);
  RONDO_ASSIGN(const TrainerOptions options, TrainerOptions::For(model));
  RONDO_ASSIGN(Signature signature, model.signature());
  InspectReport report{.model = model,
                       .format = kFormats[static_cast<int>(graph.file.format)],
                       .signature = std::move(signature),
                       .ops = OpCountsOf(model),
                       .notes = graph.notes,
                       .inference_bytes = Runner::ArenaBytes(model),
                       .training = Trainer::Plan(model, options),
                       .batch_size = options.batch_size};
  for (int i = 0; i < std::ssize(graph.variables); ++i) {
    if (!graph.IsOptionalInput(i))
      report.variables.push_back(InfoOf(graph.variables[i].name, graph.variables[i].initial));
  }
  for (const TensorInfo& parameter : model.parameters())
    report.weight_count += parameter.shape.size();
  ListFileTensors(model, report);
  return report;
}

Result<InspectReport> InspectFile(const std::string& path, const LoadOptions& options) {
  RONDO_ASSIGN(const ModelFile file, ModelFile::Read(path));
  RONDO_ASSIGN(const Model model, file.Load(options));
  RONDO_ASSIGN(InspectReport report, Inspect(model));
  if (!options.fuse) return report;
  LoadOptions as_written = options;
  as_written.fuse = false;
  const Result<Model> unfused = file.Load(as_written);
  if (unfused.ok() && OpCountsOf(*unfused) != report.ops)
    report.ops_before_fusion = OpCountsOf(*unfused);
  return report;
}

}  // namespace rondo
