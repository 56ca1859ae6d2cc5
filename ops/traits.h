// What passes know of an op. An op states it in its own file (ops/define_op.h), and what it leaves
// unsaid is the safe answer: nothing is merged into it, it has no weights, and it mixes every axis.
//
// These are two tables beside those of the kernels, so inference firmware links neither. Whether an
// op only moves data is its OpKind, since the engine needs that too.

#ifndef RONDO_OPS_TRAITS_H_
#define RONDO_OPS_TRAITS_H_

#if RONDO_COMPILER
#include <array>
#include <cstdint>
#include <optional>

#include "ops/attributes.h"
#include "ops/common/window.h"
#include "ops/family.h"

namespace rondo {

// What a constant is to the node that reads it.
enum class Role : std::uint8_t {
  kNoParameter,
  kWeights,
  kRecurrentWeights,
  kBias,
  kRecurrentBias,
  kPeepholes,
  kScale,
  kShift,
  kCount,
};

struct OpTraits {
  static constexpr std::uint8_t kAllInputs = 255;

  Family family = Family::kOther;
  // How many leading inputs carry data. The others are weights, or settle what the op does.
  std::uint8_t data_inputs = 1;
  // By input: a stored constant there is a parameter, and trains by default.
  std::array<Role, RecurrentInput::kCount> roles = {};
  // Its weights have the channels of its result on their last axis, and not on their first.
  bool channels_last = false;
  // Its results are elements of its inputs or means of them, so on codes it keeps their scale.
  bool keeps_scale = false;
  // Decides where denormals may be flushed (passes/running/denormals.h).
  Tiny tiny = Tiny::kMagnifies;
  // The input, after all others, that can hold merged activations (ops/merged_activation.h).
  int activation_input = -1;

  bool has_data(int input) const { return data_inputs == kAllInputs || input < data_inputs; }
  Role role(int input) const {
    return input < std::ssize(roles) ? roles[input] : Role::kNoParameter;
  }
};

// The defaults for an op without kernels, or one that this build leaves out.
const OpTraits& TraitsOf(OpCode op);

inline bool IsClamp(OpCode op) { return TraitsOf(op).family == Family::kClamp; }
inline bool IsJoin(OpCode op) { return TraitsOf(op).family == Family::kJoin; }
inline bool IsReduction(OpCode op) { return TraitsOf(op).family == Family::kReduction; }
inline bool IsMatrixProduct(OpCode op) { return TraitsOf(op).family == Family::kProduct; }
inline bool IsConvolution(OpCode op) { return TraitsOf(op).family == Family::kConvolution; }
inline bool HasWindow(OpCode op) {
  return IsConvolution(op) || TraitsOf(op).family == Family::kPool;
}

// Some positions, such as time steps or samples, lie along an axis of a data input of a valid node.
struct AxisQuery {
  int input = 0;
  int axis = 0;
  int stride = 0;  // From one position to the next, in elements. The axis may hold more than them.
};

// What becomes of those positions.
struct AxisMap {
  enum Kind : std::uint8_t {
    kMixed,  // A result may depend on several, or on where it is among them.
    kKept,   // Each has results of its own, in order, along `axis`. Unless that changes its size.
    kLast,   // The result is that of the last one.
  };

  Kind kind = kMixed;
  int axis = -1;
  // Their stride in the output, if the op regroups elements without regard to axes. Otherwise 0.
  int stride = 0;
  // The node holds for the present number of positions only.
  bool fixes_size = false;
  // If they are mixed by a window or by padding, which ones each result reads.
  std::optional<WindowAxis> reach;

  static AxisMap KeptIf(bool kept, int axis) { return kept ? AxisMap{kKept, axis} : AxisMap{}; }
  static AxisMap Through(const WindowAxis& window, int axis) {
    return window.is_pointwise() ? AxisMap{kKept, axis} : AxisMap{.reach = window};
  }
  // For an axis of [N,H,W,C].
  static AxisMap Through(const Window& window, int axis) {
    if (axis == 0 || axis == 3) return KeptIf(axis == 0, 0);
    return Through(axis == 1 ? window.height : window.width, axis);
  }
};

using AxisRule = Result<AxisMap> (*)(const NodeView& node, const AxisQuery& query);

// Null if the op has none. Element-wise ops, views and the recurrent op need none:
// passes/axes/axis.cc follows an axis through those by what they are.
AxisRule AxisRuleOf(OpCode op);

}  // namespace rondo
#endif  // RONDO_COMPILER

#endif  // RONDO_OPS_TRAITS_H_
