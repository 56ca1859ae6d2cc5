#include "passes/running/work_limits.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/limits.h"
#include "engine/specialize.h"
#include "engine/work.h"
#include "ops/common/element.h"
#include "ops/op_code.h"

namespace rondo {
namespace {

constexpr Work kEndless = std::numeric_limits<Work>::infinity();
// Enough for a convolution over each pixel of a 4K frame.
constexpr Work kWorkPerStoredByte = kMaxWork / 512;
constexpr Work kInputBytesPerStoredByte = 512;
// A batch or a sequence takes as much of that as if each row had this many bytes, since the layers
// will widen it.
constexpr Work kLeastRowBytes = 16;
// Inputs of this many elements earn the work of a call.
constexpr Work kElementsPerCall = 1024;

struct Trips {
  Work least = 0;
  Work most = kEndless;
};

// Reads a loop's condition, in a specialised graph.
class TripCounter {
 public:
  // `assumed` stands for a counter's bound that the data gives.
  TripCounter(const Graph& graph, const Node& loop, Work assumed)
      : graph_(graph),
        loop_(loop),
        test_(graph.blocks[loop.blocks[0]]),
        body_(graph.blocks[loop.blocks[1]]),
        assumed_(assumed) {}

  Trips Count() const { return While(test_.outputs[0], 0); }

 private:
  static constexpr int kMaxDepth = 4;

  static const Node* WriterIn(const Block& block, TensorId id) {
    for (const Node& node : block.nodes) {
      if (node.output(0) == id) return &node;
    }
    return nullptr;
  }

  // NaN unless it is a constant.
  Work ValueOf(TensorId id) const {
    const Tensor& tensor = graph_.tensors[id];
    if (!tensor.is_constant() || tensor.shape.size() != 1) return std::nan("");
    return LoadReal<float>(tensor.data.data(), tensor.type, 0);
  }

  // Which of the loop's values the condition's tensor is, or -1.
  int Carried(TensorId id) const {
    const auto found = std::find(test_.inputs.begin(), test_.inputs.end(), id);
    return found == test_.inputs.end() ? -1 : static_cast<int>(found - test_.inputs.begin());
  }

  Trips While(TensorId condition, int depth) const {
    if (ValueOf(condition) == 1) return {kEndless, kEndless};
    if (const int flag = Carried(condition); flag >= 0) {
      const bool stays = ValueOf(loop_.inputs[flag]) == 1 && ValueOf(body_.outputs[flag]) == 1;
      return {stays ? kEndless : 0, kEndless};
    }
    const Node* test = WriterIn(test_, condition);
    if (test == nullptr || depth > kMaxDepth) return {};
    if (test->op == OpCode::kLogicalAnd) {
      const Trips a = While(test->inputs[0], depth + 1), b = While(test->inputs[1], depth + 1);
      return {std::min(a.least, b.least), std::min(a.most, b.most)};
    }
    const bool less = test->op == OpCode::kLess || test->op == OpCode::kLessEqual;
    if (!less && test->op != OpCode::kGreater && test->op != OpCode::kGreaterEqual) return {};
    const TensorId low = test->inputs[less ? 0 : 1], high = test->inputs[less ? 1 : 0];
    return Carried(low) >= 0 ? Approach(low, high, 1) : Approach(high, low, -1);
  }

  // The trips that a counter takes to reach a bound in the given direction, give or take one.
  Trips Approach(TensorId counter, TensorId bound, int direction) const {
    const int index = Carried(counter);
    const Node* next = index < 0 ? nullptr : WriterIn(body_, body_.outputs[index]);
    if (next == nullptr || (next->op != OpCode::kAdd && next->op != OpCode::kSub)) return {};
    const int own = next->op == OpCode::kAdd && next->inputs[1] == body_.inputs[index] ? 1 : 0;
    const Work step = ValueOf(next->inputs[1 - own]) * (next->op == OpCode::kAdd ? 1 : -1);
    if (next->inputs[own] != body_.inputs[index] || !(step * direction > 0)) return {};
    const Work trips = (ValueOf(bound) - ValueOf(loop_.inputs[index])) / step;
    if (std::isnan(trips)) return {0, assumed_};
    return {std::max<Work>(trips, 0), std::max<Work>(trips, 0) + 1};
  }

  const Graph& graph_;
  const Node& loop_;
  const Block& test_;
  const Block& body_;
  Work assumed_;
};

Work StoredBytes(const Graph& graph) {
  Work bytes = 0;
  for (const Tensor& tensor : graph.tensors) {
    if (tensor.storage != Storage::kFolded) bytes += static_cast<Work>(tensor.data.size());
  }
  return bytes;
}

Work AllowanceOf(const Graph& graph) { return kMaxWork + kWorkPerStoredByte * StoredBytes(graph); }

Work LeastWork(const Graph& graph, const Block& block, OpSet ops) {
  Work work = 0;
  for (const Node& node : block.nodes) {
    work += WorkOf(graph.tensors, node, ops);
    if (node.blocks.empty()) continue;
    const Work first = LeastWork(graph, graph.blocks[node.blocks[0]], ops);
    if (ops[node.op].kind == OpKind::kScan) {
      work += RowCount(graph, node) * (kStepWork + first);
      continue;
    }
    const Work second = LeastWork(graph, graph.blocks[node.blocks[1]], ops);
    if (ops[node.op].kind == OpKind::kBranch) {
      work += std::min(first, second);
    } else if (const Work trips = TripCounter(graph, node, 0).Count().least; trips > 0) {
      work += trips * (kStepWork + first + second);
    }
  }
  return work;
}

// Of the block's loops that are known to end within the allowance.
Work BoundedWork(const Graph& graph, const Block& block, OpSet ops, Work assumed, Work allowance) {
  Work work = 0;
  for (const Node& node : block.nodes) {
    Work inner = 0;
    for (const int index : node.blocks)
      inner += BoundedWork(graph, graph.blocks[index], ops, assumed, allowance);
    if (ops[node.op].kind == OpKind::kLoop) {
      const Work all =
          TripCounter(graph, node, assumed).Count().most * (inner + WorkOfBlocks(graph, node, ops));
      if (all <= allowance) inner = all;
    }
    if (ops[node.op].kind == OpKind::kScan) inner *= RowCount(graph, node);
    work += inner;
  }
  return work;
}

}  // namespace

Status CheckDeclaredWork(const Graph& graph, OpSet ops) {
  if (!kCountsWork) return {};
  Work dynamic_size = 1;
  Work bytes_left =
      static_cast<Work>(kMaxInputBytes) + kInputBytesPerStoredByte * StoredBytes(graph);
  for (const TensorId id : graph.main().inputs) {
    const Tensor& input = graph.tensors[id];
    Shape fixed = input.shape;
    Work size = 1;
    for (int axis = 0; axis < fixed.rank(); ++axis) {
      if (input.is_dynamic(axis)) size *= std::exchange(fixed[axis], 1);
    }
    dynamic_size = std::max(dynamic_size, size);
    const int rows = fixed.rank() < 2 ? 0 : *std::max_element(fixed.begin(), fixed.end() - 1);
    bytes_left -=
        std::max(static_cast<Work>(fixed.size() * SizeOf(input.type)), rows * kLeastRowBytes);
    if (bytes_left < 0) {
      return OutOfMemory(
          "input '%s' is declared %s, which is above the limit for a model of this size "
          "(RONDO_MAX_INPUT_MIB); export it with a smaller or a dynamic batch",
          input.name.c_str(), Describe(input).c_str());
    }
  }
  RONDO_ASSIGN(const Graph specialised, Specialize(graph, ops, {.carry_variables = true}));
  const Work work = LeastWork(specialised, specialised.main(), ops);
  const Work allowance = AllowanceOf(graph) * dynamic_size;
  if (work == kEndless) return OutOfMemory("the model has a loop that never ends");
  if (work <= allowance) return {};
  const auto millions = [](Work count) {
    return static_cast<unsigned>(std::min(count / 1e6, 4e9));
  };
  return OutOfMemory(
      "a call would take at least %u million operations, above the limit of %u million for a "
      "model of this size (RONDO_MAX_WORK_MILLIONS); check its batch size and its loops",
      millions(work), millions(allowance));
}

Work CountedWork(const Graph& graph, OpSet ops) {
  if (!kCountsWork || graph.blocks.size() == 1) return 0;
  Work elements = 0;
  int longest_axis = 0;
  for (const TensorId id : graph.main().inputs) {
    elements += ElementsOf(graph.tensors[id]);
    for (const int size : graph.tensors[id].shape) longest_axis = std::max(longest_axis, size);
  }
  const Work allowance = AllowanceOf(graph) * std::max<Work>(elements / kElementsPerCall, 1);
  return BoundedWork(graph, graph.main(), ops, longest_axis, allowance);
}

}  // namespace rondo
