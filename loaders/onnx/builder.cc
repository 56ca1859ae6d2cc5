#include "loaders/onnx/builder.h"

#include <algorithm>

#include "base/limits.h"
#include "engine/provenance.h"
#include "loaders/onnx/tensor_data.h"
#include "ops/common/element.h"
#include "ops/traits.h"

namespace rondo::onnx {
namespace {

// A folded result may have this many elements even if the constants that it replaces have fewer.
constexpr std::size_t kSmallConstant = 64;

bool MovesElements(OpCode op) {
  return KindOf(op) == OpKind::kView || op == OpCode::kGather || op == OpCode::kConcat;
}

// Whether the op reads the value of this input to settle its outputs' shapes.
bool SettlesShape(OpCode op, std::size_t input) {
  if (op == OpCode::kFill) return input == 0;
  if (op == OpCode::kRange) return true;
  return input > 0 && (KindOf(op) == OpKind::kView || IsReduction(op) || op == OpCode::kPad ||
                       op == OpCode::kTile || op == OpCode::kTopK);
}

template <class T>
Tensor ScalarOf(double value) {
  return MakeConstant<T>({}, {static_cast<T>(value)});
}

template <class T>
void AppendBytes(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

}  // namespace

Builder::Builder(Graph& graph, OpSet ops, bool literally)
    : graph_(graph),
      ops_(ops),
      literally_(literally),
      oracle_(graph, ops, {.carry_variables = true}),
      scopes_(1),
      scope_(&scopes_.front()) {
  for (const Tensor& input : graph.tensors) {
    facts_.push_back({.scope = scope_,
                      .dependence = Dependence::kAnything,
                      .shape_varies = input.dynamic_axes != 0});
  }
  Require(oracle_.Start());
}

void Builder::Finish(const Ids& outputs) {
  Block& main = graph_.main();
  main.outputs = outputs;
  main.outputs.insert(main.outputs.end(), main.inputs.begin() + graph_.input_count(),
                      main.inputs.end());
  main.nodes = std::move(scope_->nodes);
  RemoveDeadNodes(graph_);
}

TensorId Builder::Add(Tensor tensor, Facts known) {
  facts_.push_back(std::move(known));
  return graph_.AddTensor(std::move(tensor));
}

TensorId Builder::AddConstant(Tensor tensor) {
  const std::span<const std::byte> bytes = tensor.data.view();
  const bool zeros =
      tensor.quantization == nullptr && !(literally_ && tensor.provenance) &&
      std::all_of(bytes.begin(), bytes.end(), [](auto b) { return b == std::byte{}; });
  tensor.storage = Storage::kConstant;
  return Add(std::move(tensor), {.stored = static_cast<TensorId>(facts_.size()), .zeros = zeros});
}

TensorId Builder::Widen(TensorId stored) {
  const TensorId wide = Emit({OpCode::kDequantize, {stored}}, 1)[0];
  facts_[wide].stored = stored;
  facts_[wide].zeros = facts(stored).zeros;
  return wide;
}

TensorId Builder::Constant(Tensor tensor) {
  const bool narrow = IsHalf(tensor.type) || tensor.quantization != nullptr;
  Identify(tensor, tensor.name);
  const TensorId stored = AddConstant(std::move(tensor));
  return narrow ? Widen(stored) : stored;
}

TensorId Builder::FileConstant(Tensor tensor) {
  Identify(tensor, name_);
  return Constant(std::move(tensor));
}

TensorId Builder::Ints(const std::vector<int>& values) {
  return Constant(MakeConstant({static_cast<int>(values.size())}, values));
}

TensorId Builder::Longs(const Int64s& values) {
  return Constant(MakeConstant({static_cast<int>(values.size())}, values));
}

TensorId Builder::Long(std::int64_t value) {
  return Constant(MakeConstant<std::int64_t>({}, {value}));
}

TensorId Builder::Scalar(double value, DType type) {
  if (type == DType::kFloat32) return Constant(ScalarOf<float>(value));
  return Cast(Constant(ScalarOf<std::int64_t>(value)), type);
}

TensorId Builder::Bake(TensorId x) {
  const bool foldable = facts(x).dependence == Dependence::kConstants && Example(x).is_constant();
  if (!foldable || IsStored(x) || literally_) return x;
  Tensor baked = Example(x);
  baked.name.clear();  // It is no tensor of the file.
  return AddConstant(std::move(baked));
}

TensorId Builder::Known(TensorId x) const {
  return x == kNone || facts(x).stands_for == kNone ? x : facts(x).stands_for;
}

const Tensor& Builder::Example(TensorId x) const {
  if (x == kNone) Refuse(InvalidFile("lacks a required input"));
  const Tensor* tensor = oracle_.Find(Known(x));
  if (tensor == nullptr) {
    Refuse(Unsupported("'%s' has no valid shape at the model's example shapes; try other ones",
                       graph_.tensors[x].name.c_str()));
  }
  return *tensor;
}

TensorId Builder::StoredConstant(TensorId x) const {
  if (!IsStored(x)) Refuse(Unsupported("'%s' must be a constant", graph_.tensors[x].name.c_str()));
  return facts(x).stored;
}

bool Builder::HasFixedValue(TensorId x) const {
  return Example(x).is_constant() && facts(x).dependence != Dependence::kAnything;
}

std::optional<Int64s> Builder::ConstantInts(TensorId x) const {
  if (x == kNone || facts(x).stored != x || !IsIndex(Type(x))) return std::nullopt;
  return IntsOf(graph_.tensors[x]);
}

std::optional<float> Builder::ConstantFloat(TensorId x) const {
  if (x == kNone || !IsStored(x)) return std::nullopt;
  const Tensor& tensor = Example(x);
  if (tensor.type != DType::kFloat32 || tensor.shape.size() != 1) return std::nullopt;
  const FileTensor* stored = FileElementAt(graph_.tensors[x], 0).tensor;
  if (literally_ && stored != nullptr && stored->shape.size() == 1) return std::nullopt;
  return tensor.values<float>()[0];
}

TensorId Builder::Op(OpCode op, Ids inputs, const Attributes& attributes) {
  if (const std::optional<TensorId> y = BeforeLayoutChange(op, inputs, attributes)) return *y;
  return Ops(op, std::move(inputs), 1, attributes)[0];
}

// An element-wise op on a convolution's output and on constants is done with the channels still
// last, so that the transposes between two layers meet and cancel. Dynamic rounding stands before
// a layer, and so goes before any change of layout.
std::optional<TensorId> Builder::BeforeLayoutChange(OpCode op, Ids inputs,
                                                    const Attributes& attributes) {
  const bool any_layout = op == OpCode::kDynamicFakeQuant;
  if ((KindOf(op) != OpKind::kElementwise && !any_layout) || inputs[0] == kNone)
    return std::nullopt;
  const TensorId x = inputs[0];
  const TensorId source = facts(x).source;
  if (source == kNone || !(facts(source).from_window || any_layout) || facts(x).scope != scope_)
    return std::nullopt;
  const AxisMap map = facts(x).map;
  AxisMap back(Rank(source), kNewAxis);
  for (int axis = 0; axis < std::ssize(map); ++axis) {
    if (map[axis] == kNewAxis) return std::nullopt;
    back[map[axis]] = axis;
  }
  const auto follows = [&](TensorId id) {
    return id != kNone && IsStored(id) && Rank(id) <= Rank(x);
  };
  if (!std::all_of(inputs.begin() + 1, inputs.end(), follows)) return std::nullopt;
  for (TensorId& id : inputs) {
    if (id == x) {
      id = source;
    } else if (Rank(id) > 0) {
      id = Rearrange(id, Compose(BroadcastMap(Rank(id), Rank(x)), back));
    }
  }
  const TensorId y = Ops(op, std::move(inputs), 1, attributes)[0];
  facts_[y].from_window = facts(source).from_window;
  return Rearrange(y, map);
}

Ids Builder::Ops(OpCode op, Ids inputs, int count, const Attributes& attributes) {
  // A widened constant is moved while it is still narrow.
  const auto is_constant = [&](TensorId id) { return id == kNone || facts(id).stored == id; };
  if (MovesElements(op) && op != OpCode::kConcat && op != OpCode::kBroadcastTo &&
      !is_constant(inputs[0]) && IsStored(inputs[0]) &&
      std::all_of(inputs.begin() + 1, inputs.end(), is_constant)) {
    const TensorId stored = facts(inputs[0]).stored;
    const auto& quantization = graph_.tensors[stored].quantization;
    if (quantization == nullptr || quantization->scales.size() == 1) {
      inputs[0] = stored;
      Ids outputs = Ops(op, std::move(inputs), count, attributes);
      for (TensorId& id : outputs) id = is_constant(id) ? Widen(id) : Op(OpCode::kDequantize, {id});
      return outputs;
    }
  }

  Node node{op, std::move(inputs), {}, attributes};
  const bool constant = std::all_of(node.inputs.begin(), node.inputs.end(), is_constant);
  const std::string key = constant && MovesElements(op) ? KeyOf(node, count) : "";
  if (const auto found = folded_.find(key); found != folded_.end()) return found->second;
  Ids outputs = Emit(std::move(node), count);
  if (!FoldsToConstants(scope_->nodes.back())) return outputs;

  const TensorId source = scope_->nodes.back().inputs[0];
  const auto provenance = ProvenanceOf(scope_->nodes.back());
  scope_->nodes.pop_back();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Tensor tensor = Example(outputs[i]);
    if (!key.empty()) tensor.name = graph_.tensors[source].name;
    tensor.provenance = provenance[i];
    outputs[i] = AddConstant(std::move(tensor));
  }
  if (!key.empty()) folded_[key] = outputs;
  return outputs;
}

// For each output of a node that folds.
std::vector<std::shared_ptr<const Provenance>> Builder::ProvenanceOf(const Node& move) const {
  const int moved = !MovesElements(move.op)      ? 0
                    : move.op == OpCode::kConcat ? static_cast<int>(move.inputs.size())
                                                 : 1;
  const auto from_file = [&](TensorId id) { return graph_.tensors[id].provenance != nullptr; };
  const auto is_stored = [&](TensorId id) { return id == kNone || facts(id).stored == id; };
  if (std::none_of(move.inputs.begin(), move.inputs.begin() + moved, from_file) ||
      !std::all_of(move.inputs.begin(), move.inputs.end(), is_stored)) {
    return std::vector<std::shared_ptr<const Provenance>>(move.outputs.size());
  }
  return Require(ProvenanceOfMove(graph_.tensors, move, moved, *ops_[move.op].def));
}

// Tells apart the ways to move constants. Indices count by value, and other tensors by identity.
std::string Builder::KeyOf(const Node& node, int count) const {
  std::string key;
  AppendBytes(key, node.op);
  AppendBytes(key, count);
  AppendBytes(key, node.attributes);
  for (const TensorId id : node.inputs) {
    const bool by_value = id != kNone && IsIndex(Type(id)) && id != node.inputs[0];
    AppendBytes(key, by_value);
    if (by_value) {
      AppendBytes(key, graph_.tensors[id].shape);
      AppendBytes(key, Type(id));
      for (const std::int64_t value : IntsOf(graph_.tensors[id])) AppendBytes(key, value);
    } else {
      AppendBytes(key, id);
    }
  }
  return key;
}

bool Builder::FoldsToConstants(const Node& node) const {
  if (node.outputs.empty() || facts(node.outputs[0]).dependence != Dependence::kConstants ||
      oracle_.Find(node.outputs[0]) == nullptr || !Example(node.outputs[0]).is_constant()) {
    return false;
  }
  std::size_t input_size = 0;
  bool reads_reals = false;
  bool reads_constants = true;
  for (const TensorId id : node.inputs) {
    if (id == kNone) continue;
    if (IsStored(id)) input_size += ExampleShape(id).size();
    reads_reals |= IsReal(Type(id));
    reads_constants &= facts(id).stored == id;
  }
  const Tensor& output = Example(node.outputs[0]);
  if (output.shape.size() > std::max(input_size, kSmallConstant)) return false;
  if (!IsReal(output.type)) return true;
  // Arithmetic on reals, or a copy of each element for several places, would hide a parameter.
  if (node.op == OpCode::kCast) return !reads_reals && output.shape.size() <= kSmallConstant;
  return reads_constants && MovesElements(node.op) && node.op != OpCode::kBroadcastTo;
}

Builder::Facts Builder::Derive(const Node& node) const {
  Facts derived{.scope = scope_, .producer = static_cast<int>(scope_->nodes.size())};
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] == kNone) continue;
    const Facts& input = facts(node.inputs[i]);
    derived.dependence = std::max(derived.dependence, input.dependence);
    const bool settles = !node.blocks.empty() || SettlesShape(node.op, i);
    derived.shape_varies |=
        input.shape_varies || (settles && input.dependence == Dependence::kAnything);
  }
  if (derived.shape_varies) derived.dependence = Dependence::kAnything;
  if (node.op == OpCode::kShape) {
    derived.dependence = derived.shape_varies ? Dependence::kAnything : Dependence::kFixedShapes;
    derived.shape_varies = false;
  }
  const bool copies = KindOf(node.op) == OpKind::kView || node.op == OpCode::kGather ||
                      node.op == OpCode::kTile || node.op == OpCode::kFill;
  const TensorId copied = node.input(node.op == OpCode::kFill ? 1 : 0);
  derived.zeros = copies && copied != kNone && facts(copied).zeros;
  derived.from_window = HasWindow(node.op);
  return derived;
}

Ids Builder::Emit(Node node, int count) {
  // A count of parts can come from a shape, which costs a file nothing.
  if (count > kMaxNodes)
    Refuse(OutOfMemory("%d results are above the limit of %d (RONDO_MAX_NODES)", count, kMaxNodes));
  for (TensorId& id : node.inputs) id = Local(id);
  const Facts derived = Derive(node);
  for (int i = 0; i < count; ++i) node.outputs.push_back(Add({.name = name_}, derived));
  Node visited = node;
  for (TensorId& id : visited.inputs) id = Known(id);
  const Status status = oracle_.Visit(visited);
  if (!scope_->tolerant) Require(status);
  // Inferring shapes later may never enter this block, if it is an arm.
  for (const TensorId id : node.outputs) {
    if (scope_->parent != nullptr && status.ok()) NoteExample(id);
  }
  scope_->nodes.push_back(std::move(node));
  return visited.outputs;
}

void Builder::NoteExample(TensorId x) {
  graph_.tensors[x].type = Type(x);
  graph_.tensors[x].shape = ExampleShape(x);
}

const Node* Builder::Producer(TensorId x) const {
  const int index = facts(x).producer;
  return facts(x).scope == scope_ && index >= 0 && index < std::ssize(scope_->nodes)
             ? &scope_->nodes[index]
             : nullptr;
}

// A later change of layout starts from the source of this one, so that must know too.
void Builder::SetDecoding(TensorId codes, Decoding decoding) {
  facts_[codes].decoding = decoding;
  const Facts& reals = facts(decoding.reals);
  if (facts(codes).source == kNone || reals.source == kNone || facts(codes).map != reals.map)
    return;
  decoding.reals = reals.source;
  facts_[facts(codes).source].decoding = decoding;
}

TensorId Builder::Cast(TensorId x, DType type) {
  return Type(x) == type ? x : Op(OpCode::kCast, {x}, TypeAttributes{type});
}

TensorId Builder::Rearrange(TensorId x, const AxisMap& map) {
  if (map == IdentityMap(Rank(x))) return x;
  if (std::any_of(map.begin(), map.end(), [&](int axis) { return axis >= Rank(x); })) {
    Refuse(
        InvalidFile("an operand of shape %s has too few axes", ExampleShape(x).ToString().c_str()));
  }
  const Facts& known = facts(x);
  // Composing across a loop's edge would move work into the loop.
  if (known.source != kNone && (known.scope == scope_ || IsStored(x))) {
    RearrangeByOps(x, map);  // Dead, but refuses an axis that cannot be squeezed.
    return Rearrange(known.source, Compose(known.map, map));
  }
  const TensorId result = RearrangeByOps(x, map);
  if (oracle_.Find(result) != nullptr) {
    facts_[result].source = x;
    facts_[result].map = map;
  }
  return result;
}

TensorId Builder::RearrangeByOps(TensorId x, const AxisMap& map) {
  const TensorId stored = facts(x).stored;
  if (stored != kNone && stored != x) {
    const auto quantization = graph_.tensors[stored].quantization;
    const TensorId moved = RearrangeByOps(stored, map);
    if (quantization != nullptr && quantization->scales.size() > 1) {
      Quantization turned = *quantization;
      turned.axis = static_cast<int>(std::find(map.begin(), map.end(), turned.axis) - map.begin());
      graph_.tensors[moved].quantization = std::make_shared<Quantization>(std::move(turned));
    }
    return Widen(moved);
  }
  const AxisSteps steps = Decompose(map, Rank(x));
  if (!steps.squeeze.empty()) x = Op(OpCode::kSqueeze, {x, Ints(steps.squeeze)});
  if (!steps.transpose.empty()) x = Op(OpCode::kTranspose, {x, Ints(steps.transpose)});
  for (const int axis : steps.unsqueeze) x = Op(OpCode::kExpandDims, {x}, AxisAttributes{axis});
  return x;
}

TensorId Builder::Concat(Ids parts, int axis) {
  if (parts.size() == 1) return parts[0];
  return Op(OpCode::kConcat, std::move(parts), AxisAttributes{axis});
}

TensorId Builder::Dims(TensorId x) {
  return Op(OpCode::kShape, {x}, TypeAttributes{DType::kInt64});
}

TensorId Builder::Dims(TensorId x, int first, int last) {
  if (first >= last) return Longs({});
  if (first == 0 && last == Rank(x)) return Dims(x);
  return Op(OpCode::kStridedSlice, {Dims(x), Ints({first}), Ints({last}), Ints({1})});
}

TensorId Builder::Dim(TensorId x, int axis) {
  return Op(OpCode::kGather, {Dims(x), Scalar(axis, DType::kInt64)});
}

Scope& Builder::NewScope() {
  return scopes_.emplace_back(Scope{.parent = scope_, .tolerant = scope_->tolerant});
}

TensorId Builder::Argument(TensorId first) {
  return Add({.name = graph_.tensors[first].name}, {.scope = scope_,
                                                    .stands_for = Known(first),
                                                    .dependence = Dependence::kAnything,
                                                    .shape_varies = facts(first).shape_varies});
}

TensorId Builder::LocalTo(Scope& scope, TensorId x) {
  if (x == kNone || facts(x).stored == x || facts(x).scope == &scope) return x;
  if (IsStored(x)) return Widen(facts(x).stored);
  const TensorId outer = LocalTo(*scope.parent, x);
  const auto [capture, added] = scope.captures.try_emplace(outer);
  if (added) {
    Facts known = facts(outer);
    known.scope = &scope;
    known.stands_for = Known(outer);
    known.source = kNone;
    known.producer = kNone;
    capture->second = Add({.name = graph_.tensors[outer].name}, std::move(known));
    if (oracle_.Find(Known(outer)) != nullptr) NoteExample(capture->second);
  }
  return capture->second;
}

Ids Builder::Control(OpCode op, Ids inputs, int count, Block first, Block second) {
  const int index = static_cast<int>(graph_.blocks.size());
  graph_.blocks.push_back(std::move(first));
  graph_.blocks.push_back(std::move(second));
  return Emit({.op = op, .inputs = std::move(inputs), .blocks = {index, index + 1}}, count);
}

}  // namespace rondo::onnx
