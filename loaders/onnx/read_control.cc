// Loop and Scan as WHILE, and If as IF.

#include <algorithm>
#include <map>

#include "loaders/onnx/loop_builder.h"
#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

// Whether a graph's output is the value of this name, passed on unchanged. A loop need not carry
// such a value, which is often a weight.
bool Forwards(const GraphProto& graph, std::string_view output, std::string_view name) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->op_type == "Identity" && node->inputs.size() == 1 && node->outputs.size() == 1 &&
        node->outputs[0] == output) {
      output = node->inputs[0];
    }
  }
  return output == name;
}

// Whether the graph does nothing with a sequence but append one entry and pass it on.
bool Appends(const GraphProto& graph, std::string_view output, std::string_view name) {
  int appends = 0;
  for (const NodeProto& node : graph.nodes) {
    std::set<std::string_view> reads;
    CollectReads(node, reads);
    if (node.op_type == "SequenceInsert" && node.outputs.size() == 1 && node.outputs[0] == output &&
        !node.inputs.empty() && node.inputs[0] == name) {
      ++appends;
    } else if (reads.contains(name) || reads.contains(output)) {
      return false;
    }
  }
  const auto is_either = [&](const ValueInfo& value) {
    return value.name == name || value.name == output;
  };
  return appends == 1 && std::count_if(graph.outputs.begin(), graph.outputs.end(), is_either) == 1;
}

// The value of a constant condition.
std::optional<bool> Truth(const Builder& b, TensorId condition) {
  const Tensor& example = b.Example(condition);
  if (example.type != DType::kBool || example.shape.size() != 1) {
    Refuse(InvalidFile("its condition is %s, not a single bool", Describe(example).c_str()));
  }
  if (!b.HasFixedValue(condition)) return std::nullopt;
  return example.values<std::uint8_t>()[0] != 0;
}

void ExpectSignature(const GraphProto& body, int inputs, int outputs) {
  if (std::ssize(body.inputs) != inputs || std::ssize(body.outputs) < outputs) {
    Refuse(InvalidFile("its subgraph has %zu inputs and %zu outputs, expected %d and %d or more",
                       body.inputs.size(), body.outputs.size(), inputs, outputs));
  }
}

// The most trips, or kNone if there is no limit or one that stands for none.
TensorId TripLimit(Builder& b, NodeReader& node) {
  if (node.OptionalInput(0) == kNone) return kNone;
  const TensorId limit = b.Cast(b.ToScalar(node.Input(0)), DType::kInt64);
  const std::optional<Int64s> value = b.ConstantInts(limit);
  return value && value->front() >= INT32_MAX ? kNone : limit;
}

// limit?, condition?, states... -> states..., stacks...
// The body: trip, condition, states... -> condition, states..., rows...
Ids Loop(Builder& b, NodeReader& node) {
  const GraphProto& body = node.Subgraph("body");
  Ids firsts;
  for (int i = 2; i < node.input_count(); ++i) firsts.push_back(node.Input(i));
  const int count = static_cast<int>(firsts.size());
  ExpectSignature(body, count + 2, count + 1);
  TensorId trips = TripLimit(b, node);
  const TensorId yes = b.Scalar(1, DType::kBool);
  // Without a condition the loop starts, and still stops when its body says so. The standard
  // has it go on, but files are made and tested with onnxruntime, which stops.
  const TensorId starts = node.OptionalInput(1) == kNone ? yes : b.ToScalar(node.Input(1));
  Truth(b, starts);  // Refuses any other type.

  LoopBuilder loop(b);
  GraphReader reader = node.graph().Nested();
  reader.Bind(body.inputs[0].name, loop.trip());
  reader.Bind(body.inputs[1].name, yes);
  // A sequence that only grows is a stack: each trip appends to an empty one.
  std::vector<int> stacks;
  Ids wanted;
  for (int i = 0; i < count; ++i) {
    const std::string& name = body.inputs[i + 2].name;
    const std::string& output = body.outputs[i + 1].name;
    const bool grows = Appends(body, output, name);
    if (grows) stacks.push_back(i);
    wanted.push_back(grows || Forwards(body, output, name) ? firsts[i] : loop.Carry(firsts[i]));
    reader.Bind(name, grows ? EmptySequence(b) : wanted.back());
  }
  const Ids outputs = reader.Read(body);
  for (int i = 0; i < count; ++i) {
    if (wanted[i] != firsts[i]) loop.SetNext(wanted[i], outputs[i + 1]);
  }

  TensorId running = kNone;
  const bool always = Truth(b, outputs[0]) == true;
  if (always && trips == kNone && starts == yes) Refuse(InvalidFile("it never ends"));
  if (always && trips != kNone) {
    if (starts != yes) trips = loop.Outside([&] { return loop.TripsIf(starts, trips); });
  } else if (const std::optional<TensorId> counted = loop.TripsWhile(starts, outputs[0], trips)) {
    trips = *counted;
  } else {
    running = loop.Carry(starts);
    loop.SetNext(running, b.ToScalar(outputs[0]));
  }
  if (running != kNone && (!stacks.empty() || std::ssize(outputs) > count + 1)) {
    Refuse(
        Unsupported("it stacks what its trips give, but its number of trips depends on the data"));
  }
  for (const int i : stacks) wanted[i] = loop.Accumulate(b.Squeeze(outputs[i + 1], 0), trips);
  for (std::size_t i = count + 1; i < outputs.size(); ++i) {
    wanted.push_back(loop.Accumulate(outputs[i], trips));
  }
  Ids results = loop.Finish(trips, running, wanted);
  for (const int i : stacks) results[i] = JoinSequences(b, firsts[i], results[i]);
  return results;
}

// An attribute with an entry per scanned tensor, all 0 by default.
Int64s PerScan(NodeReader& node, const char* name, std::size_t count) {
  Int64s values = node.Has(name) ? node.Ints(name) : Int64s(count);
  if (values.size() != count) Refuse(InvalidFile("%s needs %zu entries", name, count));
  return values;
}

// states..., sequences... -> states..., stacks...
Ids Scan(Builder& b, NodeReader& node) {
  if (node.opset() < 9) Refuse(Unsupported("the Scan of opset 8 is not supported"));
  const GraphProto& body = node.Subgraph("body");
  Ids firsts = node.Inputs();
  const std::int64_t scanned = node.Int("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(firsts)) Refuse(InvalidFile("num_scan_inputs is wrong"));
  Ids sequences(firsts.end() - scanned, firsts.end());
  firsts.resize(firsts.size() - scanned);
  const int count = static_cast<int>(firsts.size());
  ExpectSignature(body, node.input_count(), count);
  const Int64s input_axes = PerScan(node, "scan_input_axes", scanned);
  const Int64s input_directions = PerScan(node, "scan_input_directions", scanned);
  const Int64s output_axes = PerScan(node, "scan_output_axes", body.outputs.size() - count);
  const Int64s output_directions = PerScan(node, "scan_output_directions", output_axes.size());
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    const int rank = b.Rank(sequences[i]);
    sequences[i] =
        b.Rearrange(sequences[i], MoveAxis(rank, Require(ResolveAxis(input_axes[i], rank)), 0));
    if (input_directions[i] != 0) sequences[i] = b.Op(kReverse, {sequences[i], b.Ints({0})});
  }
  const TensorId trips = b.Dim(sequences[0], 0);

  LoopBuilder loop(b);
  GraphReader reader = node.graph().Nested();
  Ids wanted;
  for (int i = 0; i < count; ++i) {
    const std::string& name = body.inputs[i].name;
    wanted.push_back(Forwards(body, body.outputs[i].name, name) ? firsts[i]
                                                                : loop.Carry(firsts[i]));
    reader.Bind(name, wanted.back());
  }
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    reader.Bind(body.inputs[count + i].name, b.Op(kGather, {sequences[i], loop.trip()}));
  }
  const Ids outputs = reader.Read(body);
  for (int i = 0; i < count; ++i) {
    if (wanted[i] != firsts[i]) loop.SetNext(wanted[i], outputs[i]);
  }
  for (std::size_t i = count; i < outputs.size(); ++i) {
    wanted.push_back(loop.Accumulate(outputs[i], trips));
  }
  Ids results = loop.Finish(trips, kNone, wanted);
  for (std::size_t i = 0; i < output_axes.size(); ++i) {
    TensorId& stack = results[count + i];
    if (output_directions[i] != 0) stack = b.Op(kReverse, {stack, b.Ints({0})});
    const int rank = b.Rank(stack);
    stack = b.Rearrange(stack, MoveAxis(rank, 0, Require(ResolveAxis(output_axes[i], rank))));
  }
  return results;
}

Ids If(Builder& b, NodeReader& node) {
  const TensorId condition = node.Input(0);
  const std::array arms = {&node.Subgraph("then_branch"), &node.Subgraph("else_branch")};
  for (const GraphProto* arm : arms) ExpectSignature(*arm, 0, node.output_count());
  if (const std::optional<bool> truth = Truth(b, condition)) {
    return node.graph().Nested().Read(*arms[*truth ? 0 : 1]);
  }

  // A condition on a dynamic axis has a value at the example shapes.
  const bool folds = b.Example(condition).is_constant();
  const int taken = folds && b.Example(condition).values<std::uint8_t>()[0] == 0 ? 1 : 0;
  Scope& outer = b.scope();
  const std::array scopes = {&b.NewScope(), &b.NewScope()};
  scopes[1 - taken]->tolerant |= folds;
  std::array<Block, 2> blocks;
  for (int i = 0; i < 2; ++i) {
    b.Enter(*scopes[i]);
    for (const TensorId id : node.graph().Nested().Read(*arms[i])) {
      blocks[i].outputs.push_back(b.Local(id));
    }
    blocks[i].nodes = std::move(scopes[i]->nodes);
  }
  // Both arms take whatever either captures.
  Ids inputs = {condition};
  std::map<TensorId, TensorId> captures = scopes[0]->captures;
  captures.insert(scopes[1]->captures.begin(), scopes[1]->captures.end());
  for (const auto& capture : captures) {
    inputs.push_back(capture.first);
    for (int i = 0; i < 2; ++i) {
      b.Enter(*scopes[i]);
      blocks[i].inputs.push_back(b.Local(capture.first));
    }
  }
  b.Enter(outer);
  return b.Control(kIf, inputs, node.output_count(), std::move(blocks[0]), std::move(blocks[1]));
}

constexpr Translation kControlTranslations[] = {
    {"If", 1, &If},
    {"Loop", kAnyCount, &Loop},
    {"Scan", kAnyCount, &Scan},
};

}  // namespace

std::span<const Translation> ControlTranslations() { return kControlTranslations; }

}  // namespace rondo::onnx
