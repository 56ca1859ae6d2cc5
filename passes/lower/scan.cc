// SCAN as a WHILE, or as a chain of steps. Either form is raised again on loading.

#include <algorithm>

#include "base/limits.h"
#include "engine/analysis.h"
#include "ops/registry.h"
#include "passes/canonical/node_copier.h"
#include "passes/lower/lower.h"
#include "passes/lower/nodes.h"

namespace rondo {
namespace {

class ScanLowering {
 public:
  using Ids = std::vector<TensorId>;

  ScanLowering(const Node& node, Editor& emit)
      : node_(node),
        emit_(emit),
        graph_(emit.graph()),
        scan_(node.attributes.as<ScanAttributes>()),
        body_(graph_.blocks[node.blocks[0]]),
        steps_(RowCount(graph_, node)) {}

  // The loop's values are the step number, the SCAN's operands, the stacks, and a dynamic number of
  // steps.
  Ids AsLoop() {
    Ids operands = node_.inputs;
    for (int i = scan_.carried; i < scan_.carried + scan_.scanned; ++i)
      operands[i] = Reversed(operands[i]);
    const bool dynamic = graph_.tensors[node_.inputs[scan_.carried]].is_dynamic(0);
    const TensorId count = dynamic
                               ? emit_.Op(OpCode::kStridedSlice,
                                          {emit_.Op(OpCode::kShape, {node_.inputs[scan_.carried]}),
                                           emit_.Ints({0}), emit_.Ints({1}), emit_.Ints({1})},
                                          StridedSliceAttributes{.shrink_axis_mask = 1})
                               : emit_.Int(steps_);

    Node loop{OpCode::kWhile};
    Block body;
    const auto carry = [&](TensorId first) {
      loop.inputs.push_back(first);
      body.outputs.push_back(body.inputs.emplace_back(graph_.AddTensor({.name = emit_.name()})));
      return static_cast<int>(loop.inputs.size()) - 1;
    };
    Emitter in_body(graph_, body.nodes);
    in_body.set_name(emit_.name());
    carry(emit_.Int(0));
    const TensorId t = body.inputs[0];
    Ids arguments(operands.size(), kNone);
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (IsScanned(i) && emit_.use_count(body_.inputs[i]) == 0) continue;
      const int slot = carry(operands[i]);
      arguments[i] = body.inputs[slot];
      if (IsScanned(i)) arguments[i] = in_body.Op(OpCode::kGather, {arguments[i], t});
    }
    const Ids results = NodeCopier(in_body).Inline(node_.blocks[0], arguments);
    body.outputs[0] = in_body.Op(OpCode::kAdd, {t, in_body.Int(1)});
    std::vector<int> slots;
    for (int i = 0; i < std::ssize(results); ++i) {
      const int slot = slots.emplace_back(i < scan_.carried ? i + 1 : carry(EmptyStack(i, count)));
      body.outputs[slot] = results[i];
      if (i < scan_.carried) continue;
      const int rank = graph_.tensors[body_.outputs[i]].shape.rank();
      TensorId start = in_body.Reshape(t, {1});
      if (rank > 0)
        start = in_body.Op(OpCode::kConcat, {start, in_body.Ints(std::vector(rank, 0))});
      body.outputs[slot] = in_body.Op(
          OpCode::kUpdateSlice, {body.inputs[slot], in_body.ExpandDims(results[i], 0), start});
    }
    if (dynamic) carry(count);

    Block condition;
    for (std::size_t i = 0; i < loop.inputs.size(); ++i) {
      condition.inputs.push_back(graph_.AddTensor({.name = emit_.name()}));
      loop.outputs.push_back(graph_.AddTensor({.name = emit_.name()}));
    }
    condition.outputs = {
        Emitter(graph_, condition.nodes)
            .Op(OpCode::kLess, {condition.inputs[0], dynamic ? condition.inputs.back() : count})};
    loop.blocks = {AddBlock(graph_, std::move(condition)), AddBlock(graph_, std::move(body))};
    emit_.Add(loop);
    Ids outputs;
    for (int i = 0; i < std::ssize(slots); ++i)
      outputs.push_back(i < scan_.carried ? loop.outputs[slots[i]]
                                          : Reversed(loop.outputs[slots[i]]));
    return outputs;
  }

  Ids AsChain() {
    std::vector<Ids> rows;
    for (int i = 0; i < scan_.scanned; ++i)
      rows.push_back(emit_.Ops(OpCode::kUnpack, {node_.inputs[scan_.carried + i]}, steps_));
    Ids values = node_.inputs;
    std::vector<Ids> stacks(body_.outputs.size() - scan_.carried, Ids(steps_));
    for (int step = 0; step < steps_; ++step) {
      const int t = scan_.reverse ? steps_ - 1 - step : step;
      for (int i = 0; i < scan_.scanned; ++i) values[scan_.carried + i] = rows[i][t];
      const Ids results = NodeCopier(emit_).Inline(node_.blocks[0], values);
      std::copy_n(results.begin(), scan_.carried, values.begin());
      for (std::size_t i = 0; i < stacks.size(); ++i) stacks[i][t] = results[scan_.carried + i];
    }
    values.resize(scan_.carried);
    for (const Ids& stack : stacks) values.push_back(emit_.Op(OpCode::kPack, stack));
    return values;
  }

 private:
  bool IsScanned(int input) const {
    return input >= scan_.carried && input < scan_.carried + scan_.scanned;
  }

  TensorId Reversed(TensorId id) {
    return scan_.reverse ? emit_.Op(OpCode::kReverse, {id, emit_.Ints({0})}) : id;
  }

  // A tensor of the outer block with the shape of a result.
  TensorId LikeResult(int output) {
    for (int i = 0; i < scan_.carried; ++i) {
      if (body_.outputs[i] == body_.outputs[output]) return node_.inputs[i];
    }
    // Only the shapes of this step are read, so Rondo never runs it.
    if (first_step_.empty()) {
      Ids arguments = node_.inputs;
      for (int i = scan_.carried; i < scan_.carried + scan_.scanned; ++i)
        arguments[i] = emit_.Op(OpCode::kGather, {arguments[i], emit_.Int(0)});
      first_step_ = NodeCopier(emit_).Inline(node_.blocks[0], arguments);
    }
    return first_step_[output];
  }

  // A fill rather than a constant, which would make the file grow with the steps.
  TensorId EmptyStack(int output, TensorId count) {
    const Tensor row = graph_.tensors[body_.outputs[output]];
    std::vector<int> sizes(row.shape.begin(), row.shape.end());
    TensorId dims = kNone;
    if (row.dynamic_axes == 0 && graph_.tensors[count].is_constant()) {
      sizes.insert(sizes.begin(), steps_);
      dims = emit_.Ints(sizes);
    } else {
      dims = emit_.Reshape(count, {1});
      const TensorId rest = row.dynamic_axes == 0 ? emit_.Ints(sizes)
                                                  : emit_.Op(OpCode::kShape, {LikeResult(output)});
      if (!sizes.empty()) dims = emit_.Op(OpCode::kConcat, {dims, rest});
    }
    const Tensor zero =
        MakeConstant(row.type, {}, Bytes::Own(std::vector<std::byte>(SizeOf(row.type))));
    return emit_.Op(OpCode::kFill, {dims, emit_.Constant(zero)});
  }

  const Node& node_;
  Editor& emit_;
  Graph& graph_;
  ScanAttributes scan_;
  Block body_;
  int steps_;
  Ids first_step_;
};

bool HasScan(const Graph& graph) {
  const auto is_scan = [&](const Node& node) {
    return node.op == OpCode::kScan && !IsUnchecked(graph, node);
  };
  return std::ranges::any_of(
      graph.blocks, [&](const Block& block) { return std::ranges::any_of(block.nodes, is_scan); });
}

}  // namespace

Status LowerScans(Graph& graph, Lowering lowering) {
  std::int64_t unrolled_nodes = 0;
  const auto lower = [&](const Node& node, Editor& emit) -> Result<std::vector<TensorId>> {
    if (node.op != OpCode::kScan) return std::vector<TensorId>();
    if (lowering == Lowering::kLoop) return ScanLowering(node, emit).AsLoop();
    unrolled_nodes += RowCount(graph, node) * (std::ssize(emit.nodes(node.blocks[0])) + 1);
    const TensorId rows = node.inputs[node.attributes.as<ScanAttributes>().carried];
    if (graph.tensors[rows].is_dynamic(0) || unrolled_nodes > kMaxNodes)
      return Unsupported("its steps are not fixed, or are too many to unroll; use a loop");
    return ScanLowering(node, emit).AsChain();
  };
  RONDO_TRY(CheckUntakenArms(graph, Float32Ops()));
  // Each round copies the bodies as they were, with the SCANs in them.
  while (HasScan(graph)) RONDO_TRY(LowerNodes(graph, lower));
  return {};
}

}  // namespace rondo
