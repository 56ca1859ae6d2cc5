// GRU, LSTM and RNN, as one node for each of their D directions.
//
//            X        initial state, Y_h   Y
// layout 0   [T,B,F]  [D,B,H]              [T,D,B,H]
// layout 1   [B,T,F]  [B,D,H]              [B,T,D,H]
//
// W is [D,G H,F], R is [D,G H,H], and B holds both biases as [D,2 G H].
//
// onnxruntime's DynamicQuantizeLSTM has codes for W and R, with their last two axes exchanged, and
// a scale and a zero point for each of [D] or [D,G H]. It rounds all of X at once, and the state in
// each step.

#include <strings.h>

#include <algorithm>

#include "loaders/onnx/cell.h"
#include "loaders/onnx/codes.h"
#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

enum Operand : int {
  kX,
  kW,
  kR,
  kB,
  kLengths,
  kInitialH,
  kInitialC,
  kP,
  kWScale,
  kWZeroPoint,
  kRScale,
  kRZeroPoint
};

// Each function takes the next unused alpha and beta, if it has a use for them.
std::vector<Activation> ActivationsOf(NodeReader& node) {
  const std::vector<float> alphas = node.Floats("activation_alpha");
  const std::vector<float> betas = node.Floats("activation_beta");
  std::size_t next_alpha = 0;
  std::size_t next_beta = 0;
  const auto take = [](const std::vector<float>& values, std::size_t& next,
                       std::optional<float> fallback) {
    return !fallback ? 0 : next < values.size() ? values[next++] : *fallback;
  };
  std::vector<Activation> activations;
  for (const std::string& name : node.Strings("activations")) {
    const auto* known = std::find_if(
        std::begin(kCellActivations), std::end(kCellActivations),
        [&](const CellActivation& entry) { return strcasecmp(entry.name, name.c_str()) == 0; });
    if (known == std::end(kCellActivations)) {
      Refuse(Unsupported("the activation '%s' is not supported", name.c_str()));
    }
    const Activation activation = {known->kind, take(alphas, next_alpha, known->alpha),
                                   take(betas, next_beta, known->beta)};
    const bool linear = activation == Activation{ActivationKind::kAffine, 1, 0};
    activations.push_back(linear ? Activation{} : activation);
  }
  return activations;
}

// One set of attributes per direction.
std::vector<RecurrentAttributes> CellsOf(NodeReader& node, OpCode op) {
  const std::string direction = node.String("direction", "forward");
  if (direction != "forward" && direction != "reverse" && direction != "bidirectional") {
    Refuse(InvalidFile("direction is '%s'", direction.c_str()));
  }
  const std::int64_t layout = node.Int("layout", 0);
  if (layout != 0 && layout != 1) Refuse(InvalidFile("layout must be 0 or 1"));
  RecurrentAttributes cell{.clip = node.Float("clip", 0), .batch_first = layout == 1};
  if (node.Has("clip") && !(cell.clip > 0)) Refuse(InvalidFile("clip must be positive"));
  if (op == kGru) cell.reset_after = node.Flag("linear_before_reset");
  if (op == kLstm && node.Flag("input_forget")) cell.coupling = GateCoupling::kForgetFromInput;
  std::vector<RecurrentAttributes> cells(direction == "bidirectional" ? 2 : 1, cell);
  cells.back().reverse = direction != "forward";

  const std::vector<Activation> activations = ActivationsOf(node);
  if (activations.empty()) return cells;
  const std::size_t each = op == kRnn ? 1 : op == kGru ? 2 : 3;
  // An RNN's default lists two, whatever its direction.
  if (activations.size() != each * cells.size() && !(op == kRnn && activations.size() == 2)) {
    Refuse(
        InvalidFile("has %zu activations, expected %zu", activations.size(), each * cells.size()));
  }
  auto next = activations.begin();
  for (RecurrentAttributes& attributes : cells) {
    if (op != kRnn) attributes.gate = *next++;
    attributes.candidate = *next++;
    if (op == kLstm) attributes.output = *next++;
  }
  return cells;
}

// An operand's part for each direction, or kNone for each if it is absent.
Ids PerDirection(Builder& b, TensorId x, const char* name, int rank, int axis, int directions) {
  if (x == kNone) return Ids(directions, kNone);
  const Shape shape = b.ExampleShape(x);
  if (shape.rank() != rank || shape[axis] != directions) {
    Refuse(InvalidFile("%s is %s, expected a rank of %d with %d directions on axis %d", name,
                       shape.ToString().c_str(), rank, directions, axis));
  }
  if (directions == 1) return {b.Squeeze(x, axis)};
  return b.Ops(kUnpack, {x}, directions, AxisAttributes{axis});
}

// The two biases. Where a node joins them they are taken from it, and computed zeros are no bias.
Ids Halves(Builder& b, TensorId biases) {
  const Node* join = b.Producer(biases);
  if (join == nullptr || join->op != kConcat || join->inputs.size() != 2 ||
      b.ExampleShape(join->inputs[0]) != b.ExampleShape(join->inputs[1])) {
    return b.Ops(kSplit, {biases}, 2);
  }
  Ids halves = join->inputs;
  for (TensorId& half : halves) {
    if (b.IsZeros(half) && !b.IsStored(half)) half = kNone;
  }
  return halves;
}

// Takes blocks of `units` rows in the given order.
TensorId Reorder(Builder& b, TensorId x, std::span<const int> blocks, int units) {
  if (x == kNone) return kNone;
  const int found = b.ExampleShape(x)[0];
  if (found != units * std::ssize(blocks)) {
    Refuse(InvalidFile("an operand has %d rows, expected %zu for each of %d units", found,
                       blocks.size(), units));
  }
  std::vector<int> rows;
  for (const int block : blocks) {
    for (int unit = 0; unit < units; ++unit) rows.push_back(block * units + unit);
  }
  return b.Op(kGather, {x, b.Ints(rows)});
}

// A sequence of no steps ends in a state of zeros, as in onnxruntime, and not in its initial one.
TensorId ZeroIfEmpty(Builder& b, TensorId state, TensorId lengths) {
  if (lengths == kNone) return state;
  const std::optional<Int64s> fixed = b.ConstantInts(lengths);
  if (fixed && std::count(fixed->begin(), fixed->end(), 0) == 0) return state;
  const TensorId has_steps = b.Op(kGreater, {lengths, b.Scalar(0, b.Type(lengths))});
  return b.Op(kSelect, {b.Unsqueeze(has_steps, 1), state, b.Scalar(0)});
}

// W or R for each direction, as [G H,inputs]. Codes are on a grid of whole numbers for now, so that
// they stay narrow while they are moved.
Ids MatricesOf(Builder& b, NodeReader& node, Operand operand, int directions, bool coded) {
  TensorId x = node.Input(operand);
  if (coded) {
    if (!b.IsStored(x) || SizeOf(b.Type(x)) != 1)
      Refuse(Unsupported("W and R must be stored codes of 8 bits"));
    x = b.Rearrange(Dequantize(b, x, {b.Scalar(1)}), {0, 2, 1});
  }
  return PerDirection(b, x, operand == kW ? "W" : "R", 3, 0, directions);
}

// Such a matrix, in our order of gates, on its own grid.
TensorId OnStatedGrid(Builder& b, NodeReader& node, TensorId matrix, Operand scale, int direction,
                      int units) {
  const auto own = [&](int operand) {
    const TensorId part = b.Op(kGather, {node.Input(operand), b.Long(direction)});
    return b.Rank(part) == 0 ? part : Reorder(b, part, kLstmGates, units);
  };
  return Dequantize(b, b.StoredConstant(matrix), {own(scale), own(scale + 1), 0},
                    scale == kRScale ? InputRounding::kAsymmetric : InputRounding::kExact);
}

Ids ReadRecurrent(Builder& b, NodeReader& node, OpCode op) {
  const std::vector<RecurrentAttributes> cells = CellsOf(node, op);
  const int directions = static_cast<int>(cells.size());
  const int state_axis = cells[0].batch_first ? 1 : 0;
  const bool coded = node.op_type() == "DynamicQuantizeLSTM";
  const TensorId x = coded ? b.Op(kDynamicFakeQuant, {node.Input(kX)}) : node.Input(kX);
  const Ids w = MatricesOf(b, node, kW, directions, coded);
  const Ids r = MatricesOf(b, node, kR, directions, coded);
  const Ids biases = PerDirection(b, node.OptionalInput(kB), "B", 2, 0, directions);
  const Ids peepholes = PerDirection(b, node.OptionalInput(kP), "P", 2, 0, directions);
  const Ids h =
      PerDirection(b, node.OptionalInput(kInitialH), "initial_h", 3, state_axis, directions);
  const Ids c =
      PerDirection(b, node.OptionalInput(kInitialC), "initial_c", 3, state_axis, directions);
  const int units = b.ExampleShape(r[0]).back();
  if (node.Int("hidden_size", units) != units) {
    Refuse(InvalidFile("hidden_size is not the %d units of R", units));
  }
  if (b.ExampleShape(r[0])[0] < units)
    Refuse(InvalidFile("R has fewer rows than its %d units", units));

  const int output_count = op == kLstm ? 3 : 2;
  std::vector<Ids> parts(output_count);
  for (int d = 0; d < directions; ++d) {
    namespace in = RecurrentInput;
    Ids inputs(in::kCount, kNone);
    inputs[in::kX] = x;
    inputs[in::kInputWeights] = w[d];
    inputs[in::kRecurrentWeights] = r[d];
    if (biases[d] != kNone) {
      const Ids halves = Halves(b, biases[d]);
      inputs[in::kInputBias] = halves[0];
      inputs[in::kRecurrentBias] = halves[1];
    }
    inputs[in::kLengths] = node.OptionalInput(kLengths);
    // Exporters build a state of zeros from the input's shape.
    if (h[d] != kNone && !b.IsZeros(h[d])) inputs[in::kInitialState] = h[d];
    if (c[d] != kNone && !b.IsZeros(c[d])) inputs[in::kInitialCell] = c[d];
    if (op == kLstm) {
      for (int i = in::kInputWeights; i <= in::kRecurrentBias; ++i) {
        inputs[i] = Reorder(b, inputs[i], kLstmGates, units);
      }
      inputs[in::kPeepholes] = Reorder(b, peepholes[d], kLstmPeepholes, units);
    }
    if (coded) {
      inputs[in::kInputWeights] =
          OnStatedGrid(b, node, inputs[in::kInputWeights], kWScale, d, units);
      inputs[in::kRecurrentWeights] =
          OnStatedGrid(b, node, inputs[in::kRecurrentWeights], kRScale, d, units);
    }
    while (inputs.back() == kNone) inputs.pop_back();
    const bool has_initial = std::ssize(inputs) > in::kInitialState;
    Ids outputs = b.Ops(op, inputs, output_count, cells[d]);
    for (int i = RecurrentOutput::kState; has_initial && i < output_count; ++i)
      outputs[i] = ZeroIfEmpty(b, outputs[i], node.OptionalInput(kLengths));
    for (int i = 0; i < output_count; ++i) parts[i].push_back(outputs[i]);
  }

  Ids outputs;
  for (int i = 0; i < output_count; ++i) {
    const int axis = i == RecurrentOutput::kSequence ? state_axis + 1 : state_axis;
    outputs.push_back(directions == 1 ? b.Unsqueeze(parts[i][0], axis)
                                      : b.Op(kPack, parts[i], AxisAttributes{axis}));
  }
  return outputs;
}

template <OpCode op>
Ids Recurrent(Builder& b, NodeReader& node) {
  return ReadRecurrent(b, node, op);
}

constexpr Translation kRecurrentTranslations[] = {
    {"GRU", 6, &Recurrent<kGru>},
    {"LSTM", 8, &Recurrent<kLstm>},
    {"RNN", 6, &Recurrent<kRnn>},
    {"com.microsoft.DynamicQuantizeLSTM", 12, &Recurrent<kLstm>},
};

}  // namespace

std::span<const Translation> RecurrentTranslations() { return kRecurrentTranslations; }

}  // namespace rondo::onnx
