// Loop and Scan as WHILE, and If as IF.
//
// ONNX stacks what each trip puts out, however many trips there are. Our shapes are fixed, so each
// such output becomes a tensor with a row per trip, and the loop's trips must be known beforehand.

#include <algorithm>
#include <map>

#include "loaders/onnx/node_reader.h"

namespace rondo::onnx {
namespace {

using enum OpCode;

// Whether a graph's output is the value of this name, passed on unchanged.
bool Forwards(const GraphProto& graph, std::string_view output, std::string_view name) {
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->op_type == "Identity" && node->inputs.size() == 1 && node->outputs.size() == 1 &&
        node->outputs[0] == output) {
      output = node->inputs[0];
    }
  }
  return output == name;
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

// A WHILE under construction. It is made in the block around the loop, and leaves the builder in
// the loop's body.
class LoopBuilder {
 public:
  explicit LoopBuilder(Builder& b) : b_(b), outer_(b.scope()), body_(b.NewScope()) {
    const TensorId zero = b.Scalar(0, DType::kInt64);
    b.Enter(body_);
    const TensorId trip = Carry(zero);
    SetNext(trip, b.Op(kAdd, {trip, b.Scalar(1, DType::kInt64)}));
  }

  // The number of the current trip, as int64.
  TensorId trip() const { return values_[0].current; }

  // Returns what the body reads as the value's current state.
  TensorId Carry(TensorId first) {
    values_.push_back({first, b_.Argument(first)});
    return values_.back().current;
  }
  void SetNext(TensorId current, TensorId next) { ValueOf(current).next = b_.Local(next); }

  // The number of trips, as int64 in the outer block, if a condition for going on fixes it. That is
  // so for `counter < bound`, and for several of those joined by And. The first trip is taken.
  std::optional<TensorId> TripsWhile(TensorId condition) {
    const Node* found = b_.Producer(condition);
    if (found == nullptr) return std::nullopt;
    const Node test = *found;
    if (test.op == kLogicalAnd) {
      const std::optional<TensorId> first = TripsWhile(test.inputs[0]);
      const std::optional<TensorId> second = TripsWhile(test.inputs[1]);
      if (!first || !second) return std::nullopt;
      return Outside([&] { return b_.Op(kMinimum, {*first, *second}); });
    }
    if (test.op != kLess && test.op != kGreater) return std::nullopt;
    const TensorId count = BeforeWidening(test.inputs[test.op == kLess ? 0 : 1]);
    TensorId bound = FromOutside(BeforeWidening(test.inputs[test.op == kLess ? 1 : 0]));
    const auto counter = std::find_if(values_.begin(), values_.end(), [&](const Value& value) {
      return IsCounter(value) && (count == value.current || IsSuccessor(count, value.current));
    });
    if (bound == kNone || counter == values_.end()) return std::nullopt;
    counter_ = static_cast<int>(counter - values_.begin());
    const bool lags = count == counter->current;
    return Outside([&] {
      bound = b_.ToScalar(bound);
      bound = b_.Cast(IsReal(b_.Type(bound)) ? b_.Op(kCeil, {bound}) : bound, DType::kInt64);
      const TensorId one = b_.Scalar(1, DType::kInt64);
      return b_.Op(kMaximum, {lags ? b_.Op(kAdd, {bound, one}) : bound, one});
    });
  }

  // Carries a tensor that takes `element` as its next row in each trip. Returns its current state.
  TensorId Accumulate(TensorId element, TensorId trips) {
    element = b_.Local(element);
    const TensorId zeros = Outside([&] {
      const TensorId dims = b_.Concat({b_.Unsqueeze(trips, 0), ElementDims(element)});
      return b_.Op(kFill, {dims, b_.Scalar(0, b_.Type(element))});
    });
    const TensorId rows = Carry(zeros);
    const TensorId row = values_[counter_].current;
    const TensorId origin = b_.Cast(b_.Longs(Int64s(b_.Rank(element), 0)), b_.Type(row));
    const TensorId start = b_.Concat({b_.Unsqueeze(row, 0), origin});
    SetNext(rows, b_.Op(kUpdateSlice, {rows, b_.Unsqueeze(element, 0), start}));
    return rows;
  }

  // Ends the body and emits the loop, which runs for at most `trips` trips and while the carried
  // value `running` is true. One of the two may be kNone. Returns the last state of each of
  // `wanted`.
  Ids Finish(TensorId trips, TensorId running, const Ids& wanted) {
    if (trips == kNone || counter_ != 0) DropUnreadTrip();
    const int counter = counter_;
    if (trips != kNone) {
      trips = Outside([&] { return b_.Cast(trips, b_.Type(values_[counter].first)); });
      trips = b_.Local(trips);
    }
    for (const auto& [outer, inner] : body_.captures) values_.push_back({outer, inner, inner});

    Scope& test = Outside([&] { return std::ref(b_.NewScope()); });
    b_.Enter(test);
    Block condition;
    Block body{.nodes = std::move(body_.nodes)};
    Ids firsts;
    for (const Value& value : values_) {
      firsts.push_back(value.first);
      condition.inputs.push_back(b_.Argument(value.first));
      body.inputs.push_back(value.current);
      body.outputs.push_back(value.next);
    }
    const auto tested = [&](TensorId id) {
      return b_.IsStored(id) ? id : condition.inputs[IndexOf(id)];
    };
    TensorId goes_on = running == kNone ? kNone : tested(running);
    if (trips != kNone) {
      const TensorId below = b_.Op(kLess, {condition.inputs[counter], tested(trips)});
      goes_on = goes_on == kNone ? below : b_.Op(kLogicalAnd, {below, goes_on});
    }
    condition.outputs = {goes_on};
    condition.nodes = std::move(test.nodes);

    b_.Enter(outer_);
    const int count = static_cast<int>(firsts.size());
    const Ids lasts = b_.Control(kWhile, firsts, count, std::move(condition), std::move(body));
    Ids results;
    for (const TensorId id : wanted) {
      results.push_back(IndexOf(id) < count ? lasts[IndexOf(id)] : id);
    }
    return results;
  }

  // Runs `emit` in the block around the loop.
  template <class Emit>
  std::invoke_result_t<Emit> Outside(Emit emit) {
    b_.Enter(outer_);
    const auto result = emit();
    b_.Enter(body_);
    return result;
  }

 private:
  struct Value {
    TensorId first;
    TensorId current;
    TensorId next = kNone;
  };

  int IndexOf(TensorId current) const {
    const auto is_it = [&](const Value& value) { return value.current == current; };
    return static_cast<int>(std::find_if(values_.begin(), values_.end(), is_it) - values_.begin());
  }
  Value& ValueOf(TensorId current) { return values_[IndexOf(current)]; }

  // tf2onnx compares counters as floats.
  TensorId BeforeWidening(TensorId id) const {
    const Node* node = b_.Producer(id);
    const bool widens = node != nullptr && node->op == kCast && IsIndex(b_.Type(node->inputs[0])) &&
                        (IsReal(b_.Type(id)) || b_.Type(id) == DType::kInt64);
    return widens ? node->inputs[0] : id;
  }

  // The outer block's tensor, if this one is a constant or a capture. Otherwise kNone.
  TensorId FromOutside(TensorId id) const {
    for (const auto& [outer, inner] : body_.captures) {
      if (inner == id) return outer;
    }
    return b_.IsStored(id) ? id : kNone;
  }

  bool IsSuccessor(TensorId id, TensorId of) const {
    const Node* node = b_.Producer(id);
    if (node == nullptr || node->op != kAdd || b_.Rank(id) != 0) return false;
    const auto is_one = [&](int i) { return b_.ConstantInts(node->inputs[i]) == Int64s{1}; };
    return (node->inputs[0] == of && is_one(1)) || (node->inputs[1] == of && is_one(0));
  }

  // Whether the value always equals the number of the trip.
  bool IsCounter(const Value& value) const {
    return b_.ConstantInts(value.first) == Int64s{0} && IsSuccessor(value.next, value.current);
  }

  void DropUnreadTrip() {
    const Value own = values_[0];
    const auto is_own = [&](TensorId id) { return id == own.current || id == own.next; };
    const auto reads = [&](const Node& node) {
      return node.outputs[0] != own.next &&
             std::any_of(node.inputs.begin(), node.inputs.end(), is_own);
    };
    const auto passes = [&](const Value& value) { return is_own(value.next); };
    if (std::any_of(body_.nodes.begin(), body_.nodes.end(), reads) ||
        std::any_of(values_.begin() + 1, values_.end(), passes)) {
      return;
    }
    body_.nodes.erase(body_.nodes.begin());
    values_.erase(values_.begin());
    --counter_;
  }

  // The sizes of a tensor of the body, for the outer block.
  TensorId ElementDims(TensorId element) {
    for (const Value& value : values_) {
      if (value.next == element || value.current == element) return b_.Dims(value.first);
    }
    const Shape shape = b_.ExampleShape(element);
    if (b_.HasFixedShape(element)) return b_.Longs({shape.begin(), shape.end()});

    // A copy of the first trip, of which specialising keeps nothing but this shape.
    std::map<TensorId, TensorId> copies;
    for (const Value& value : values_) copies[value.current] = value.first;
    for (const auto& [outer, inner] : body_.captures) copies[inner] = outer;
    for (const Node& node : body_.nodes) {
      if (copies.contains(element)) break;
      if (!node.blocks.empty()) {
        Refuse(Unsupported("it stacks a result of an inner loop or branch whose shape is dynamic"));
      }
      Ids inputs = node.inputs;
      for (TensorId& id : inputs) id = copies.contains(id) ? copies[id] : id;
      const int count = static_cast<int>(node.outputs.size());
      const Ids outputs = b_.Ops(node.op, inputs, count, node.attributes);
      for (int i = 0; i < count; ++i) copies[node.outputs[i]] = outputs[i];
    }
    return b_.Dims(copies[element]);
  }

  Builder& b_;
  Scope& outer_;
  Scope& body_;
  std::vector<Value> values_;
  int counter_ = 0;  // The value that the condition tests.
};

void ExpectSignature(const GraphProto& body, int inputs, int outputs) {
  if (std::ssize(body.inputs) != inputs || std::ssize(body.outputs) < outputs) {
    Refuse(InvalidFile("its subgraph has %zu inputs and %zu outputs, expected %d and %d or more",
                       body.inputs.size(), body.outputs.size(), inputs, outputs));
  }
}

// Binds the body's inputs from `first_input` on to the loop's states. One that the body passes on
// unchanged, such as a weight, is not carried.
Ids BindStates(LoopBuilder& loop, GraphReader& reader, const GraphProto& body, const Ids& firsts,
               int first_input, int first_output) {
  Ids states;
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    const std::string& name = body.inputs[first_input + i].name;
    const bool fixed = Forwards(body, body.outputs[first_output + i].name, name);
    states.push_back(fixed ? firsts[i] : loop.Carry(firsts[i]));
    reader.Bind(name, states.back());
  }
  return states;
}

// The most trips, or kNone if there is no limit or one that stands for none.
TensorId TripLimit(Builder& b, NodeReader& node) {
  if (node.OptionalInput(0) == kNone) return kNone;
  const TensorId limit = b.Cast(b.ToScalar(node.Input(0)), DType::kInt64);
  const std::optional<Int64s> value = b.ConstantInts(limit);
  if (value && value->front() >= INT32_MAX) return kNone;
  return b.Op(kMaximum, {limit, b.Scalar(0, DType::kInt64)});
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
  const TensorId starts = node.OptionalInput(1) == kNone ? kNone : b.ToScalar(node.Input(1));
  const TensorId yes = b.Scalar(1, DType::kBool);

  LoopBuilder loop(b);
  GraphReader reader = node.graph().Nested();
  reader.Bind(body.inputs[0].name, loop.trip());
  reader.Bind(body.inputs[1].name, yes);
  Ids wanted = BindStates(loop, reader, body, firsts, 2, 1);
  const Ids outputs = reader.Read(body);
  for (int i = 0; i < count; ++i) {
    if (wanted[i] != firsts[i]) loop.SetNext(wanted[i], outputs[i + 1]);
  }

  TensorId running = kNone;
  if (starts != kNone) {
    const bool always = Truth(b, outputs[0]) == true;
    const std::optional<TensorId> counted = always ? std::nullopt : loop.TripsWhile(outputs[0]);
    if (counted || (always && trips != kNone)) {
      trips = loop.Outside([&] {
        TensorId most = counted.value_or(trips);
        if (counted && trips != kNone) most = b.Op(kMinimum, {most, trips});
        return Truth(b, starts) == true ? most
                                        : b.Op(kSelect, {starts, most, b.Scalar(0, DType::kInt64)});
      });
    } else {
      running = loop.Carry(starts);
      loop.SetNext(running, b.ToScalar(outputs[0]));
    }
  }
  if (trips == kNone && running == kNone) Refuse(InvalidFile("it never ends"));
  for (std::size_t i = count + 1; i < outputs.size(); ++i) {
    if (running != kNone) {
      Refuse(Unsupported("it stacks '%s', but its number of trips depends on the data",
                         body.outputs[i].name.c_str()));
    }
    wanted.push_back(loop.Accumulate(outputs[i], trips));
  }
  return loop.Finish(trips, running, wanted);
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
  Ids wanted = BindStates(loop, reader, body, firsts, 0, 0);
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

constexpr Translation kTranslations[] = {
    {"If", 1, &If},
    {"Loop", kAnyCount, &Loop},
    {"Scan", kAnyCount, &Scan},
};

}  // namespace

std::span<const Translation> ControlTranslations() { return kTranslations; }

}  // namespace rondo::onnx
