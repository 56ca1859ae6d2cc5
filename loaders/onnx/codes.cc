#include "loaders/onnx/codes.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "loaders/onnx/node_reader.h"
#include "ops/common/element.h"
#include "ops/elementwise/fake_quant.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

// More nodes than any quantiser puts between the codes and their reader.
constexpr int kMostMovesOfCodes = 32;

bool HasOneEntry(const Builder& b, TensorId id) {
  return id == kNone || b.ExampleShape(id).size() == 1;
}

bool IsPerTensor(const Builder& b, const Grid& grid) {
  return HasOneEntry(b, grid.scale) && HasOneEntry(b, grid.zero_point);
}

bool IsFixed(const Builder& b, const Grid& grid) {
  return b.HasFixedValue(grid.scale) &&
         (grid.zero_point == kNone || b.HasFixedValue(grid.zero_point));
}

// Of a fixed scale or zero point.
std::vector<float> EntriesOf(const Builder& b, TensorId id) {
  if (id == kNone) return {0};
  const Tensor& tensor = b.Example(id);
  std::vector<float> entries(tensor.shape.size());
  for (std::size_t i = 0; i < entries.size(); ++i)
    entries[i] = LoadReal<float>(tensor.data.data(), tensor.type, static_cast<std::ptrdiff_t>(i));
  return entries;
}

// The real values of these codes, if they are known on this grid. Otherwise kNone.
TensorId KnownReals(const Builder& b, TensorId codes, const Grid& grid) {
  const Decoding known = b.DecodingOf(codes);
  if (known.reals == kNone) return kNone;
  const bool same = (known.scale == grid.scale && known.zero_point == grid.zero_point) ||
                    (IsFixed(b, grid) && IsFixed(b, {known.scale, known.zero_point}) &&
                     EntriesOf(b, known.scale) == EntriesOf(b, grid.scale) &&
                     EntriesOf(b, known.zero_point) == EntriesOf(b, grid.zero_point));
  return same && (IsPerTensor(b, grid) || known.axis == grid.axis) ? known.reals : kNone;
}

// The scale and the zero point as floats that broadcast against x. The zero point may be kNone.
std::pair<TensorId, TensorId> AlignGrid(Builder& b, TensorId x, const Grid& grid) {
  const int rank = b.Rank(x);
  const auto align = [&](TensorId id) {
    if (id == kNone || b.IsZeros(id)) return kNone;
    id = b.Cast(id, DType::kFloat32);
    if (HasOneEntry(b, id)) return b.ToScalar(id);
    if (grid.block_size == 0 && b.Rank(id) > 1) return id;
    const int axis = Require(ResolveAxis(grid.axis, rank));
    if (grid.block_size == 0) return b.Rearrange(id, AlongAxis(rank, axis));
    const TensorId blocks = b.Op(kDiv, {b.Iota(b.Dim(x, axis)), b.Longs({grid.block_size})});
    return b.Op(kGather, {id, blocks}, GatherAttributes{axis});
  };
  if (grid.block_size < 0) Refuse(InvalidFile("block_size is negative"));
  const TensorId scale = align(grid.scale);
  if (scale == kNone) Refuse(InvalidFile("its scale is 0"));
  if (b.IsStored(grid.scale) &&
      !std::ranges::all_of(EntriesOf(b, grid.scale), [](float one) { return std::isfinite(one); }))
    Refuse(InvalidFile("its scale is not finite"));
  return {scale, align(grid.zero_point)};
}

// kNone if the grid is not one that a constant can have.
TensorId NarrowConstant(Builder& b, TensorId codes, const Grid& grid, InputRounding rounding) {
  if (!b.IsStored(codes) || !IsFixed(b, grid) || grid.block_size != 0) return kNone;
  for (const TensorId id : {grid.scale, grid.zero_point}) {
    if (!HasOneEntry(b, id) && b.Rank(id) != 1) return kNone;
  }
  if (b.IsZeros(grid.scale)) Refuse(InvalidFile("its scale is 0"));
  Quantization quantization{.scales = EntriesOf(b, grid.scale), .input_rounding = rounding};
  if (grid.zero_point != kNone && !b.IsZeros(grid.zero_point)) {
    const Int64s zero_points = IntsOf(b.Example(b.Cast(grid.zero_point, DType::kInt32)));
    quantization.zero_points.assign(zero_points.begin(), zero_points.end());
  } else {
    quantization.zero_points = {0};
  }
  auto& [scales, zero_points, axis, unused] = quantization;
  if (!std::ranges::all_of(scales, IsStorableScale) ||
      !std::ranges::all_of(zero_points, IsStorableZeroPoint))
    return kNone;
  if (zero_points.size() == 1) zero_points.resize(scales.size(), int{zero_points[0]});
  if (scales.size() == 1) scales.resize(zero_points.size(), float{scales[0]});
  if (scales.size() > 1) axis = Require(ResolveAxis(grid.axis, b.Rank(codes)));
  Tensor narrow = b.Example(codes);
  narrow.quantization = std::make_shared<Quantization>(std::move(quantization));
  return b.Constant(std::move(narrow));
}

// Moving codes, or taking their largest, gives the codes of the same op on the reals. So if `x`
// comes that way from codes of this type whose reals are at hand, those nodes are made again on
// the reals. Otherwise this gives kNone.
TensorId MoveRealsInstead(Builder& b, TensorId x, DType type, const Grid& grid, int moves = 0) {
  if (b.Type(x) == type) {
    if (b.IsStored(x)) return Dequantize(b, x, grid);
    if (const TensorId reals = KnownReals(b, x, grid); reals != kNone) return reals;
  }
  if (b.Producer(x) == nullptr || moves == kMostMovesOfCodes) return kNone;
  if (const auto [before, map] = b.RearrangedFrom(x); before != kNone) {
    const TensorId reals = MoveRealsInstead(b, before, type, grid, moves + 1);
    return reals == kNone ? kNone : b.Rearrange(reals, map);
  }
  Node node = *b.Producer(x);
  const bool pools = node.op == kMaxPool && IsFixed(b, grid) && EntriesOf(b, grid.scale)[0] > 0;
  const bool casts = node.op == kCast && (b.Type(x) == type || IsReal(b.Type(x)));
  if (KindOf(node.op) != OpKind::kView && node.op != kGather && node.op != kPad && !pools && !casts)
    return kNone;
  const TensorId source = MoveRealsInstead(b, node.inputs[0], type, grid, moves + 1);
  if (source == kNone || casts) return source;
  node.inputs[0] = source;
  if (node.op == kPad && node.attributes.as<PadAttributes>().mode == PadMode::kConstant) {
    const TensorId code = node.input(2) == kNone ? b.Scalar(0) : node.inputs[2];
    const auto [scale, zero_point] = AlignGrid(b, x, grid);
    TensorId steps = b.Cast(code, DType::kFloat32);
    if (zero_point != kNone) steps = b.Op(kSub, {steps, zero_point});
    node.inputs = {source, node.inputs[1], b.Bake(b.Op(kMul, {steps, scale}))};
  }
  const auto output = std::find(node.outputs.begin(), node.outputs.end(), x) - node.outputs.begin();
  if (node.op == kMaxPool) return b.Op(node.op, node.inputs, node.attributes);
  return b.Ops(node.op, node.inputs, static_cast<int>(node.outputs.size()),
               node.attributes)[output];
}

bool IsStandard(const NodeProto* node, std::string_view op_type, std::size_t inputs) {
  return node != nullptr && node->domain.empty() && node->op_type == op_type &&
         node->inputs.size() == inputs && node->outputs.size() == 1;
}

// Drops those of these values' nodes that nothing reads.
void DropUnread(GraphProto& graph, const std::set<std::string>& values) {
  std::set<std::string_view> reads;
  for (const ValueInfo& output : graph.outputs) reads.insert(output.name);
  for (const NodeProto& node : graph.nodes) CollectReads(node, reads);
  std::set<std::string> unread = values;
  std::erase_if(unread, [&](const std::string& name) { return reads.contains(name); });
  std::erase_if(graph.nodes, [&](const NodeProto& node) {
    return node.outputs.size() == 1 && unread.contains(node.outputs[0]);
  });
}

}  // namespace

// Spelled out, because ONNX rounds a tie to even and QUANTIZE rounds it away from zero.
TensorId Quantize(Builder& b, TensorId x, const Grid& grid, DType type) {
  if (type != DType::kUInt8 && type != DType::kInt8 && type != DType::kInt16)
    Refuse(InvalidFile("cannot quantise to %s", NameOf(type)));
  const auto lowest = static_cast<int>(LimitsOf(type).lowest);
  const auto highest = static_cast<int>(LimitsOf(type).highest);
  x = b.Cast(x, DType::kFloat32);
  const auto [scale, zero_point] = AlignGrid(b, x, grid);
  TensorId codes = b.Op(kRound, {b.Op(kDiv, {x, scale})});
  if (zero_point != kNone) codes = b.Op(kAdd, {codes, zero_point});
  codes = b.Op(kMinimum, {b.Op(kMaximum, {codes, b.Scalar(lowest)}), b.Scalar(highest)});
  codes = b.Cast(codes, type);
  if (!b.HasFixedValue(x) && IsPerTensor(b, grid) && IsFixed(b, grid) &&
      (grid.zero_point == kNone || b.Type(grid.zero_point) == type)) {
    const GridAttributes fixed = {EntriesOf(b, grid.scale)[0],
                                  static_cast<int>(EntriesOf(b, grid.zero_point)[0]), lowest,
                                  highest};
    if (fixed.scale > 0 && std::isfinite(fixed.scale))
      b.SetDecoding(codes, {b.Op(kFakeQuant, {x}, fixed), grid.scale, grid.zero_point});
  }
  return codes;
}

Ids QuantizeDynamically(Builder& b, TensorId x) {
  const TensorId axes = b.Ints(IdentityMap(b.Rank(x)));
  const TensorId zero = b.Scalar(0);
  const TensorId low = b.Op(kMinimum, {b.Op(kReduceMin, {x, axes}), zero});
  const TensorId high = b.Op(kMaximum, {b.Op(kReduceMax, {x, axes}), zero});
  const TensorId step = b.Op(kDiv, {b.Op(kSub, {high, low}), b.Scalar(255)});
  const TensorId scale = b.Op(kSelect, {b.Op(kEqual, {step, zero}), b.Scalar(1), step});
  const TensorId zero_point = Quantize(b, b.Op(kNeg, {low}), {scale}, DType::kUInt8);
  const TensorId codes = Quantize(b, x, {scale, zero_point}, DType::kUInt8);
  b.SetDecoding(codes, {b.Op(kDynamicFakeQuant, {x}), scale, zero_point});
  return {codes, scale, zero_point};
}

TensorId DequantizeAnew(Builder& b, TensorId codes, const Grid& grid, InputRounding rounding) {
  const DType type = b.Type(codes);
  if (type == DType::kInt64 || type == DType::kBool)
    Refuse(InvalidFile("cannot dequantise %s", NameOf(type)));
  TensorId y = IsReal(type) ? kNone : NarrowConstant(b, codes, grid, rounding);
  if (y == kNone && !b.IsStored(codes) && !IsReal(type) && IsPerTensor(b, grid))
    y = MoveRealsInstead(b, codes, type, grid);
  if (y != kNone) return y;
  const auto [scale, zero_point] = AlignGrid(b, codes, grid);
  y = b.Cast(codes, DType::kFloat32);
  if (zero_point != kNone) y = b.Op(kSub, {y, zero_point});
  y = b.Op(kMul, {y, scale});
  // Weights on a grid that no constant can have, as in blocks, become float32.
  return b.IsStored(codes) && IsFixed(b, grid) ? b.Bake(y) : y;
}

TensorId Dequantize(Builder& b, TensorId codes, const Grid& grid, InputRounding rounding) {
  if (const TensorId known = KnownReals(b, codes, grid); known != kNone) return known;
  const TensorId y = DequantizeAnew(b, codes, grid, rounding);
  if (b.IsStored(y)) b.SetDecoding(codes, {y, grid.scale, grid.zero_point, grid.axis});
  return y;
}

void JoinScalesToProducts(GraphProto& graph) {
  std::map<std::string, const NodeProto*> producers;
  for (NodeProto& node : graph.nodes) {
    if (node.outputs.size() == 1) producers.emplace(node.outputs[0], &node);
    for (Attribute& attribute : node.attributes) {
      for (GraphProto& inner : attribute.graphs) JoinScalesToProducts(inner);
    }
  }
  const auto producer = [&](const std::string& name) {
    const auto found = producers.find(name);
    return found == producers.end() ? nullptr : found->second;
  };
  const auto casts_to_float = [](const NodeProto* node) {
    return IsStandard(node, "Cast", 1) &&
           std::any_of(node->attributes.begin(), node->attributes.end(),
                       [](const Attribute& to) { return to.name == "to" && to.ints == Int64s{1}; });
  };
  std::set<std::string> casts;
  std::set<std::string> products;
  for (NodeProto& node : graph.nodes) {
    if (!IsStandard(&node, "Mul", 2)) continue;
    const int side = casts_to_float(producer(node.inputs[0])) ? 0 : 1;
    const NodeProto* cast = producer(node.inputs[side]);
    const NodeProto* scales = producer(node.inputs[1 - side]);
    if (!casts_to_float(cast) || !IsStandard(scales, "Mul", 2)) continue;
    const NodeProto* product = producer(cast->inputs[0]);
    if (!IsStandard(product, "MatMulInteger", 4) && !IsStandard(product, "ConvInteger", 4))
      continue;
    casts.insert(cast->outputs[0]);
    products.insert(product->outputs[0]);
    NodeProto joined = *product;
    joined.inputs.insert(joined.inputs.end(), scales->inputs.begin(), scales->inputs.end());
    joined.outputs = node.outputs;
    node = std::move(joined);
  }
  if (casts.empty()) return;
  DropUnread(graph, casts);
  DropUnread(graph, products);
}

}  // namespace rondo::onnx
