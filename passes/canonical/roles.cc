#include "passes/canonical/roles.h"

#include <algorithm>
#include <array>

#include "ops/attributes.h"
#include "passes/predicates.h"

namespace rondo {
namespace {

// How far a normalisation that is spelled out has come.
enum class NormStage : std::uint8_t { kOutside, kMoment, kDivided, kScaled, kShifted };

// What is known of a tensor from the nodes before it.
struct RoleOrigin {
  bool stored = false;  // Its elements are those of constants, moved or widened.
  bool from_data = false;
  // The nodes whose products it sums, while a bias may still be added.
  std::array<int, 2> products = {kNone, kNone};
  NormStage stage = NormStage::kOutside;
  int norm = kNone;
};

class RoleFinder {
 public:
  explicit RoleFinder(const Graph& graph)
      : graph_(graph), origins_(graph.tensors.size()), visited_(graph.blocks.size()) {
    for (std::size_t id = 0; id < origins_.size(); ++id)
      origins_[id].stored = graph.tensors[id].is_constant();
    VisitBlock(0, nullptr);
    MarkWhatRuns();
  }

  std::vector<NodeRoles> Take() { return std::move(found_); }

 private:
  const RoleOrigin& origin(TensorId id) const { return id == kNone ? nothing_ : origins_[id]; }

  // Stored real numbers, or codes that stand for them.
  bool IsWeights(TensorId id, int least_rank) const {
    if (!origin(id).stored) return false;
    const Tensor& tensor = graph_.tensors[id];
    return tensor.shape.rank() >= least_rank &&
           (tensor.type <= DType::kBFloat16 || tensor.quantization != nullptr);
  }

  void MarkWhatRuns() {
    std::vector<bool> read(origins_.size());
    for (const Block& block : graph_.blocks) {
      for (const TensorId id : block.outputs) read[id] = true;
    }
    for (auto entry = found_.rbegin(); entry != found_.rend(); ++entry) {
      const Node& node = graph_.blocks[entry->block].nodes[entry->position];
      for (const TensorId id : node.outputs) entry->runs |= id != kNone && read[id];
      for (const TensorId id : node.inputs) {
        if (id != kNone && entry->runs && node.op != OpCode::kShape) read[id] = true;
      }
    }
  }

  // `runner` is the node whose block it is, or null.
  void VisitBlock(int index, const Node* runner) {
    if (visited_[index]) return;
    visited_[index] = true;
    const Block& block = graph_.blocks[index];
    for (const TensorId id : block.inputs) {
      const Tensor& tensor = graph_.tensors[id];
      const bool counter = index != 0 && IsIndex(tensor.type) && tensor.shape.size() == 1;
      origins_[id].from_data = !counter;
    }
    if (runner != nullptr && runner->op == OpCode::kScan) {
      // A layer may begin ahead of the SCAN, on all rows at once, and have its bias in the body.
      const auto scan = runner->attributes.as<ScanAttributes>();
      for (int i = scan.carried; i < scan.carried + scan.scanned; ++i) {
        origins_[block.inputs[i]] = origin(runner->inputs[i]);
        origins_[block.inputs[i]].stored = false;
      }
    }
    for (int position = 0; position < std::ssize(block.nodes); ++position) {
      const Node& node = block.nodes[position];
      const std::size_t first_inner = found_.size();
      for (const int inner : node.blocks) VisitBlock(inner, &node);
      const int self = static_cast<int>(found_.size());
      const bool loops = IsOneOf(node.op, {OpCode::kWhile, OpCode::kScan});
      for (std::size_t i = first_inner; i < found_.size() && loops; ++i) found_[i].loop = self;
      found_.push_back({.block = index, .position = position, .owner = self});
      found_.back().roles.resize(node.inputs.size());
      const RoleOrigin result = Visit(node, found_.back());
      for (const TensorId id : node.outputs) {
        if (id != kNone) origins_[id] = result;
      }
    }
  }

  RoleOrigin Visit(const Node& node, NodeRoles& self) {
    const OpCode op = node.op;
    const OpKind kind = KindOf(op);
    RoleOrigin result;
    if (kind == OpKind::kView) result = origin(node.input(0));
    if (op == OpCode::kFakeQuant) result.products = origin(node.input(0)).products;
    for (const TensorId id : node.inputs) result.from_data |= origin(id).from_data;

    const auto assign = [&](int input, Role role, int least_rank = 0) {
      const bool weights = IsWeights(node.input(input), least_rank);
      if (weights) self.roles[input] = role;
      return weights;
    };
    if (op == OpCode::kGather && origin(node.input(1)).from_data) {
      assign(0, Role::kWeights, 2);
    } else if (OnlyMoves(kind) || op == OpCode::kDequantize || op == OpCode::kCast) {
      const bool joins = IsJoin(op);
      const int count = joins ? static_cast<int>(node.inputs.size()) : 1;
      result.stored = true;
      for (int i = 0; i < count; ++i) result.stored &= origin(node.input(i)).stored;
      // One number spread over a shape is no vector of weights.
      if (result.stored && op == OpCode::kBroadcastTo)
        result.stored = graph_.tensors[node.inputs[0]].shape.size() > 1;
      if (result.stored) self.passed_inputs = count;
    } else {
      const OpTraits& traits = TraitsOf(op);
      // If both factors of a product are stored, the second is its weights.
      bool layer = false;
      for (int i = static_cast<int>(node.inputs.size()) - 1; i >= 0; --i) {
        const bool weights = traits.role(i) == Role::kWeights;
        if (!(weights && layer) && assign(i, traits.role(i))) layer |= weights;
      }
      if (IsMatrixProduct(op) || IsConvolution(op)) {
        self.has_bias = node.input(2) != kNone;
        if (layer && !self.has_bias) result.products[0] = self.owner;
      }
      // tf2onnx writes the shift as an ADD of its own.
      if (op == OpCode::kLayerNorm && node.input(1) != kNone && node.input(2) == kNone) {
        result.stage = NormStage::kScaled;
        result.norm = self.owner;
      }
      if (op == OpCode::kAdd) FollowProducts(node, self, result);
      FollowNorm(node, self, result);
    }
    return result;
  }

  void FollowProducts(const Node& add, NodeRoles& self, RoleOrigin& result) {
    for (int side = 0; side < 2; ++side) {
      const RoleOrigin& sum = origin(add.input(side));
      if (sum.products[0] == kNone) continue;
      const TensorId other = add.input(1 - side);
      if (!IsBiasFor(other, add, sum.products[0])) {
        const int second = origin(other).products[0];
        result.products = {sum.products[0], second != kNone ? second : sum.products[1]};
        return;
      }
      self.roles[1 - side] = Role::kBias;
      self.owner = sum.products[0];
      for (const int product : sum.products) {
        if (product != kNone) found_[product].has_bias = true;
      }
      result.products[0] = sum.products[1];
      return;
    }
  }

  // One entry per channel of the product, or of the part of it that reaches the ADD.
  bool IsBiasFor(TensorId id, const Node& add, int product) const {
    if (!IsWeights(id, 1) || add.output(0) == kNone) return false;
    const Node& node = graph_.blocks[found_[product].block].nodes[found_[product].position];
    const Shape& output = graph_.tensors[node.outputs[0]].shape;
    const Shape& bias = graph_.tensors[id].shape;
    if (output.rank() == 0) return false;
    const bool on_the_left = found_[product].roles[0] == Role::kWeights && output.rank() > 1;
    const int size = static_cast<int>(bias.size());
    return size == output[output.rank() - (on_the_left ? 2 : 1)] ||
           (size == bias.back() && size == graph_.tensors[add.outputs[0]].shape.back());
  }

  // After the root of a moment, the first vector that multiplies is a scale, and the first that is
  // added is a shift.
  void FollowNorm(const Node& node, NodeRoles& self, RoleOrigin& result) {
    using enum OpCode;
    const OpCode op = node.op;
    if (op == kMean || op == kSum) result.stage = NormStage::kMoment;
    const int side = origin(node.input(1)).stage > origin(node.input(0)).stage ? 1 : 0;
    const RoleOrigin& before = origin(node.input(side));
    if (before.stage == NormStage::kMoment && (op == kRsqrt || op == kSqrt || op == kPow)) {
      result.stage = NormStage::kDivided;
      result.norm = self.owner;
    }
    if (op != kAdd && op != kSub && op != kMul && op != kDiv) return;
    // A finished normalisation may be the input of the next.
    const bool finished = before.stage == NormStage::kShifted;
    if (finished && (op == kMul || op == kDiv)) {
      result.stage = origin(node.input(1 - side)).stage;
      result.norm = origin(node.input(1 - side)).norm;
      return;
    }
    result.stage = before.stage;
    result.norm = before.norm;
    const TensorId other = node.input(1 - side);
    if (before.stage < NormStage::kDivided || finished || !IsWeights(other, 1) ||
        graph_.tensors[other].shape.size() == 1) {
      return;
    }
    const bool scaled = before.stage == NormStage::kScaled;
    if (op == kMul && !scaled) {
      self.roles[1 - side] = Role::kScale;
      result.stage = NormStage::kScaled;
    } else if ((op == kAdd || op == kSub) && (scaled || !IsAllZero(graph_.tensors[other]))) {
      self.roles[1 - side] = Role::kShift;
      result.stage = NormStage::kShifted;
    } else {
      return;
    }
    self.owner = before.norm;
  }

  const Graph& graph_;
  const RoleOrigin nothing_;
  std::vector<RoleOrigin> origins_;
  std::vector<bool> visited_;
  std::vector<NodeRoles> found_;
};

}  // namespace

std::vector<NodeRoles> FindRoles(const Graph& graph) { return RoleFinder(graph).Take(); }

}  // namespace rondo
