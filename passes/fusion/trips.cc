#include "passes/fusion/trips.h"

#include <algorithm>
#include <cmath>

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

}  // namespace rondo::fusion
