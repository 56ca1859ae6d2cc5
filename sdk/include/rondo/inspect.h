// What a model is made of, and the memory that it needs. Link rondo::host.

#ifndef RONDO_INSPECT_H_
#define RONDO_INSPECT_H_

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "rondo/model.h"
#include "rondo/trainer.h"

#pragma GCC visibility push(default)

namespace rondo {

// By the names of docs/ops.md. A bidirectional layer is two ops.
using OpCounts = std::map<std::string, int>;

struct InspectReport {
  Model model;         // It has the inputs, the outputs and the parameters.
  std::string format;  // "Circle", "TFLite" or "ONNX"
  Signature signature;
  std::vector<TensorInfo> variables;
  std::size_t weight_count = 0;
  // The file's own float constants, any of which can train by its name, and for each the model's
  // parameters that hold its elements.
  std::vector<TensorInfo> file_tensors;
  std::vector<std::vector<std::string>> holders;
  OpCounts ops;
  OpCounts ops_before_fusion;      // Of the file's own graph, if they differ.
  std::vector<std::string> notes;  // What was left unfused, and why.
  // The arenas under default options, or why the model cannot run or train.
  Result<std::size_t> inference_bytes;
  Result<TrainingPlan> training;
  int batch_size = 0;  // Of that training.
};

Result<InspectReport> Inspect(const Model& model);
// The same with `ops_before_fusion`.
Result<InspectReport> InspectFile(const std::string& path, const LoadOptions& options = {});

// A line per node, with the blocks of loops and branches indented under theirs. It is for people,
// and its form may change. In both of these, control characters in names are escaped.
std::string ListGraph(const Model& model);
// In Graphviz's DOT language.
std::string DrawGraph(const Model& model);

// "float32[?,60,3]", with ? for a dynamic axis.
std::string TypeText(const TensorInfo& tensor);

}  // namespace rondo

#pragma GCC visibility pop

#endif  // RONDO_INSPECT_H_
