#include "passes/canonical/optional_inputs.h"

namespace rondo {
namespace {

// Returns the variable's tensor, which nothing then writes.
TensorId RemoveVariable(Graph& graph, int variable) {
  Block& main = graph.main();
  const auto input = main.inputs.begin() + graph.input_count() + variable;
  const TensorId id = *input;
  main.outputs.erase(main.outputs.begin() + graph.output_count() + variable);
  main.inputs.erase(input);
  graph.variables.erase(graph.variables.begin() + variable);
  return id;
}

}  // namespace

void RequireOptionalInputs(Graph& graph, int count) {
  for (int variable = 0; count > 0; --count) {
    while (!graph.IsOptionalInput(variable)) ++variable;
    graph.file.inputs.push_back({graph.variables[variable].name});
    const TensorId id = RemoveVariable(graph, variable);
    graph.main().inputs.insert(graph.main().inputs.begin() + graph.input_count(), id);
  }
}

void UseDefaults(Graph& graph) {
  for (int variable = static_cast<int>(graph.variables.size()) - 1; variable >= 0; --variable) {
    if (!graph.IsOptionalInput(variable)) continue;
    const Tensor value = graph.variables[variable].initial;
    graph.tensors[RemoveVariable(graph, variable)] = value;
  }
}

}  // namespace rondo
