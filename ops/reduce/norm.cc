// INSTANCE_NORM and LAYER_NORM: y = scale (x - mean) gain + shift, where gain is the reciprocal of
// the deviation with its epsilon.

#include <cmath>

#include "kernels/vector.h"
#include "ops/attributes.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"

namespace rondo {
namespace {

enum : int { kUnscaled, kScale, kShift };

// x is [outer, count, inner], and the moments are taken over the middle axis.
struct NormParams {
  int outer;
  int count;
  int inner;
  int channels;  // 0 for LAYER_NORM, whose scale and shift run along the middle axis.
  bool scale_is_scalar;
  bool shift_is_scalar;
  NormAttributes attributes;
};

#if RONDO_COMPILER
Result<NormParams> ParamsOf(const NodeView& node) {
  const Shape& x = node.input(kUnscaled).shape;
  const int rank = x.rank();
  const auto attributes = node.attributes<NormAttributes>();
  RONDO_ASSIGN(const int axis, ResolveAxis(attributes.axis, rank));
  NormParams params;
  if (node.op() == OpCode::kLayerNorm) {
    params = {Product(x, 0, axis), Product(x, axis, rank), 1, 0};
  } else if (axis == 1) {
    params = {x[0] * x[1], Product(x, 2, rank), 1, x[1]};
  } else if (axis > 1 && axis == rank - 1) {
    params = {x[0], Product(x, 1, axis), x[axis], x[axis]};
  } else {
    return InvalidFile("the channels are axis %d of %s, expected the second or the last", axis,
                       x.ToString().c_str());
  }
  params.scale_is_scalar = node.has_input(kScale) && node.input(kScale).shape.size() == 1;
  params.shift_is_scalar = node.has_input(kShift) && node.input(kShift).shape.size() == 1;
  params.attributes = attributes;
  return params;
}
#endif  // RONDO_COMPILER

struct Stripe {
  int first;
  int step;

  int operator[](int index) const { return first + index * step; }
};

// The elements that share their moments, and their scales and shifts.
struct Group {
  Stripe x;
  Stripe scale;
  Stripe shift;
};

Group GroupAt(const NormParams& params, int index) {
  const int first = index / params.inner * params.count * params.inner + index % params.inner;
  const Stripe affine = params.channels == 0 ? Stripe{0, 1} : Stripe{index % params.channels, 0};
  return {{first, params.inner},
          params.scale_is_scalar ? Stripe{} : affine,
          params.shift_is_scalar ? Stripe{} : affine};
}

template <class T>
struct Norm {
  using Params = NormParams;

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) {
    return {.roles = {Role::kNoParameter, Role::kScale, Role::kShift}};
  }

  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    if (node.op() == OpCode::kInstanceNorm) return AxisMap::KeptIf(query.axis == 0, 0);
    RONDO_ASSIGN(const int first, ResolveAxis(node.attributes<NormAttributes>().axis,
                                              node.input(kUnscaled).shape.rank()));
    return AxisMap::KeptIf(query.axis < first, query.axis);
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(1, 2));
    RONDO_ASSIGN(const Params params, ParamsOf(context));
    for (const int i : {kUnscaled, kScale, kShift})
      RONDO_TRY(context.ExpectType(i, DType::kFloat32));
    const int entries = context.op() == OpCode::kLayerNorm ? params.count : params.channels;
    if (!params.scale_is_scalar) RONDO_TRY(ExpectElements(context, kScale, entries));
    if (!params.shift_is_scalar) RONDO_TRY(ExpectElements(context, kShift, entries));
    return context.SetOutput(0, DType::kFloat32, context.input(kUnscaled).shape);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    RONDO_ASSIGN(params, ParamsOf(context));
    context.KeepInput(kUnscaled);
    if (context.has_input(kScale)) context.KeepInput(kScale);
    return {};
  }
#endif  // RONDO_COMPILER

  static T GainOf(const Params& params, T variance) {
    const T epsilon = params.attributes.epsilon;
    return 1 / (params.attributes.epsilon_outside_root ? std::sqrt(variance) + epsilon
                                                       : std::sqrt(variance + epsilon));
  }

  struct Moments {
    T mean = 0;
    T variance = 0;
  };

  static Moments MomentsOf(const T* x, Stripe stripe, int count) {
    Moments moments;
    for (int i = 0; i < count; ++i) moments.mean += x[stripe[i]];
    moments.mean /= static_cast<T>(count);
    for (int i = 0; i < count; ++i) {
      const T centred = x[stripe[i]] - moments.mean;
      moments.variance += centred * centred;
    }
    moments.variance /= static_cast<T>(count);
    return moments;
  }

  static void Forward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const int count = params.count;
    const T* x = frame.input<T>(kUnscaled);
    const T* scale = frame.input<T>(kScale);
    const T* shift = frame.input<T>(kShift);
    T* y = frame.output<T>(0);
    for (int index = 0; index < params.outer * params.inner; ++index) {
      const Group group = GroupAt(params, index);
      if (params.inner == 1) {
        NormalizeRow(params, group, x + group.x.first, scale, shift, y + group.x.first);
        continue;
      }
      const auto [mean, variance] = MomentsOf(x, group.x, count);
      const T gain = GainOf(params, variance) * (scale != nullptr ? scale[group.scale.first] : 1);
      const T offset = shift != nullptr ? shift[group.shift.first] : 0;
      for (int i = 0; i < count; ++i) y[group.x[i]] = (x[group.x[i]] - mean) * gain + offset;
    }
  }

  // For a group of adjacent elements.
  static void NormalizeRow(const Params& params, const Group& group, const T* x, const T* scale,
                           const T* shift, T* y) {
    const int count = params.count;
    kernels::Affine<T>(x, 1, -kernels::Sum(x, count) / static_cast<T>(count), y, count);
    T gain = GainOf(params, kernels::Dot(y, y, count) / static_cast<T>(count));
    T offset = 0;
    if (scale != nullptr && group.scale.step == 0) gain *= scale[group.scale.first];
    if (shift != nullptr && group.shift.step == 0) offset = shift[group.shift.first];
    if (scale != nullptr && group.scale.step != 0) kernels::Multiply(y, scale, y, count);
    kernels::Affine(y, gain, offset, y, count);
    if (shift != nullptr && group.shift.step != 0) kernels::Add(y, shift, y, count);
  }

  // With g = scale dy and c = x - mean:
  //   dx = gain (g - mean(g)) + 2 c mean(g c) d(gain)/d(variance)
  static void Backward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const int count = params.count;
    const T* x = frame.input<T>(kUnscaled);
    const T* scale = frame.input<T>(kScale);
    const T* dy = frame.output_gradient<T>(0);
    T* dx = frame.input_gradient<T>(kUnscaled);
    T* dscale = frame.input_gradient<T>(kScale);
    T* dshift = frame.input_gradient<T>(kShift);
    for (int index = 0; index < params.outer * params.inner; ++index) {
      const Group group = GroupAt(params, index);
      const auto [mean, variance] = MomentsOf(x, group.x, count);
      const T gain = GainOf(params, variance);
      const auto g = [&](int i) {
        return dy[group.x[i]] * (scale != nullptr ? scale[group.scale[i]] : 1);
      };
      T sum_g = 0;
      T sum_gc = 0;
      for (int i = 0; i < count; ++i) {
        const T centred = x[group.x[i]] - mean;
        sum_g += g(i);
        sum_gc += g(i) * centred;
        if (dscale != nullptr) dscale[group.scale[i]] += dy[group.x[i]] * centred * gain;
        if (dshift != nullptr) dshift[group.shift[i]] += dy[group.x[i]];
      }
      if (dx == nullptr) continue;
      T twice_slope = -gain * gain * gain;
      if (params.attributes.epsilon_outside_root) {
        twice_slope = variance > 0 ? -gain * gain / std::sqrt(variance) : 0;
      }
      const T mean_g = sum_g / static_cast<T>(count);
      const T pull = twice_slope * sum_gc / static_cast<T>(count);
      for (int i = 0; i < count; ++i) {
        dx[group.x[i]] += gain * (g(i) - mean_g) + (x[group.x[i]] - mean) * pull;
      }
    }
  }
};

}  // namespace

RONDO_DEFINE_OP(InstanceNorm, Norm);
RONDO_DEFINE_OP(LayerNorm, Norm);

}  // namespace rondo
