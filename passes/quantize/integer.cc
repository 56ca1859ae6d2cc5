#include "passes/quantize/integer.h"

#include <map>
#include <utility>

#include "ops/graph/editor.h"
#include "ops/merged_activation.h"
#include "passes/canonical/master_weights.h"
#include "passes/lower/nodes.h"
#include "passes/predicates.h"
#include "passes/quantize/quantize.h"

namespace rondo {
namespace {

using enum OpCode;
using Grid = std::shared_ptr<const Quantization>;

constexpr float kStateScale = 0x1p-15F;
constexpr float kGruBiasScale = 0x1p-16F;
// Sixteen bits can spare one for inputs beyond those that calibration saw.
constexpr float kHeadroom = 2;
// A range of nothing but zero still needs a scale.
constexpr float kLeastSpan = 1e-6F;

Grid GridOf(float scale, int zero_point = 0) {
  return std::make_shared<const Quantization>(Quantization{{scale}, {zero_point}});
}

Grid Int8Grid(const ValueRange& range) {
  const float low = std::min(range.low, 0.0F);
  const float scale = std::max(std::max(range.high, 0.0F) - low, kLeastSpan) / 255;
  return GridOf(scale, static_cast<int>(std::lround(-low / scale)) - 128);
}

float MagnitudeOf(const ValueRange& range) { return std::max(-range.low, range.high); }

// A layer with weights, whose integer kernel ends in a table.
bool IsIntegerLayer(OpCode op) {
  return TraitsOf(op).role(1) == Role::kWeights && TraitsOf(op).activation_input >= 0;
}

// Walks the nodes once. A float tensor may get counterparts in codes, and is itself computed only
// if something needs it.
class IntegerRewriter {
 public:
  IntegerRewriter(Graph& graph, std::span<const ValueRange> ranges)
      : graph_(graph), values_(graph.tensors.size()), editor_(graph) {
    for (TensorId id = 0; id < std::ssize(values_); ++id) {
      Value& value = values_[id];
      if (id < std::ssize(ranges)) value.range = ranges[id];
      if (!tensor(id).is_constant() || tensor(id).type != DType::kFloat32) continue;
      for (const float element : tensor(id).values<float>()) value.range.Include(element);
    }
  }

  Result<int> Run() {
    for (const Node& node : graph_.main().nodes) {
      editor_.EmitAt(node);
      RONDO_TRY(Visit(node));
    }
    editor_.EmitAtEnd(0);
    for (const TensorId id : graph_.main().outputs) NeedReal(id);
    editor_.Commit();
    return layers_;
  }

 private:
  struct Value {
    ValueRange range;
    TensorId result = kNone;  // The codes that an integer node gives in its place.
    TensorId int8 = kNone;    // Copies, made when first needed.
    TensorId int16 = kNone;
    bool dequantized = false;
  };

  const Tensor& tensor(TensorId id) const { return graph_.tensors[id]; }
  bool IsInteger(TensorId id) const { return id != kNone && values_[id].result != kNone; }
  bool IsKnown(TensorId id) const { return id != kNone && values_[id].range.is_known(); }
  bool IsStoredOrAbsent(TensorId id) const {
    return id == kNone || StoredConstant(editor_, id) != kNone;
  }

  Status Visit(const Node& node) {
    const TensorId x = node.input(0);
    if (node.op == kGru && FitsIntegerGru(node)) return EmitGru(node);
    const bool known = node.outputs.size() == 1 && IsKnown(node.outputs[0]);
    if (known && IsIntegerLayer(node.op) && IsKnown(x) && IsStoredOrAbsent(node.inputs[1]) &&
        IsStoredOrAbsent(node.input(2))) {
      return EmitLayer(node);
    }
    if (IsInteger(x) && (KindOf(node.op) == OpKind::kView || IsOneOf(node.op, {kShape, kTile}))) {
      Emit(node, {values_[x].result}, tensor(values_[x].result));
    } else if (!known || !EmitFollower(node)) {
      for (const TensorId id : node.inputs) NeedReal(id);
    }
    return {};
  }

  // Ops that are not worth a QUANTIZE, but keep what is integer so.
  bool EmitFollower(const Node& node) {
    const TensorId y = node.outputs[0];
    if (IsOneOf(node.op, {kAdd, kSub, kMul, kConcat})) {
      const auto usable = [&](TensorId id) {
        return IsKnown(id) && (IsInteger(id) || tensor(id).is_constant());
      };
      if (!std::all_of(node.inputs.begin(), node.inputs.end(), usable) ||
          std::none_of(node.inputs.begin(), node.inputs.end(),
                       [&](TensorId id) { return IsInteger(id); })) {
        return false;
      }
      return EmitJoin(node);
    }
    if (!IsInteger(node.input(0)) || !IsKnown(node.inputs[0])) return false;
    if (TraitsOf(node.op).family == Family::kPool) {
      const TensorId x = values_[node.inputs[0]].result;
      Emit(node, {x}, tensor(x));
      return true;
    }
    if (!IsOneOf(node.op, {kSoftmax, kMean}) && !UnaryFunctionOf({graph_.tensors, node}))
      return false;
    const TensorId x = Int8(node.inputs[0]);
    // The first three are the scales that TFLite's kernels demand.
    const Grid grid = IsOneOf(node.op, {kSoftmax, kLogistic}) ? GridOf(0x1p-8F, -128)
                      : node.op == kTanh                      ? GridOf(0x1p-7F)
                                                              : Int8Grid(values_[y].range);
    Emit(node, {x}, {.type = DType::kInt8, .quantization = grid});
    return true;
  }

  bool EmitJoin(const Node& node) {
    const auto is_state = [&](TensorId id) {
      return IsInteger(id) && tensor(values_[id].result).type == DType::kInt16;
    };
    // The two directions of a GRU stay as exact as they are.
    const bool states =
        node.op == kConcat && std::all_of(node.inputs.begin(), node.inputs.end(), is_state);
    const Grid grid = states ? GridOf(kStateScale) : ResultGrid(node.outputs[0]);
    std::vector<TensorId> inputs;
    for (const TensorId id : node.inputs) {
      const TensorId codes = IsInteger(id) ? values_[id].result : id;
      inputs.push_back(states               ? codes
                       : node.op == kConcat ? Quantize(codes, DType::kInt8, grid)
                                            : Int8(id));
    }
    Emit(node, inputs, {.type = states ? DType::kInt16 : DType::kInt8, .quantization = grid});
    return true;
  }

  Status EmitLayer(const Node& node) {
    std::vector<TensorId> inputs = {Int8(node.inputs[0])};
    const float x_scale = tensor(inputs[0]).quantization->scales[0];
    const int axis = OutputAxisOf(node, 1, tensor(node.inputs[1]).shape.rank());
    RONDO_ASSIGN(inputs.emplace_back(), Weights(node.inputs[1], axis));
    if (node.input(2) != kNone) {
      RONDO_ASSIGN(inputs[1], WithRoomForBias(inputs[1], node.inputs[2], x_scale));
      Quantization grid = *tensor(inputs[1]).quantization;
      for (float& scale : grid.scales) scale *= x_scale;
      grid.axis = 0;
      RONDO_ASSIGN(inputs.emplace_back(),
                   Bias(node.inputs[2], std::make_shared<const Quantization>(std::move(grid))));
    }
    Emit(node, inputs, {.type = DType::kInt8, .quantization = ResultGrid(node.outputs[0])});
    ++layers_;
    return {};
  }

  // A bias counts in products of the two scales, and must fit 32 bits even where the weights have
  // all but died.
  Result<TensorId> WithRoomForBias(TensorId weights, TensorId bias, float x_scale) {
    RONDO_ASSIGN(const Tensor values, Widened(tensor(StoredConstant(editor_, bias))));
    Quantization grid = *tensor(weights).quantization;
    for (std::size_t i = 0; i < grid.scales.size(); ++i) {
      grid.scales[i] =
          std::max(grid.scales[i], std::abs(values.values<float>()[i]) * 0x1p-24F / x_scale);
    }
    if (grid == *tensor(weights).quantization) return weights;
    Tensor like = tensor(weights);
    like.quantization = std::make_shared<const Quantization>(std::move(grid));
    RONDO_ASSIGN(const Tensor wide, Widened(tensor(weights)));
    RONDO_ASSIGN(Tensor coarser, Requantized(wide, like));
    return graph_.AddTensor(std::move(coarser));
  }

  bool FitsIntegerGru(const Node& node) const {
    const auto cell = node.attributes.as<RecurrentAttributes>();
    const RecurrentAttributes usual;
    for (int i = RecurrentInput::kInputWeights; i <= RecurrentInput::kRecurrentBias; ++i) {
      if (!IsStoredOrAbsent(node.input(i))) return false;
    }
    const TensorId initial = node.input(RecurrentInput::kInitialState);
    return cell.gate == usual.gate && cell.candidate == usual.candidate && !(cell.clip > 0) &&
           IsKnown(node.inputs[0]) &&
           (initial == kNone || (IsKnown(initial) && MagnitudeOf(values_[initial].range) <= 1));
  }

  Status EmitGru(const Node& node) {
    namespace In = RecurrentInput;
    std::vector<TensorId> inputs = node.inputs;
    Value& x = values_[inputs[In::kX]];
    if (x.result == kNone && x.int16 == kNone) {
      const float limit = std::max(kHeadroom * MagnitudeOf(x.range), kLeastSpan);
      x.int16 = Quantize(inputs[In::kX], DType::kInt16, GridOf(limit / 32767));
    }
    inputs[In::kX] = x.result != kNone ? x.result : x.int16;
    for (const int i : {In::kInputWeights, In::kRecurrentWeights}) {
      RONDO_ASSIGN(inputs[i], Weights(inputs[i], 0));
    }
    for (const int i : {In::kInputBias, In::kRecurrentBias}) {
      if (node.input(i) == kNone) continue;
      RONDO_ASSIGN(inputs[i], Bias(inputs[i], GridOf(kGruBiasScale)));
    }
    const Tensor state = {.type = DType::kInt16, .quantization = GridOf(kStateScale)};
    if (const TensorId h = node.input(In::kInitialState); h != kNone) {
      inputs[In::kInitialState] =
          Quantize(IsInteger(h) ? values_[h].result : h, state.type, state.quantization);
    }
    Emit(node, inputs, state);
    ++layers_;
    return {};
  }

  Result<TensorId> Weights(TensorId id, int axis) {
    const TensorId stored = StoredConstant(editor_, id);
    const auto [entry, is_new] = weights_.try_emplace({stored, axis}, kNone);
    if (is_new) {
      Result<Tensor> codes = ToInt8(tensor(stored), axis);
      RONDO_TRY(WithContext(codes.status(), "cannot quantise '%s'", tensor(stored).name.c_str()));
      entry->second = graph_.AddTensor(*std::move(codes));
    }
    return entry->second;
  }

  Result<TensorId> Bias(TensorId id, Grid grid) {
    RONDO_ASSIGN(Tensor wide, Widened(tensor(StoredConstant(editor_, id))));
    wide.shape = {static_cast<int>(wide.shape.size())};
    RONDO_ASSIGN(Tensor codes, Requantized(wide, {.name = wide.name,
                                                  .type = DType::kInt32,
                                                  .quantization = std::move(grid)}));
    return graph_.AddTensor(std::move(codes));
  }

  // If a result only goes into a clamp, no code is spent on what that cuts off.
  Grid ResultGrid(TensorId id) const {
    const bool one_reader = editor_.use_count(id) == 1 && !editor_.is_output(id);
    const Node* reader = one_reader ? editor_.readers(id)[0] : nullptr;
    const bool clamped = reader != nullptr && IsClamp(reader->op) && IsKnown(reader->output(0));
    return Int8Grid(values_[clamped ? reader->outputs[0] : id].range);
  }

  TensorId Int8(TensorId id) {
    Value& value = values_[id];
    if (value.result != kNone && tensor(value.result).type == DType::kInt8) return value.result;
    if (value.int8 == kNone) {
      value.int8 =
          Quantize(value.result != kNone ? value.result : id, DType::kInt8, Int8Grid(value.range));
    }
    return value.int8;
  }

  TensorId Quantize(TensorId id, DType type, const Grid& grid) {
    const Tensor from = tensor(id);
    if (from.type == type && *from.quantization == *grid) return id;
    const Tensor like = {
        .name = from.name, .type = type, .shape = from.shape, .quantization = grid};
    if (from.is_constant()) {
      if (Result<Tensor> codes = Requantized(from, like); codes.ok())
        return graph_.AddTensor(*std::move(codes));
    }
    const TensorId codes = graph_.AddTensor(like);
    editor_.Add({kQuantize, {id}, {codes}, TypeAttributes{type}});
    return codes;
  }

  void NeedReal(TensorId id) {
    if (IsInteger(id) && !std::exchange(values_[id].dequantized, true))
      editor_.Add({kDequantize, {values_[id].result}, {id}});
  }

  // The node with other leading inputs. Its float outputs become codes of the kind that `like` has.
  void Emit(Node node, const std::vector<TensorId>& inputs, const Tensor& like) {
    std::copy(inputs.begin(), inputs.end(), node.inputs.begin());
    Tensor codes = {.type = like.type, .quantization = like.quantization};
    for (TensorId& id : node.outputs) {
      if (id == kNone || tensor(id).type != DType::kFloat32) continue;
      codes.name = tensor(id).name;
      codes.shape = tensor(id).shape;
      values_[id].result = graph_.AddTensor(codes);
      id = values_[id].result;
    }
    editor_.Add(std::move(node));
  }

  Graph& graph_;
  std::vector<Value> values_;  // Indexed by the tensors that there were at first.
  std::map<std::pair<TensorId, int>, TensorId> weights_;  // By stored constant and axis.
  Editor editor_;
  int layers_ = 0;
};

}  // namespace

std::vector<TensorId> ObserveRanges(Graph& graph) {
  Block& main = graph.main();
  std::vector<TensorId> computed = main.inputs;
  for (const Node& node : main.nodes)
    computed.insert(computed.end(), node.outputs.begin(), node.outputs.end());
  Emitter emit(graph, main.nodes);
  std::vector<TensorId> observed;
  std::vector<TensorId> extremes;
  for (const TensorId id : computed) {
    if (id == kNone || graph.tensors[id].type != DType::kFloat32 ||
        graph.tensors[id].shape.size() == 0)
      continue;
    const TensorId flat = emit.Reshape(id, {-1});
    for (const OpCode op : {kReduceMin, kReduceMax}) {
      extremes.push_back(emit.Op(op, {flat, emit.Ints({0})}, ReduceAttributes{.keep_dims = true}));
      observed.push_back(id);
    }
  }
  main.outputs.erase(main.outputs.begin(), main.outputs.begin() + graph.output_count());
  main.outputs.insert(main.outputs.begin(), extremes.begin(), extremes.end());
  graph.file.outputs.assign(extremes.size(), {});
  return observed;
}

Result<int> QuantizeToIntegers(Graph& graph, std::span<const ValueRange> ranges) {
  return IntegerRewriter(graph, ranges).Run();
}

}  // namespace rondo
