#include "passes/state/calls.h"

#include <algorithm>
#include <utility>

#include "base/built_ops.h"
#include "base/error.h"
#include "ops/common/element.h"
#include "ops/emitter.h"
#include "ops/op_code.h"
#include "passes/canonical/master_weights.h"

namespace rondo {
namespace {

// The graph is specialised and stays so, which is why each new tensor is given its shape.
class CallScanner {
 public:
  CallScanner(Graph& graph, const CallSequence& sequence)
      : graph_(graph),
        sequence_(sequence),
        samples_(sequence.samples),
        calls_(sequence.calls),
        input_count_(graph.input_count()),
        output_count_(graph.output_count()),
        call_(std::exchange(graph.main(), {})),
        outer_(graph, main_.nodes),
        inner_(graph, call_.nodes) {}

  void Wrap(std::span<Shape> output_shapes) {
    if (sequence_.has_lengths) AddLengthsInput();
    const std::vector<TensorId> held = TakeInputs();
    if (sequence_.has_lengths) main_.inputs.push_back(lengths_);
    CarryVariables();
    scan_.attributes = ScanAttributes{static_cast<int>(graph_.variables.size()),
                                      static_cast<int>(rows_.size()), /*reverse=*/false};
    for (const auto& [stack, row] : rows_) {
      scan_.inputs.push_back(stack);
      body_.inputs.push_back(row);
    }
    scan_.inputs.insert(scan_.inputs.end(), held.begin(), held.end());
    const std::vector<TensorId> final_states = scan_.outputs;
    for (int i = 0; i < output_count_; ++i) {
      const TensorId result = call_.outputs[i];
      body_.outputs.push_back(result);
      scan_.outputs.push_back(Like(result, WithAxis(ShapeOf(result), 0, calls_)));
    }
    scan_.blocks = {static_cast<int>(graph_.blocks.size())};
    outer_.Add(scan_);

    for (int i = 0; i < output_count_; ++i) {
      const bool last = !sequence_.last.empty() && sequence_.last[i];
      const TensorId stack = scan_.outputs[final_states.size() + i];
      if (!last) output_shapes[i] = WithAxis(output_shapes[i], 0, calls_);
      main_.outputs.push_back(Reshaped(outer_, last ? LastCall(stack) : BySample(stack),
                                       WithAxis(output_shapes[i], 0, samples_)));
    }
    if (sequence_.continues) {
      main_.outputs.insert(main_.outputs.end(), final_states.begin(), final_states.end());
    } else {
      graph_.variables.clear();
    }
    body_.nodes = std::move(call_.nodes);
    graph_.main() = std::move(main_);
    graph_.blocks.push_back(std::move(body_));
  }

 private:
  Shape ShapeOf(TensorId id) const { return graph_.tensors[id].shape; }
  // The elements that one sample has in one call, of a tensor that holds `calls` of them.
  int RowSize(TensorId id, int calls) const {
    return static_cast<int>(ShapeOf(id).size()) / samples_ / calls;
  }

  TensorId Like(TensorId id, const Shape& shape) {
    const Tensor& old = graph_.tensors[id];
    return graph_.AddTensor(
        {.name = old.name, .type = old.type, .shape = shape, .quantization = old.quantization});
  }
  // The result is like the first input.
  TensorId Apply(Emitter& emit, OpCode op, std::vector<TensorId> inputs, const Shape& shape) {
    const TensorId result = Like(inputs[0], shape);
    emit.Add({op, std::move(inputs), {result}});
    return result;
  }
  TensorId Reshaped(Emitter& emit, TensorId id, const Shape& shape) {
    if (ShapeOf(id) == shape) return id;
    return Apply(emit, OpCode::kReshape, {id, emit.Ints({shape.begin(), shape.end()})}, shape);
  }
  // [first, second, ...] becomes [second, first, size].
  TensorId Swapped(TensorId id, int first, int second) {
    if (first == 1 || second == 1) return id;
    const int size = RowSize(id, calls_);
    const TensorId flat = Reshaped(outer_, id, {first, second, size});
    return Apply(outer_, OpCode::kTranspose, {flat, outer_.Ints({1, 0, 2})}, {second, first, size});
  }
  // The rows at `indices` of a tensor that has one for each sample and call.
  TensorId Gathered(TensorId id, TensorId indices) {
    const int size = RowSize(id, calls_);
    const Shape shape = ShapeOf(indices);
    return Apply(outer_, OpCode::kGather,
                 {Reshaped(outer_, id, {samples_ * calls_, size}), indices},
                 WithAxis(shape, shape.rank(), size));
  }
  // [calls, samples], with element [t,b] = t + b * per_sample.
  TensorId CallNumbers(int per_sample) {
    std::vector<int> numbers(static_cast<std::size_t>(calls_) * samples_);
    for (int i = 0; i < std::ssize(numbers); ++i)
      numbers[i] = i / samples_ + i % samples_ * per_sample;
    return outer_.Constant(MakeConstant({calls_, samples_}, numbers));
  }

  // Past its length a sample repeats its last call. Padding may be what the model makes infinite,
  // and a gradient of zero times that would not be zero.
  void AddLengthsInput() {
    lengths_ = graph_.AddTensor({.name = "lengths", .type = DType::kInt32, .shape = {samples_}});
    std::vector<int> before_first(samples_);
    for (int i = 0; i < samples_; ++i) before_first[i] = i * calls_ - 1;
    last_rows_ = Apply(outer_, OpCode::kAdd, {lengths_, outer_.Ints(before_first)}, {samples_});
    fed_rows_ =
        Apply(outer_, OpCode::kMinimum, {last_rows_, CallNumbers(calls_)}, {calls_, samples_});
  }

  // Returns the held ones.
  std::vector<TensorId> TakeInputs() {
    std::vector<TensorId> held;
    for (int i = 0; i < input_count_; ++i) {
      const TensorId row = call_.inputs[i];
      if (sequence_.held[i]) {
        main_.inputs.push_back(held.emplace_back(row));
        continue;
      }
      const TensorId given = Like(row, {samples_, calls_, RowSize(row, 1)});
      main_.inputs.push_back(given);
      const TensorId by_call =
          sequence_.has_lengths ? Gathered(given, fed_rows_) : Swapped(given, samples_, calls_);
      rows_.emplace_back(Reshaped(outer_, by_call, WithAxis(ShapeOf(row), 0, calls_)), row);
    }
    return held;
  }

  // In the body: whether the call is within the length of the one sample.
  TensorId AddIsWithinLength() {
    const TensorId all =
        graph_.AddTensor({.name = "within", .type = DType::kBool, .shape = {calls_, 1}});
    outer_.Add({OpCode::kLess, {CallNumbers(0), lengths_}, {all}});
    return rows_.emplace_back(Reshaped(outer_, all, {calls_}), Like(all, {})).second;
  }

  void CarryVariables() {
    const TensorId within =
        sequence_.has_lengths && sequence_.continues ? AddIsWithinLength() : kNone;
    for (int i = 0; i < std::ssize(graph_.variables); ++i) {
      const TensorId state = call_.inputs[input_count_ + i];
      const Shape shape = ShapeOf(state);
      TensorId next = Reshaped(inner_, call_.outputs[output_count_ + i], shape);
      if (within != kNone) {
        const TensorId updated = std::exchange(next, Like(state, shape));
        inner_.Add({OpCode::kSelect, {within, updated, state}, {next}});
      }
      body_.inputs.push_back(state);
      body_.outputs.push_back(next);
      scan_.inputs.push_back(sequence_.continues ? main_.inputs.emplace_back(Like(state, shape))
                                                 : outer_.Constant(graph_.variables[i].initial));
      scan_.outputs.push_back(Like(state, shape));
    }
  }

  TensorId BySample(TensorId stack) { return Swapped(stack, calls_, samples_); }

  TensorId LastCall(TensorId stack) {
    if (sequence_.has_lengths) return Gathered(BySample(stack), last_rows_);
    return Apply(outer_, OpCode::kGather, {stack, outer_.Int(calls_ - 1)},
                 WithoutAxis(ShapeOf(stack), 0));
  }

  Graph& graph_;
  const CallSequence& sequence_;
  const int samples_;
  const int calls_;
  const int input_count_;
  const int output_count_;
  Block call_;  // The main block as it was.
  Block main_;
  Block body_;
  Node scan_{OpCode::kScan};
  Emitter outer_;
  Emitter inner_;
  std::vector<std::pair<TensorId, TensorId>>
      rows_;  // Each scanned tensor, and its row in the body.
  TensorId lengths_ = kNone;
  // Among [samples * calls] rows: each sample's last, and those that its calls read.
  TensorId last_rows_ = kNone;
  TensorId fed_rows_ = kNone;
};

Status CheckRoomForCalls(const Tensor& port, int calls) {
  if (port.shape.rank() + 2 > Shape::kMaxRank) {
    return Unsupported("'%s' is %s, which leaves no room for the axes of samples and calls",
                       port.name.c_str(), Describe(port).c_str());
  }
  return WithContext(CheckShape(WithAxis(port.shape, 0, calls)), "'%s' over %d calls",
                     port.name.c_str(), calls);
}

// The float32 tensor that is narrowed to give `id`, or else one that widens it.
TensorId BeforeNarrowing(Graph& graph, TensorId id) {
  if (graph.tensors[id].type == DType::kFloat32) return id;
  for (const Node& node : graph.main().nodes) {
    if (node.output(0) == id && (node.op == OpCode::kQuantize || node.op == OpCode::kCast) &&
        graph.tensors[node.inputs[0]].type == DType::kFloat32)
      return node.inputs[0];
  }
  return Emitter(graph, graph.main().nodes).Op(OpCode::kDequantize, {id});
}

}  // namespace

Status ScanOverCalls(Graph& graph, const CallSequence& sequence, std::span<Shape> output_shapes) {
  if constexpr (!kHasScans) return Unsupported("this build leaves SCAN out (RONDO_OPS)");
  if (sequence.has_lengths && sequence.continues && sequence.samples > 1) {
    return Unsupported("the streams of a fixed batch of %d cannot have calls of different numbers",
                       sequence.samples);
  }
  const Block& call = graph.main();
  for (int i = 0; i < graph.input_count(); ++i)
    RONDO_TRY(CheckRoomForCalls(graph.tensors[call.inputs[i]], sequence.calls));
  for (int i = 0; i < graph.output_count(); ++i)
    RONDO_TRY(CheckRoomForCalls(graph.tensors[call.outputs[i]], sequence.calls));
  CallScanner(graph, sequence).Wrap(output_shapes);
  return {};
}

Status WidenVariables(Graph& graph) {
  // For the moment each is a constant, and is widened as a parameter would be.
  std::vector<Parameter> narrow;
  std::vector<int> indices;
  std::vector<std::uint8_t> dynamic_axes;
  for (int i = 0; i < std::ssize(graph.variables); ++i) {
    const TensorId id = graph.main().inputs[graph.input_count() + i];
    Tensor& input = graph.tensors[id];
    if (IsReal(input.type) || (!IsFloating(input.type) && input.quantization == nullptr)) continue;
    input.storage = Storage::kConstant;
    input.data = graph.variables[i].initial.data;
    narrow.push_back({input.name, id});
    indices.push_back(i);
    dynamic_axes.push_back(input.dynamic_axes);
  }
  if (narrow.empty()) return {};
  RONDO_TRY(WidenParameters(graph, narrow));
  for (std::size_t i = 0; i < narrow.size(); ++i) {
    Tensor& input = graph.tensors[narrow[i].tensor];
    graph.variables[indices[i]].initial = std::exchange(
        input, {.name = narrow[i].name, .dynamic_axes = dynamic_axes[i], .shape = input.shape});
    const int output = graph.output_count() + indices[i];
    const TensorId next = BeforeNarrowing(graph, graph.main().outputs[output]);
    graph.main().outputs[output] = next;
  }
  return {};
}

}  // namespace rondo
