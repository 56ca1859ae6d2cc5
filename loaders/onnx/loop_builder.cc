#include "loaders/onnx/loop_builder.h"

#include <algorithm>
#include <map>

namespace rondo::onnx {

using enum OpCode;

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

std::optional<TensorId> LoopBuilder::TripsWhile(TensorId condition) {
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

}  // namespace rondo::onnx
