// The time axis of a lowered recurrent op: as a loop, or as a chain of steps.

#include <algorithm>

#include "base/limits.h"
#include "engine/analysis.h"
#include "ops/registry.h"
#include "passes/axes/axis.h"
#include "passes/lower/lower.h"
#include "passes/lower/nodes.h"
#include "passes/lower/step.h"
#include "passes/predicates.h"

namespace rondo {
namespace {

namespace In = RecurrentInput;
namespace Out = RecurrentOutput;
using Ids = std::vector<TensorId>;

constexpr int kFewestNodesPerStep = 4;

bool IsStoredZero(const Editor& editor, TensorId id) {
  const Graph& graph = editor.graph();
  const TensorId stored = StoredConstant(editor, id);
  return stored != kNone && graph.tensors[stored].quantization == nullptr &&
         IsAllZero(graph.tensors[stored]);
}

// Lowers one node. Each public method returns its outputs, in the order of RecurrentOutput.
class CellLowering {
 public:
  CellLowering(const Node& node, Editor& emit)
      : node_(node),
        emit_(emit),
        graph_(emit.graph()),
        cell_(node.attributes.as<RecurrentAttributes>()),
        x_(graph_.tensors[node.inputs[In::kX]]),
        time_(TimeAxisOf(node)),
        batch_(1 - time_),
        units_(graph_.tensors[node.inputs[In::kRecurrentWeights]].shape[1]),
        has_sequence_(node.output(Out::kSequence) != kNone) {}

  // The loop carries the step number, the sequence so far, the state, and what the body reads.
  Ids AsLoop() {
    Block body;
    Ids values;
    const auto carry = [&](TensorId value) {
      if (value == kNone) return kNone;
      values.push_back(value);
      return body.inputs.emplace_back(graph_.AddTensor({.name = NameOf(node_.op)}));
    };
    const TensorId outer_mask = Mask();
    const bool repeats =
        has_sequence_ && outer_mask != kNone && cell_.masked_output == MaskedOutput::kPrevious;
    const TensorId t = carry(emit_.Int(0));
    const TensorId rows = carry(has_sequence_ ? Zeros({time_, batch_}) : kNone);
    const StepState before = {carry(InitialState(In::kInitialState)),
                              carry(InitialState(In::kInitialCell)),
                              carry(repeats ? Zeros({batch_}) : kNone)};
    const TensorId x = carry(ToLoopOrder(node_.inputs[In::kX]));
    const TensorId mask = carry(ToLoopOrder(outer_mask));
    const TensorId steps = carry(x_.is_dynamic(time_) ? Size(time_) : kNone);
    Node inner = node_;
    for (const int input : {In::kInputWeights, In::kRecurrentWeights, In::kInputBias,
                            In::kRecurrentBias, In::kPeepholes}) {
      const TensorId weights = node_.input(input);
      if (weights == kNone || StoredConstant(emit_, weights) != kNone) continue;
      inner.inputs[input] = carry(weights);
      graph_.tensors[inner.inputs[input]].shape = graph_.tensors[weights].shape;
    }

    const auto place = [&](TensorId id) {
      return std::find(body.inputs.begin(), body.inputs.end(), id) - body.inputs.begin();
    };
    body.outputs = body.inputs;
    const auto update = [&](TensorId id, TensorId next) {
      if (id != kNone) body.outputs[place(id)] = next;
    };
    Emitter in_body(graph_, body.nodes);
    in_body.set_name(NameOf(node_.op));
    const auto row_of = [&](TensorId all) {
      return all == kNone ? kNone : in_body.Op(OpCode::kGather, {all, t});
    };
    const TensorId x_row = row_of(x);
    const StepState after = StepEmitter(emit_, in_body, inner, x_.shape[2], units_, false)
                                .Step(x_row, row_of(mask), before);
    update(t, in_body.Op(OpCode::kAdd, {t, in_body.Int(1)}));
    update(before.h, after.h);
    update(before.cell, after.cell);
    update(before.output, after.output);
    if (has_sequence_) {
      const TensorId start = in_body.Op(
          OpCode::kConcat, {in_body.Reshape(t, {1}), in_body.Ints({0, 0})}, AxisAttributes{0});
      const TensorId row = in_body.Reshape(after.output, {1, BatchOrAny(), units_});
      update(rows, in_body.Op(OpCode::kUpdateSlice, {rows, row, start}));
    }

    Block condition;
    Node loop{OpCode::kWhile, values};
    for (std::size_t i = 0; i < values.size(); ++i) {
      condition.inputs.push_back(graph_.AddTensor({.name = NameOf(node_.op)}));
      loop.outputs.push_back(graph_.AddTensor({.name = NameOf(node_.op)}));
    }
    Emitter in_condition(graph_, condition.nodes);
    const TensorId limit = steps == kNone ? Size(time_) : condition.inputs[place(steps)];
    condition.outputs = {in_condition.Op(OpCode::kLess, {condition.inputs[place(t)], limit})};

    const auto result = [&](TensorId id) { return id == kNone ? kNone : loop.outputs[place(id)]; };
    Ids outputs = {result(rows), result(before.h), result(before.cell)};
    for (Block* block : {&condition, &body}) {
      loop.blocks.push_back(static_cast<int>(graph_.blocks.size()));
      graph_.blocks.push_back(std::move(*block));
    }
    emit_.Add(std::move(loop));
    outputs[Out::kSequence] = SwapLayout(Reversed(outputs[Out::kSequence]));
    return outputs;
  }

  Ids AsChain() {
    const auto unpack = [&](TensorId all) {
      return all == kNone
                 ? Ids(x_.shape[time_], kNone)
                 : emit_.Ops(OpCode::kUnpack, {all}, x_.shape[time_], AxisAttributes{time_});
    };
    const Ids xs = unpack(node_.inputs[In::kX]);
    const Ids masks = unpack(Mask());
    StepState state = {InitialState(In::kInitialState), InitialState(In::kInitialCell)};
    const Ids rows = TakeSteps(xs, masks, false, state);
    return {emit_.Op(OpCode::kPack, rows, AxisAttributes{time_}), state.h, state.cell};
  }

  // Time becomes axis 1, and the batch stays before or after it, so no data moves.
  Ids AsConvolutions() {
    const int steps = x_.shape[time_];
    const auto widen = [&](TensorId id, int length, int batch, int width) {
      return emit_.Reshape(id, cell_.batch_first ? std::vector{batch, length, 1, width}
                                                 : std::vector{1, length, batch, width});
    };
    const auto slices = [&](TensorId all, int width) {
      if (all == kNone) return Ids(steps, kNone);
      const TensorId wide = widen(all, steps, BatchOrAny(), width);
      if (steps == 1) return Ids{wide};
      const TensorId size = emit_.Ints({-1, 1, -1, -1});
      Ids rows;
      for (int t = 0; t < steps; ++t) {
        rows.push_back(emit_.Op(OpCode::kSlice, {wide, emit_.Ints({0, t, 0, 0}), size}));
      }
      return rows;
    };
    // A state that the whole batch shares needs no copies: the first step broadcasts it.
    const auto initial = [&](int input) {
      const TensorId id = node_.input(input);
      if (id == kNone || IsStoredZero(emit_, id)) return kNone;
      const Tensor& state = graph_.tensors[id];
      return widen(id, 1, state.is_dynamic(0) ? -1 : state.shape[0], units_);
    };
    const auto narrow = [&](TensorId id) {
      return id == kNone ? kNone : emit_.Reshape(id, {BatchOrAny(), units_});
    };
    const Ids xs = slices(node_.inputs[In::kX], x_.shape[2]);
    const Ids masks = slices(Mask(), 1);
    StepState state = {initial(In::kInitialState), initial(In::kInitialCell)};
    const Ids rows = TakeSteps(xs, masks, true, state);
    std::vector<int> dims = {steps, steps, units_};
    dims[batch_] = BatchOrAny();
    const TensorId sequence =
        steps == 1 ? rows[0] : emit_.Op(OpCode::kConcat, rows, AxisAttributes{1});
    return {emit_.Reshape(sequence, dims), narrow(state.h), narrow(state.cell)};
  }

 private:
  // Returns the rows of the sequence.
  Ids TakeSteps(const Ids& xs, const Ids& masks, bool as_convolutions, StepState& state) {
    StepEmitter step(emit_, emit_, node_, x_.shape[2], units_, as_convolutions);
    Ids rows(xs.size());
    for (std::size_t i = 0; i < xs.size(); ++i) {
      const std::size_t t = cell_.reverse ? xs.size() - 1 - i : i;
      state = step.Step(xs[t], masks[t], state);
      rows[t] = state.output;
    }
    return rows;
  }

  int BatchOrAny() const { return x_.is_dynamic(batch_) ? -1 : x_.shape[batch_]; }

  // The size of an axis of x, as an int32 scalar.
  TensorId Size(int axis) {
    if (!x_.is_dynamic(axis)) return emit_.Int(x_.shape[axis]);
    const TensorId shape = emit_.Op(OpCode::kShape, {node_.inputs[In::kX]});
    return emit_.Op(OpCode::kStridedSlice,
                    {shape, emit_.Ints({axis}), emit_.Ints({axis + 1}), emit_.Ints({1})},
                    StridedSliceAttributes{.shrink_axis_mask = 1});
  }

  // The sizes of these axes of x, then the units, as an int32 vector.
  TensorId Dims(std::initializer_list<int> axes) {
    std::vector<int> dims;
    Ids sizes;
    for (const int axis : axes) {
      if (!x_.is_dynamic(axis)) dims.push_back(x_.shape[axis]);
      sizes.push_back(Size(axis));
    }
    dims.push_back(units_);
    sizes.push_back(emit_.Int(units_));
    return dims.size() == sizes.size() ? emit_.Ints(dims) : emit_.Op(OpCode::kPack, sizes);
  }

  // A fill rather than a constant, which for a sequence would make the file grow with the steps.
  TensorId Zeros(std::initializer_list<int> axes) {
    if (axes.size() == 1 && !x_.is_dynamic(batch_)) {
      const Shape shape = {x_.shape[batch_], units_};
      return emit_.Constant(MakeConstant(shape, std::vector<float>(shape.size())));
    }
    return emit_.Op(OpCode::kFill, {Dims(axes), emit_.Float(0)});
  }

  // [B,H], or kNone for a cell state that the op does not have.
  TensorId InitialState(int input) {
    if (input == In::kInitialCell && node_.op != OpCode::kLstm) return kNone;
    const TensorId id = node_.input(input);
    if (id == kNone) return Zeros({batch_});
    const Tensor& state = graph_.tensors[id];
    const bool shared = !state.is_dynamic(0) && state.shape[0] == 1 && BatchOrAny() != 1;
    return shared ? emit_.Op(OpCode::kBroadcastTo, {id, Dims({batch_})}) : id;
  }

  // The mask and the lengths as one bool tensor, shaped like x with one feature, or kNone.
  TensorId Mask() {
    TensorId mask = node_.input(In::kMask);
    if (TensorId lengths = node_.input(In::kLengths); lengths != kNone) {
      if (graph_.tensors[lengths].type != DType::kInt32) {
        lengths = emit_.Op(OpCode::kCast, {lengths}, TypeAttributes{DType::kInt32});
      }
      const TensorId times = emit_.Op(OpCode::kRange, {emit_.Int(0), Size(time_), emit_.Int(1)});
      const TensorId within = emit_.Op(
          OpCode::kLess, {emit_.ExpandDims(times, batch_), emit_.ExpandDims(lengths, time_)});
      mask = mask == kNone ? within : emit_.Op(OpCode::kLogicalAnd, {mask, within});
    }
    return mask == kNone ? kNone : emit_.ExpandDims(mask, 2);
  }

  TensorId ToLoopOrder(TensorId id) { return Reversed(SwapLayout(id)); }
  TensorId SwapLayout(TensorId id) {
    return id != kNone && cell_.batch_first ? emit_.Transpose(id, {1, 0, 2}) : id;
  }
  TensorId Reversed(TensorId id) {
    return id != kNone && cell_.reverse ? emit_.Op(OpCode::kReverse, {id, emit_.Ints({0})}) : id;
  }

  const Node& node_;
  Editor& emit_;
  Graph& graph_;
  RecurrentAttributes cell_;
  Tensor x_;
  int time_;  // The axes of x.
  int batch_;
  int units_;
  bool has_sequence_;
};

bool NeedsLowering(const Graph& graph, const Node& node, const KeepsCell& keep) {
  return IsRecurrent(node.op) && (keep == nullptr || !keep(graph, node));
}

bool HasDynamicSteps(const Graph& graph, const KeepsCell& keep) {
  for (const Block& block : graph.blocks) {
    for (const Node& node : block.nodes) {
      if (IsUnchecked(graph, node)) continue;
      if (NeedsLowering(graph, node, keep) &&
          graph.tensors[node.inputs[In::kX]].is_dynamic(TimeAxisOf(node))) {
        return true;
      }
      if (node.op != OpCode::kScan) continue;
      if (graph.tensors[node.inputs[node.attributes.as<ScanAttributes>().carried]].is_dynamic(0))
        return true;
    }
  }
  return false;
}

// Makes dynamic just those input axes that `is_dynamic(input, axis)` picks among the present ones.
template <class Pick>
Status KeepDynamic(Graph& graph, const Pick& is_dynamic) {
  for (int i = 0; i < graph.input_count(); ++i) {
    Tensor& input = graph.tensors[graph.main().inputs[i]];
    for (int axis = 0; axis < input.shape.rank(); ++axis) {
      if (!is_dynamic(i, axis)) input.dynamic_axes &= ~(1U << axis);
    }
  }
  return InferShapes(graph, Float32Ops());
}

// Fixes at their present sizes the input axes that a number of steps follows. Axes of one name, or
// without names of one position, only vary together.
Status FixSteps(Graph& graph, const KeepsCell& keep) {
  const auto group_of = [&](int input, int axis) {
    const bool named = input < std::ssize(graph.file.inputs) &&
                       axis < std::ssize(graph.file.inputs[input].dim_names) &&
                       !graph.file.inputs[input].dim_names[axis].empty();
    return named ? graph.file.inputs[input].dim_names[axis] : Format("%d", axis);
  };
  for (int i = 0; i < graph.input_count() && HasDynamicSteps(graph, keep); ++i) {
    const Tensor input = graph.tensors[graph.main().inputs[i]];
    for (int axis = 0; axis < input.shape.rank(); ++axis) {
      if (!input.is_dynamic(axis)) continue;
      const std::string group = group_of(i, axis);
      Graph trial = graph;
      RONDO_TRY(KeepDynamic(trial, [&](int j, int other) { return group_of(j, other) == group; }));
      if (!HasDynamicSteps(trial, keep)) continue;
      if (i < std::ssize(graph.file.inputs) && (graph.file.inputs[i].unsettled_axes >> axis & 1)) {
        return InvalidArgument(
            "unrolling needs the number of steps, but axis %d of input '%s' is dynamic; give the "
            "input's shape",
            axis, input.name.c_str());
      }
      RONDO_TRY(KeepDynamic(graph, [&](int j, int other) { return group_of(j, other) != group; }));
      graph.notes.push_back(Format("unrolling fixed axis %d of input '%s' at %d", axis,
                                   input.name.c_str(), input.shape[axis]));
    }
  }
  return {};
}

}  // namespace

Status LowerRecurrent(Graph& graph, Lowering lowering, const KeepsCell& keep) {
  if (lowering != Lowering::kLoop) {
    RONDO_TRY(FixSteps(graph, keep));
    RONDO_TRY(LowerScans(graph, lowering));
  }
  std::int64_t unrolled_steps = 0;
  return LowerNodes(graph, [&](const Node& node, Editor& emit) -> Result<Ids> {
    if (!NeedsLowering(graph, node, keep)) return Ids();
    const Tensor& x = graph.tensors[node.inputs[In::kX]];
    if (x.type != DType::kFloat32) {
      return Unsupported("it computes in %s, and only float cells can be lowered", NameOf(x.type));
    }
    if (x.shape.size() == 0) return Unsupported("it has an empty input");
    if (lowering == Lowering::kLoop) return CellLowering(node, emit).AsLoop();
    unrolled_steps += x.shape[TimeAxisOf(node)];
    if (x.is_dynamic(TimeAxisOf(node)) || unrolled_steps * kFewestNodesPerStep > kMaxNodes) {
      return Unsupported("its steps are not fixed, or are too many to unroll; use a loop");
    }
    CellLowering cell(node, emit);
    return lowering == Lowering::kUnrolled ? cell.AsChain() : cell.AsConvolutions();
  });
}

}  // namespace rondo
