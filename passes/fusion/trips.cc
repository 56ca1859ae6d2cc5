#include "passes/fusion/trips.h"

#include <algorithm>
#include <cmath>

#include "passes/predicates.h"

namespace rondo::fusion {
namespace {

constexpr int kMaxCounterDepth = 8;

Elements Scalar(TensorId id) { return {id, {0}}; }

bool IsNumber(DType type) { return IsIndex(type) || type == DType::kFloat32; }

}  // namespace

Trips::Trips(const Editor& editor, Tracer& tracer, const Node& loop)
    : editor_(editor),
      tracer_(tracer),
      loop_(loop),
      condition_(editor.graph().blocks[loop.blocks[0]]),
      body_(editor.graph().blocks[loop.blocks[1]]) {}

int Trips::SlotOf(TensorId id) const {
  for (int slot = 0; slot < std::ssize(body_.inputs); ++slot) {
    if (body_.inputs[slot] == id || condition_.inputs[slot] == id) return slot;
  }
  return kNone;
}

// Counts are whole numbers, which no cast between these types changes.
Elements Trips::Source(Elements element) {
  for (int depth = 0; depth < 4 * kMaxCounterDepth; ++depth) {
    element = tracer_.Trace(std::move(element));
    const Node* cast = editor_.writer(element.tensor, OpCode::kCast);
    if (editor_.is_known(element.tensor)) break;
    if (editor_.outer(element.tensor) != kNone) {
      element.tensor = editor_.outer(element.tensor);
    } else if (cast != nullptr && IsNumber(editor_.fact(cast->inputs[0]).type) &&
               IsNumber(editor_.fact(element.tensor).type)) {
      element.tensor = cast->inputs[0];
    } else {
      break;
    }
  }
  return element;
}

std::optional<double> Trips::ConstantOf(const Elements& element) {
  const Elements source = Source(element);
  const Tensor& fact = editor_.fact(source.tensor);
  if (!editor_.is_known(source.tensor) || !IsNumber(fact.type)) return std::nullopt;
  return NumberAt(fact, source.indices[0]);
}

std::optional<Trips::Shifted> Trips::ReadShifted(const Elements& element, int depth) {
  const Elements source = Source(element);
  if (editor_.fact(source.tensor).shape.size() != 1 || depth == kMaxCounterDepth)
    return std::nullopt;
  if (SlotOf(source.tensor) != kNone) return Shifted{SlotOf(source.tensor), 0};
  const Node* add = editor_.writer(source.tensor, OpCode::kAdd);
  for (int side = 0; side < 2 && add != nullptr; ++side) {
    const std::optional<double> offset = ConstantOf(Scalar(add->inputs[side]));
    if (!offset || *offset != std::floor(*offset)) continue;
    const std::optional<Shifted> rest = ReadShifted(Scalar(add->inputs[1 - side]), depth + 1);
    if (rest) return Shifted{rest->slot, rest->offset + *offset};
  }
  return std::nullopt;
}

// By how much an element is ahead of the number of the trip, if that is a constant.
std::optional<double> Trips::LeadOf(const Elements& element) {
  const std::optional<Shifted> value = ReadShifted(element);
  if (!value) return std::nullopt;
  const std::optional<Shifted> next = ReadShifted(Scalar(body_.outputs[value->slot]));
  const std::optional<double> first = ConstantOf(Scalar(loop_.inputs[value->slot]));
  if (!next || next->slot != value->slot || next->offset != 1 || !first ||
      *first != std::floor(*first)) {
    return std::nullopt;
  }
  return *first + value->offset;
}

// Whether a condition holds whenever the dynamic axes have a length of 1 or more.
bool Trips::HoldsUnlessEmpty(TensorId condition, int depth) {
  const TensorId id = Source(Scalar(condition)).tensor;
  const Node* test = editor_.writer(id);
  if (test == nullptr || editor_.fact(id).shape.size() != 1 || depth >= kMaxCounterDepth)
    return false;
  if (test->op == OpCode::kLogicalAnd)
    return HoldsUnlessEmpty(test->inputs[0], depth + 1) &&
           HoldsUnlessEmpty(test->inputs[1], depth + 1);
  if (test->op != OpCode::kLess || ConstantOf(Scalar(test->inputs[0])) != 0.0) return false;
  const std::optional<Length> length = LengthOf(Scalar(test->inputs[1]), depth + 1);
  return length && length->offset >= 0;
}

// What the element is whenever the dynamic axes have a length of 1 or more.
std::optional<Trips::Length> Trips::LengthOf(const Elements& element, int depth) {
  const Elements source = Source(element);
  const Node* node = editor_.writer(source.tensor);
  if (node == nullptr || depth >= kMaxCounterDepth) return std::nullopt;
  if (node->op == OpCode::kShape) {
    const Tensor& measured = editor_.fact(node->inputs[0]);
    if (!measured.is_dynamic(source.indices[0])) return std::nullopt;
    return Length{measured.shape[source.indices[0]], 0};
  }
  if (editor_.fact(source.tensor).shape.size() != 1) return std::nullopt;
  const OpCode op = node->op;
  const auto length = [&](int input) { return LengthOf(Scalar(node->inputs[input]), depth + 1); };
  if (op == OpCode::kCeil) return length(0);
  if (op == OpCode::kSelect)
    return HoldsUnlessEmpty(node->inputs[0], depth + 1) ? length(1) : std::nullopt;
  if (op != OpCode::kAdd && op != OpCode::kMaximum && op != OpCode::kMinimum) return std::nullopt;

  const std::optional<Length> lengths[] = {length(0), length(1)};
  for (int side = 0; side < 2; ++side) {
    const std::optional<Length>& other = lengths[1 - side];
    const std::optional<double> number = ConstantOf(Scalar(node->inputs[side]));
    if (!number || !other || *number != std::floor(*number)) continue;
    if (op == OpCode::kAdd) return Length{other->axis_size, other->offset + *number};
    if (op == OpCode::kMaximum ? *number <= 1 + other->offset : *number >= kMaxElements)
      return other;
  }
  if (op != OpCode::kMinimum || !lengths[0] || !lengths[1] ||
      lengths[0]->axis_size != lengths[1]->axis_size)
    return std::nullopt;
  return Length{lengths[0]->axis_size, std::min(lengths[0]->offset, lengths[1]->offset)};
}

std::optional<Trips::Line> Trips::Line::Plus(double factor,
                                             const std::optional<Line>& other) const {
  if (!other || (axis_size != 0 && other->axis_size != 0 && axis_size != other->axis_size))
    return std::nullopt;
  return Line{slope + factor * other->slope, offset + factor * other->offset,
              lengths + factor * other->lengths, std::max(axis_size, other->axis_size)};
}

// A value of the loop to which each trip adds the same constant.
std::optional<Trips::Line> Trips::CounterOf(int slot, int depth) {
  const Node* step = editor_.writer(Source(Scalar(body_.outputs[slot])).tensor);
  std::optional<Line> line = LineOf(Scalar(loop_.inputs[slot]), depth + 1);
  if (step == nullptr || !line) return std::nullopt;
  const int sides = step->op == OpCode::kAdd ? 2 : step->op == OpCode::kSub ? 1 : 0;
  for (int side = 0; side < sides; ++side) {
    const std::optional<double> by = ConstantOf(Scalar(step->inputs[1 - side]));
    if (!by || *by != std::floor(*by) || SlotOf(Source(Scalar(step->inputs[side])).tensor) != slot)
      continue;
    line->slope = step->op == OpCode::kAdd ? *by : -*by;
    return line;
  }
  return std::nullopt;
}

// All its terms are whole numbers.
std::optional<Trips::Line> Trips::LineOf(const Elements& element, int depth) {
  if (const std::optional<double> number = ConstantOf(element))
    return *number == std::floor(*number) ? std::optional(Line{0, *number}) : std::nullopt;
  if (const std::optional<Length> length = LengthOf(element, depth))
    return Line{0, length->offset, 1, length->axis_size};
  const TensorId id = Source(element).tensor;
  if (editor_.fact(id).shape.size() != 1 || depth >= kMaxCounterDepth) return std::nullopt;
  if (SlotOf(id) != kNone) return CounterOf(SlotOf(id), depth);
  const Node* node = editor_.writer(id);
  using enum OpCode;
  if (node == nullptr || !IsOneOf(node->op, {kAdd, kSub, kMul, kNeg})) return std::nullopt;
  const std::optional<Line> a = LineOf(Scalar(node->inputs[0]), depth + 1);
  if (!a || node->op == kNeg) return Line().Plus(-1, a);
  const std::optional<Line> b = LineOf(Scalar(node->inputs[1]), depth + 1);
  if (!b || node->op != kMul) return a->Plus(node->op == kAdd ? 1 : -1, b);
  if (a->slope == 0 && a->lengths == 0) return Line().Plus(a->offset, b);
  return b->slope == 0 && b->lengths == 0 ? Line().Plus(b->offset, a) : std::nullopt;
}

// A comparison whose margin shrinks by one in each trip.
bool Trips::ReadAnyTest(const Node& test, int lag, Bounds& bounds) {
  using enum OpCode;
  if (!IsOneOf(test.op, {kLess, kLessEqual, kGreater, kGreaterEqual})) return false;
  const int low = test.op == kLess || test.op == kLessEqual ? 0 : 1;
  std::optional<Line> margin = LineOf(Scalar(test.inputs[1 - low]), 0);
  if (margin) margin = margin->Plus(-1, LineOf(Scalar(test.inputs[low]), 0));
  if (!margin || margin->slope != -1) return false;
  const double trips = margin->offset + lag + (IsOneOf(test.op, {kLess, kGreater}) ? 0 : 1);
  if (margin->lengths == 0) {
    bounds.fixed = std::min(bounds.fixed, trips);
    return true;
  }
  if (margin->lengths != 1 || (bounds.dynamic && bounds.dynamic->axis_size != margin->axis_size))
    return false;
  if (!bounds.dynamic || trips < bounds.dynamic->offset)
    bounds.dynamic = Length{margin->axis_size, trips};
  return true;
}

// A conjunction of tests `counter < bound`. One that the body works out comes a trip late.
bool Trips::ReadCondition(TensorId id, int lag, Bounds& bounds, int depth) {
  id = Source(Scalar(id)).tensor;
  if (editor_.fact(id).shape.size() != 1 || depth == kMaxCounterDepth) return false;
  if (editor_.is_known(id)) return NumberAt(editor_.fact(id), 0) != 0;
  if (const int slot = SlotOf(id); slot != kNone) {
    const Tensor& first = editor_.fact(loop_.inputs[slot]);
    return lag == 0 && first.is_constant() && NumberAt(first, 0) != 0 &&
           ReadCondition(body_.outputs[slot], 1, bounds, depth + 1);
  }
  const Node* test = editor_.writer(id);
  if (test != nullptr && test->op == OpCode::kLogicalAnd) {
    return ReadCondition(test->inputs[0], lag, bounds, depth + 1) &&
           ReadCondition(test->inputs[1], lag, bounds, depth + 1);
  }
  if (test != nullptr && bounds.any_counter && ReadAnyTest(*test, lag, bounds)) return true;
  if (test == nullptr || (test->op != OpCode::kLess && test->op != OpCode::kGreater)) return false;
  const int side = test->op == OpCode::kLess ? 0 : 1;
  const std::optional<double> lead = LeadOf(Scalar(test->inputs[side]));
  if (!lead) return false;
  const Elements bound = Scalar(test->inputs[1 - side]);
  if (const std::optional<double> fixed = ConstantOf(bound)) {
    bounds.fixed = std::min(bounds.fixed, std::ceil(*fixed) - *lead + lag);
    return !std::isnan(*fixed);
  }
  std::optional<Length> length = LengthOf(bound, 0);
  if (!length || (bounds.dynamic && bounds.dynamic->axis_size != length->axis_size)) return false;
  length->offset += lag - *lead;
  if (!bounds.dynamic || length->offset < bounds.dynamic->offset) bounds.dynamic = length;
  return true;
}

bool Trips::Cover(int length, bool dynamic) {
  Bounds bounds{kMaxElements};
  if (!ReadCondition(condition_.outputs[0], 0, bounds, 0)) return false;
  if (!dynamic) return !bounds.dynamic && bounds.fixed == length;
  return bounds.dynamic && bounds.dynamic->axis_size == length && bounds.dynamic->offset == 0 &&
         bounds.fixed == kMaxElements;
}

std::optional<Trips::Count> Trips::CountTrips() {
  Bounds bounds{.fixed = kMaxElements, .any_counter = true};
  if (!ReadCondition(condition_.outputs[0], 0, bounds, 0)) return std::nullopt;
  const bool unbounded = bounds.fixed == kMaxElements;
  if (bounds.dynamic && bounds.dynamic->offset == 0 && unbounded)
    return Count{bounds.dynamic->axis_size, true};
  if (bounds.dynamic || unbounded || bounds.fixed < 1) return std::nullopt;
  return Count{static_cast<int>(bounds.fixed), false};
}

std::optional<Trips::Walk> Trips::WalkOf(const Elements& index, Count axis, bool wraps) {
  const std::optional<Count> trips = CountTrips();
  const std::optional<Line> line = LineOf(index, 0);
  if (!trips || !line || std::abs(line->slope) != 1 || trips->dynamic != axis.dynamic)
    return std::nullopt;
  const bool backwards = line->slope < 0;
  if (axis.dynamic) {
    const bool from_end =
        (line->lengths == 1 && line->axis_size == axis.size) || (line->lengths == 0 && wraps);
    const bool whole =
        backwards ? from_end && line->offset == -1 : line->lengths == 0 && line->offset == 0;
    return whole && trips->size == axis.size ? std::optional(Walk{0, backwards}) : std::nullopt;
  }
  double least = backwards ? line->offset - (trips->size - 1) : line->offset;
  if (wraps && least + trips->size <= 0) least += axis.size;
  if (line->lengths != 0 || least < 0 || least + trips->size > axis.size) return std::nullopt;
  return Walk{static_cast<int>(least), backwards};
}

}  // namespace rondo::fusion
