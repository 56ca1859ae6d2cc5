// WHILE as Loop, SCAN as Scan, and IF as If. A subgraph reads what does not change straight from
// outside.

#include <algorithm>

#include "loaders/onnx/node_writer.h"
#include "loaders/onnx/tensor_data.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

// Settles a value's layout before the subgraph, which might run many times.
Value Outside(NodeWriter& w, TensorId id) {
  const Value value = w.Get(id);
  return value.constant ? value : Value{w.Name(value)};
}

// A subgraph's output must be written by one of its own nodes, and listed once.
ValueInfo OutputOf(NodeWriter& w, const Value& value, DType type) {
  return {w.Op("Identity", {value}).name, EncodeType(type)};
}

const Node* ProducedBy(const NodeWriter& w, TensorId id, OpCode op) {
  const Node* node = w.Producer(id);
  return node != nullptr && node->op == op ? node : nullptr;
}

bool StartsWith(const NodeWriter& w, TensorId id, std::int64_t value) {
  const Tensor& tensor = w.tensor(id);
  return tensor.is_constant() && IsIndex(tensor.type) && tensor.shape.size() > 0 &&
         IntsOf(tensor)[0] == value;
}

bool IsRead(const Graph& graph, TensorId id) {
  const auto has = [&](const std::vector<TensorId>& ids) {
    return std::count(ids.begin(), ids.end(), id) > 0;
  };
  const auto reads = [&](const Node& node) { return has(node.inputs); };
  return std::any_of(graph.blocks.begin(), graph.blocks.end(), [&](const Block& block) {
    return has(block.outputs) || std::any_of(block.nodes.begin(), block.nodes.end(), reads);
  });
}

// The count that a tensor holds, whatever its rank and its integer type.
TensorId Origin(const NodeWriter& w, TensorId id) {
  while (const Node* node = w.Producer(id)) {
    const bool keeps = node->op == kCast || node->op == kExpandDims || node->op == kReshape ||
                       (node->op == kMaximum && StartsWith(w, node->inputs[1], 0));
    if (!keeps || !IsIndex(w.tensor(node->inputs[0]).type)) break;
    id = node->inputs[0];
  }
  return id;
}

// The first element of an index vector, if a tensor of its own holds it.
TensorId Head(const NodeWriter& w, TensorId id) {
  const Node* join = w.Producer(id);
  const bool joins = join != nullptr && (join->op == kConcat || join->op == kPack);
  return Origin(w, joins ? join->inputs[0] : id);
}

// Whether two counts are one tensor, or the same entry of one tensor's shape.
bool IsSameCount(const NodeWriter& w, TensorId a, TensorId b) {
  if (a == b) return true;
  const Node* picks[] = {ProducedBy(w, a, kStridedSlice), ProducedBy(w, b, kStridedSlice)};
  if (picks[0] == nullptr || picks[1] == nullptr) return false;
  const Node* first = ProducedBy(w, picks[0]->inputs[0], kShape);
  const Node* second = ProducedBy(w, picks[1]->inputs[0], kShape);
  const auto is_index = [&](const Node* pick) {
    const auto masks = pick->attributes.as<StridedSliceAttributes>();
    return masks.shrink_axis_mask == 1 && masks.begin_mask == 0 &&
           w.tensor(pick->inputs[1]).is_constant();
  };
  return first != nullptr && second != nullptr && first->inputs == second->inputs &&
         is_index(picks[0]) && is_index(picks[1]) &&
         w.ConstantInts(picks[0]->inputs[1]) == w.ConstantInts(picks[1]->inputs[1]);
}

class LoopWriter {
 public:
  LoopWriter(NodeWriter& w, const Node& node)
      : w_(w),
        node_(node),
        test_(w.graph().blocks[node.blocks[0]]),
        body_(w.graph().blocks[node.blocks[1]]) {
    // The condition may be a carried flag, a count of trips, or both.
    const Node* both = ProducedBy(w, test_.outputs[0], kLogicalAnd);
    flag_ = TestedValue(both == nullptr ? test_.outputs[0] : both->inputs[1]);
    FindCounter(both == nullptr ? test_.outputs[0] : both->inputs[0]);
    if (both != nullptr &&
        (flag_ == kNone || counter_ == kNone || IsRead(w.graph(), node.outputs[counter_]))) {
      flag_ = counter_ = kNone;
    }
    if (flag_ != kNone && IsRead(w.graph(), node.outputs[flag_])) flag_ = counter_ = kNone;
  }

  Values Write() {
    Values firsts;
    std::vector<int> carried;
    std::vector<int> stacked;
    for (int i = 0; i < std::ssize(node_.inputs); ++i) {
      firsts.push_back(Outside(w_, node_.inputs[i]));
      if (i != counter_ && i != flag_ && !IsFixed(i)) (IsStack(i) ? stacked : carried).push_back(i);
    }
    Values inputs(2);
    if (counter_ != kNone) inputs[0] = w_.GetLongs(trips_);
    inputs[1] = Condition(firsts);
    for (const int i : carried) inputs.push_back(firsts[i]);
    // The second operand may not be left out if it is the last.
    if (inputs.size() == 2 && inputs[1].absent()) inputs[1] = True();

    GraphProto body = Body(firsts, carried, stacked);
    carried.insert(carried.end(), stacked.begin(), stacked.end());
    const Values lasts = w_.Ops("Loop", inputs, std::vector(carried.size(), true),
                                {GraphAttribute("body", std::move(body))});
    Values outputs = firsts;
    for (std::size_t i = 0; i < carried.size(); ++i) outputs[carried[i]] = lasts[i];
    if (counter_ != kNone) outputs[counter_] = w_.Get(trips_);
    return outputs;
  }

 private:
  static Value True() {
    return NodeWriter::Constant(MakeConstant(DType::kBool, {}, Bytes::Own({std::byte{1}})));
  }

  bool IsFixed(int index) const { return body_.outputs[index] == body_.inputs[index]; }

  // The index of the scalar value that a tensor of the condition is, or kNone.
  int TestedValue(TensorId id) const {
    const auto found = std::find(test_.inputs.begin(), test_.inputs.end(), id);
    if (found == test_.inputs.end() || w_.tensor(id).shape.rank() > 0) return kNone;
    return static_cast<int>(found - test_.inputs.begin());
  }

  // Looks for `for (i = 0; i < trips; ++i)`.
  void FindCounter(TensorId test) {
    const Node* less = ProducedBy(w_, test, kLess);
    if (less == nullptr) return;
    const int counter = TestedValue(less->inputs[0]);
    const int bound = TestedValue(less->inputs[1]);
    if (counter == kNone || !StartsWith(w_, node_.inputs[counter], 0)) return;
    if (bound == kNone ? !w_.tensor(less->inputs[1]).is_constant() : !IsFixed(bound)) return;
    const Node* add = ProducedBy(w_, body_.outputs[counter], kAdd);
    if (add == nullptr || add->inputs[0] != body_.inputs[counter] ||
        !StartsWith(w_, add->inputs[1], 1) || w_.tensor(less->outputs[0]).shape.rank() != 0) {
      return;
    }
    counter_ = counter;
    trips_ = bound == kNone ? less->inputs[1] : node_.inputs[bound];
  }

  // Whether the value has one row for each trip, which that trip writes and nothing reads.
  bool IsStack(int index) const {
    const TensorId rows = body_.inputs[index];
    const Node* update = ProducedBy(w_, body_.outputs[index], kUpdateSlice);
    const Node* fill = ProducedBy(w_, node_.inputs[index], kFill);
    if (counter_ == kNone || flag_ != kNone || update == nullptr || fill == nullptr ||
        update->inputs[0] != rows || Head(w_, update->inputs[2]) != body_.inputs[counter_]) {
      return false;
    }
    const Shape& shape = w_.tensor(rows).shape;
    if (w_.tensor(update->inputs[1]).shape != WithAxis(WithoutAxis(shape, 0), 0, 1)) return false;
    const auto reads = [&](const std::vector<TensorId>& ids) {
      return std::count(ids.begin(), ids.end(), rows) +
             std::count(ids.begin(), ids.end(), update->outputs[0]);
    };
    std::ptrdiff_t readers = reads(body_.outputs);
    for (const Node& node : body_.nodes) readers += reads(node.inputs);
    const TensorId count = Head(w_, fill->inputs[0]);
    const bool constant = w_.tensor(trips_).is_constant();
    return readers == 2 && (constant ? StartsWith(w_, count, w_.ConstantInts(trips_)[0])
                                     : IsSameCount(w_, count, Origin(w_, trips_)));
  }

  // Absent if the count of trips says it all.
  Value Condition(const Values& values) {
    if (flag_ != kNone) return values[flag_];
    if (counter_ != kNone) return {};
    const int rank = w_.tensor(test_.outputs[0]).shape.rank();
    return w_.Rearrange(WriteBlock(w_, test_, values)[0], rank, {});
  }

  GraphProto Body(Values values, const std::vector<int>& carried, const std::vector<int>& stacked) {
    const auto type_of = [&](int index) { return w_.tensor(node_.inputs[index]).type; };
    const std::vector<Dimension> scalar;
    std::vector<ValueInfo> inputs = {{w_.NewName("trip"), EncodeType(DType::kInt64), scalar},
                                     {w_.NewName("running"), EncodeType(DType::kBool), scalar}};
    w_.EnterSubgraph();
    for (const int i : carried) {
      values[i] = {inputs.emplace_back(ValueInfo{w_.NewName(""), EncodeType(type_of(i))}).name};
    }
    if (counter_ != kNone) {
      values[counter_] = {inputs[0].name};
      if (type_of(counter_) != DType::kInt64)
        values[counter_] = w_.Cast(values[counter_], type_of(counter_));
    }
    const Value running = {inputs[1].name};
    if (flag_ != kNone) values[flag_] = running;
    const Values nexts = WriteBlock(w_, body_, values);
    const Value goes_on = counter_ == kNone || flag_ != kNone ? Condition(nexts) : running;
    std::vector<ValueInfo> outputs = {OutputOf(w_, goes_on, DType::kBool)};
    for (const int i : carried) outputs.push_back(OutputOf(w_, nexts[i], type_of(i)));
    for (const int i : stacked) {
      const TensorId row = w_.Producer(body_.outputs[i])->inputs[1];
      const int rank = w_.tensor(row).shape.rank();
      outputs.push_back(
          OutputOf(w_, w_.Rearrange(w_.Get(row), rank, SqueezeMap(rank, {0})), type_of(i)));
    }
    GraphProto body = w_.LeaveSubgraph();
    body.inputs = std::move(inputs);
    body.outputs = std::move(outputs);
    return body;
  }

  NodeWriter& w_;
  const Node& node_;
  const Block& test_;
  const Block& body_;
  int counter_ = kNone;     // The index of a value that counts the trips.
  int flag_ = kNone;        // The index of a value that says whether to go on.
  TensorId trips_ = kNone;  // With a counter, in the block around the loop.
};

// onnxruntime sizes a Scan's outputs by the shapes that its body declares.
ValueInfo WithShape(ValueInfo value, const Tensor& tensor) {
  value.shape.emplace();
  for (int axis = 0; axis < tensor.shape.rank(); ++axis)
    value.shape->push_back(tensor.is_dynamic(axis) ? Dimension() : Dimension{tensor.shape[axis]});
  return value;
}

Values WriteScan(NodeWriter& w, const Node& node) {
  const auto scan = node.attributes.as<ScanAttributes>();
  const Block& block = w.graph().blocks[node.blocks[0]];
  Values arguments;
  for (const TensorId id : node.inputs) arguments.push_back(Outside(w, id));
  const Values operands(arguments.begin(), arguments.begin() + scan.carried + scan.scanned);

  w.EnterSubgraph();
  std::vector<ValueInfo> inputs;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Tensor& input = w.tensor(block.inputs[i]);
    inputs.push_back(WithShape({w.NewName(""), EncodeType(input.type)}, input));
    arguments[i] = {inputs.back().name};
  }
  std::vector<ValueInfo> outputs;
  for (const Value& value : WriteBlock(w, block, arguments)) {
    const Tensor& output = w.tensor(block.outputs[outputs.size()]);
    outputs.push_back(WithShape(OutputOf(w, value, output.type), output));
  }
  GraphProto body = w.LeaveSubgraph();
  body.inputs = std::move(inputs);
  body.outputs = std::move(outputs);

  std::vector<Attribute> attributes = {IntAttribute("num_scan_inputs", scan.scanned),
                                       GraphAttribute("body", std::move(body))};
  const std::size_t stacks = block.outputs.size() - scan.carried;
  if (scan.reverse) {
    attributes.push_back(IntsAttribute("scan_input_directions", Int64s(scan.scanned, 1)));
    if (stacks > 0)
      attributes.push_back(IntsAttribute("scan_output_directions", Int64s(stacks, 1)));
  }
  return w.Ops("Scan", operands, std::vector(node.outputs.size(), true), std::move(attributes));
}

Values If(NodeWriter& w, const Node& node) {
  Values arguments;
  for (std::size_t i = 1; i < node.inputs.size(); ++i)
    arguments.push_back(Outside(w, node.inputs[i]));
  std::vector<Attribute> arms;
  for (const char* name : {"then_branch", "else_branch"}) {
    w.EnterSubgraph();
    std::vector<ValueInfo> outputs;
    for (const Value& value :
         WriteBlock(w, w.graph().blocks[node.blocks[arms.size()]], arguments)) {
      outputs.push_back(OutputOf(w, value, w.tensor(node.outputs[outputs.size()]).type));
    }
    GraphProto arm = w.LeaveSubgraph();
    arm.outputs = std::move(outputs);
    arms.push_back(GraphAttribute(name, std::move(arm)));
  }
  return w.Ops("If", {w.Get(node.inputs[0])}, std::vector(node.outputs.size(), true),
               std::move(arms));
}

}  // namespace

Values WriteControl(NodeWriter& w, const Node& node) {
  if (node.op == kWhile) return LoopWriter(w, node).Write();
  if (node.op == kScan) return WriteScan(w, node);
  return node.op == kIf ? If(w, node) : Values();
}

}  // namespace rondo::onnx
