#include "passes/state/variables.h"

#include <algorithm>

#include "ops/attributes.h"
#include "ops/common/element.h"
#include "ops/registry.h"
#include "passes/canonical/optional_inputs.h"
#include "passes/signature/signature.h"

namespace rondo {
namespace {

// For a quantised tensor, the codes that stand for zero.
Tensor ZeroState(const Tensor& input) {
  std::vector<std::byte> bytes(input.byte_size());
  for (std::size_t i = 0; input.quantization != nullptr && i < input.shape.size(); ++i) {
    StoreInteger(bytes.data(), input.type, static_cast<std::ptrdiff_t>(i),
                 input.quantization->zero_points[0]);
  }
  Tensor zeros = MakeConstant(input.type, input.shape, Bytes::Own(std::move(bytes)));
  zeros.quantization = input.quantization;
  return zeros;
}

// The output's value in the input's codes. A converter gives each port a scale of its own.
TensorId InCodesOf(Graph& graph, TensorId input, TensorId output) {
  Tensor next = graph.tensors[output];
  const auto codes = graph.tensors[input].quantization;
  if (codes == nullptr || next.quantization == nullptr || *codes == *next.quantization)
    return output;
  const TensorId id = graph.AddTensor(
      {.name = next.name, .type = next.type, .shape = next.shape, .quantization = codes});
  graph.main().nodes.push_back({OpCode::kQuantize, {output}, {id}, TypeAttributes{next.type}});
  return id;
}

// Keeps the entries past the end of `dropped`.
template <class T>
void DropMarked(std::vector<T>& entries, const std::vector<bool>& dropped) {
  for (auto i = std::ssize(dropped) - 1; i >= 0; --i) {
    if (dropped[i]) entries.erase(entries.begin() + i);
  }
}

// The constant with `size` positions on an axis, which repeat those that it has.
Result<Tensor> RepeatedAlong(Tensor tensor, int axis, std::int64_t size) {
  const Tensor old = tensor;
  std::vector<std::int64_t> dims(old.shape.begin(), old.shape.end());
  dims[axis] = size;
  RONDO_ASSIGN(tensor.shape, MakeShape(dims));
  const std::size_t inner = Product(old.shape, axis + 1, old.shape.rank()) * SizeOf(old.type);
  const std::size_t from = inner * old.shape[axis];
  const std::size_t to = inner * tensor.shape[axis];
  std::vector<std::byte> bytes(tensor.byte_size());
  for (std::size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = old.data.data()[i / to * from + i % to % from];
  tensor.data = Bytes::Own(std::move(bytes));
  tensor.provenance = nullptr;
  return tensor;
}

// A variable's only dynamic axis is its batch, or a multiple of that, such as a row per band.
Status FitVariablesToBatch(Graph& graph, const std::vector<Shape>& input_shapes) {
  RONDO_ASSIGN(const Signature signature, SignatureOf(graph));
  if (input_shapes.empty() || signature.inputs[0].batch_axis < 0) return {};
  const int batch_axis = signature.inputs[0].batch_axis;
  const std::int64_t batch = input_shapes[0][batch_axis];
  const int example = graph.tensors[graph.main().inputs[0]].shape[batch_axis];
  for (int i = 0; i < std::ssize(graph.variables) && batch != example && example > 0; ++i) {
    Tensor& input = graph.tensors[graph.main().inputs[graph.input_count() + i]];
    Tensor& initial = graph.variables[i].initial;
    for (int axis = 0; axis < input.shape.rank(); ++axis) {
      if (!input.is_dynamic(axis)) continue;
      RONDO_ASSIGN(initial, RepeatedAlong(initial, axis, input.shape[axis] * batch / example));
      input.shape = initial.shape;
    }
  }
  return {};
}

}  // namespace

Status MakeStateVariables(Graph& graph, std::span<const PortPair> pairs) {
  RONDO_ASSIGN(Signature signature, SignatureOf(graph));
  Block& main = graph.main();
  const int inputs = graph.input_count();
  const int outputs = graph.output_count();
  std::vector<bool> paired_inputs(inputs);
  std::vector<bool> paired_outputs(outputs);
  for (const auto& [input, output] : pairs) {
    const TensorId id = main.inputs[input];
    const TensorId next = InCodesOf(graph, id, main.outputs[output]);
    Tensor& tensor = graph.tensors[id];
    const int batch_axis =
        input < inputs ? signature.inputs[input].batch_axis : signature.outputs[output].batch_axis;
    tensor.dynamic_axes &= batch_axis < 0 ? 0 : 1 << batch_axis;
    paired_outputs[output] = true;
    if (input >= inputs) {
      main.outputs[outputs + input - inputs] = next;
      continue;
    }
    paired_inputs[input] = true;
    graph.variables.push_back({graph.file.inputs[input].name, ZeroState(tensor)});
    main.inputs.push_back(id);
    main.outputs.push_back(next);
  }
  if (std::count(paired_inputs.begin(), paired_inputs.end(), false) == 0)
    return InvalidArgument("`state` leaves the model no input for its data");
  if (std::ssize(pairs) == outputs) paired_outputs.clear();

  DropMarked(main.inputs, paired_inputs);
  DropMarked(graph.file.inputs, paired_inputs);
  DropMarked(signature.inputs, paired_inputs);
  DropMarked(main.outputs, paired_outputs);
  DropMarked(graph.file.outputs, paired_outputs);
  DropMarked(signature.outputs, paired_outputs);
  for (std::vector<PortSignature>* ports : {&signature.inputs, &signature.outputs}) {
    for (PortSignature& port : *ports) port = {port.batch_axis, port.time_axis};
  }
  signature.doubts.clear();
  graph.file.signature = std::make_shared<Signature>(std::move(signature));
  UseDefaults(graph);
  return {};
}

Result<Graph> SpecializeCarrying(Graph graph, SpecializeOptions options) {
  RONDO_TRY(FitVariablesToBatch(graph, options.input_shapes));
  options.carry_variables = true;
  RONDO_ASSIGN(Graph call, Specialize(graph, Float32Ops(), std::move(options)));
  for (int i = 0; i < std::ssize(call.variables); ++i) {
    const Variable& variable = call.variables[i];
    const Tensor& next = call.tensors[call.main().outputs[call.output_count() + i]];
    RONDO_TRY(CheckContinues(variable.name, variable.initial, next.name, next));
  }
  return call;
}

}  // namespace rondo
