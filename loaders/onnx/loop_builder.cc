#include "loaders/onnx/loop_builder.h"

#include <algorithm>
#include <set>

namespace rondo::onnx {

using enum OpCode;

constexpr int kMaxTestDepth = 4;

LoopBuilder::LoopBuilder(Builder& b) : b_(b), outer_(b.scope()), body_(b.NewScope()) {
  const TensorId zero = b.Scalar(0, DType::kInt64);
  b.Enter(body_);
  const TensorId trip = Carry(zero);
  SetNext(trip, b.Op(kAdd, {trip, b.Scalar(1, DType::kInt64)}));
}

TensorId LoopBuilder::Carry(TensorId first) {
  values_.push_back({first, b_.Argument(first)});
  return values_.back().current;
}

bool LoopBuilder::ReadBounds(TensorId condition, std::map<TensorId, bool>& bounds, int depth) {
  const Node* test = b_.Producer(condition);
  if (test == nullptr || depth > kMaxTestDepth) return false;
  if (test->op == kLogicalAnd) {
    return ReadBounds(test->inputs[0], bounds, depth + 1) &&
           ReadBounds(test->inputs[1], bounds, depth + 1);
  }
  if (test->op != kLess && test->op != kGreater) return false;
  const TensorId count = BeforeWidening(test->inputs[test->op == kLess ? 0 : 1]);
  const TensorId bound = FromOutside(BeforeWidening(test->inputs[test->op == kLess ? 1 : 0]));
  const auto counter = std::find_if(values_.begin(), values_.end(), [&](const Value& value) {
    return IsCounter(value) && (count == value.current || IsSuccessor(count, value.current));
  });
  if (bound == kNone || counter == values_.end()) return false;
  counter_ = std::max(counter_, static_cast<int>(counter - values_.begin()));
  bounds.try_emplace(bound, true).first->second &= count == counter->current;
  return true;
}

TensorId LoopBuilder::PositiveOf(TensorId test, int depth) const {
  const Node* node = b_.Producer(test);
  if (node == nullptr || depth > kMaxTestDepth) return kNone;
  if (node->op == kLogicalAnd) {
    const TensorId first = PositiveOf(node->inputs[0], depth + 1);
    return first == PositiveOf(node->inputs[1], depth + 1) ? first : kNone;
  }
  return node->op == kLess && b_.IsZeros(node->inputs[0]) ? BeforeWidening(node->inputs[1]) : kNone;
}

std::optional<TensorId> LoopBuilder::TripsWhile(TensorId starts, TensorId goes_on, TensorId limit) {
  std::map<TensorId, bool> bounds;
  if (!ReadBounds(goes_on, bounds, 0)) return std::nullopt;
  return Outside([&] {
    // `starts` is usually the same test, made before the first trip, and then adds nothing.
    const auto tested = bounds.find(PositiveOf(starts, 0));
    const bool implied = tested != bounds.end() && !tested->second;
    const TensorId one = b_.Scalar(1, DType::kInt64);
    const auto same = limit == kNone ? bounds.end() : bounds.find(BeforeWidening(limit));
    TensorId trips = implied && same == tested ? kNone : limit;
    for (const auto& [id, lags] : bounds) {
      TensorId most = b_.ToScalar(id);
      most = b_.Cast(IsReal(b_.Type(most)) ? b_.Op(kCeil, {most}) : most, DType::kInt64);
      if (!implied || id != tested->first) {
        most = b_.Op(kMaximum, {lags ? b_.Op(kAdd, {most, one}) : most, one});
      }
      trips = trips == kNone ? most : b_.Op(kMinimum, {trips, most});
    }
    return implied ? trips : TripsIf(starts, trips);
  });
}

TensorId LoopBuilder::TripsIf(TensorId starts, TensorId trips) {
  const bool always = b_.HasFixedValue(starts) && b_.Example(starts).data.data()[0] != std::byte{0};
  return always ? trips : b_.Op(kSelect, {starts, trips, b_.Scalar(0, DType::kInt64)});
}

TensorId LoopBuilder::Accumulate(TensorId element, TensorId trips) {
  element = b_.Local(element);
  const TensorId zeros = Outside([&] {
    const TensorId count = b_.Op(kMaximum, {trips, b_.Scalar(0, DType::kInt64)});
    const TensorId dims = b_.Concat({b_.Unsqueeze(count, 0), ElementDims(element)});
    return b_.Op(kFill, {dims, b_.Scalar(0, b_.Type(element))});
  });
  const TensorId rows = Carry(zeros);
  const TensorId row = values_[counter_].current;
  const TensorId origin = b_.Cast(b_.Longs(Int64s(b_.Rank(element), 0)), b_.Type(row));
  const TensorId start = b_.Concat({b_.Unsqueeze(row, 0), origin});
  SetNext(rows, b_.Op(kUpdateSlice, {rows, b_.Unsqueeze(element, 0), start}));
  return rows;
}

Ids LoopBuilder::Finish(TensorId trips, TensorId running, const Ids& wanted) {
  if (running != kNone) counter_ = 0;
  if (trips == kNone || counter_ != 0) DropUnreadTrip();
  const int counter = counter_;
  if (trips != kNone) {
    trips = Outside([&] { return b_.Cast(trips, b_.Type(values_[counter].first)); });
    trips = b_.Local(trips);
  }
  for (const auto& [outer, inner] : body_.captures) values_.push_back({outer, inner, inner});

  b_.Enter(outer_);
  Scope& test = b_.NewScope();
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

int LoopBuilder::IndexOf(TensorId current) const {
  const auto is_it = [&](const Value& value) { return value.current == current; };
  return static_cast<int>(std::find_if(values_.begin(), values_.end(), is_it) - values_.begin());
}

TensorId LoopBuilder::BeforeWidening(TensorId id) const {
  const Node* node = b_.Producer(id);
  const bool widens = node != nullptr && node->op == kCast && IsIndex(b_.Type(node->inputs[0])) &&
                      (IsReal(b_.Type(id)) || b_.Type(id) == DType::kInt64);
  return widens ? node->inputs[0] : id;
}

TensorId LoopBuilder::FromOutside(TensorId id) const {
  for (const auto& [outer, inner] : body_.captures) {
    if (inner == id) return outer;
  }
  return b_.IsStored(id) ? id : kNone;
}

bool LoopBuilder::IsSuccessor(TensorId id, TensorId of) const {
  const Node* node = b_.Producer(id);
  if (node == nullptr || node->op != kAdd || b_.Rank(id) != 0) return false;
  const auto is_one = [&](int i) { return b_.ConstantInts(node->inputs[i]) == Int64s{1}; };
  return (node->inputs[0] == of && is_one(1)) || (node->inputs[1] == of && is_one(0));
}

bool LoopBuilder::IsCounter(const Value& value) const {
  return b_.ConstantInts(value.first) == Int64s{0} && IsSuccessor(value.next, value.current);
}

void LoopBuilder::DropUnreadTrip() {
  std::set<TensorId> read;
  for (std::size_t i = 1; i < values_.size(); ++i) read.insert(values_[i].next);
  const auto is_read = [&](TensorId id) { return read.contains(id); };
  for (auto node = body_.nodes.rbegin(); node != body_.nodes.rend(); ++node) {
    if (std::any_of(node->outputs.begin(), node->outputs.end(), is_read)) {
      read.insert(node->inputs.begin(), node->inputs.end());
    }
  }
  if (is_read(trip())) return;
  std::erase_if(body_.nodes, [&](const Node& node) {
    return std::none_of(node.outputs.begin(), node.outputs.end(), is_read);
  });
  values_.erase(values_.begin());
  --counter_;
}

TensorId LoopBuilder::ElementDims(TensorId element) {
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

Ids ScanAlong(Builder& b, int axis, Ids sequences, TensorId first, const ScanStep& step) {
  for (TensorId& x : sequences) x = b.Rearrange(x, MoveAxis(b.Rank(x), axis, 0));
  const TensorId trips = b.Dim(sequences[0], 0);
  LoopBuilder loop(b);
  const TensorId state = loop.Carry(first);
  Ids rows;
  for (const TensorId x : sequences) rows.push_back(b.Op(OpCode::kGather, {x, loop.trip()}));
  Ids wanted = step(state, rows);
  loop.SetNext(state, std::exchange(wanted[0], state));
  for (std::size_t i = 1; i < wanted.size(); ++i) wanted[i] = loop.Accumulate(wanted[i], trips);
  Ids results = loop.Finish(trips, kNone, wanted);
  for (std::size_t i = 1; i < results.size(); ++i)
    results[i] = b.Rearrange(results[i], MoveAxis(b.Rank(results[i]), 0, axis));
  return results;
}

}  // namespace rondo::onnx
