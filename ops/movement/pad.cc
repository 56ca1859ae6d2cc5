// PAD and TILE, which grow a tensor along its axes.

#include <algorithm>
#include <utility>

#include "ops/attributes.h"
#include "ops/common/element.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"
#include "ops/movement/copy.h"
#include "ops/movement/remap.h"

namespace rondo {
namespace {

enum : int { kUnpadded, kPaddings, kValue };

#if RONDO_COMPILER
// Cropping comes first: what is left of x has the shape `kept`, and starts at `cropped` in x and at
// `padded` in the output.
struct PadGeometry {
  Shape cropped;
  Shape kept;
  Shape padded;
  Shape output;
};

Result<PadGeometry> GeometryOf(const NodeView& node) {
  const Shape& x = node.input(kUnpadded).shape;
  RONDO_ASSIGN(const std::vector<std::int64_t> pads, CountedInts(node, kPaddings, 2 * x.rank()));
  PadGeometry geometry;
  for (int axis = 0; axis < x.rank(); ++axis) {
    // Just beyond the limit stands for anything beyond it.
    const auto amount = [&](int side) {
      return static_cast<int>(
          std::clamp(pads[2 * axis + side], -kMaxElements - 1, kMaxElements + 1));
    };
    const int kept = x[axis] + std::min(amount(0), 0) + std::min(amount(1), 0);
    if (kept < 0)
      return InvalidFile("crops more than axis %d of %s has", axis, x.ToString().c_str());
    geometry.cropped.push_back(std::max(-amount(0), 0));
    geometry.kept.push_back(kept);
    geometry.padded.push_back(std::max(amount(0), 0));
    geometry.output.push_back(x[axis] + amount(0) + amount(1));
  }
  return geometry;
}
#endif  // RONDO_COMPILER

// Brings an index back into [0, size), bouncing as often as it takes.
int Bounce(int index, int size, PadMode mode) {
  if (index >= 0 && index < size) return index;
  if (mode == PadMode::kEdge || size == 1) return std::clamp(index, 0, size - 1);
  const int repeats_edge = mode == PadMode::kSymmetric ? 1 : 0;
  const int period = 2 * (size - 1 + repeats_edge);
  const int phase = (index % period + period) % period;
  return phase < size ? phase : period - phase - repeats_edge;
}

int BouncedSource(const Remap& remap, const Dims& place) {
  const auto mode = static_cast<PadMode>(remap.variant);
  int source = 0;
  for (int axis = 0; axis < place.rank(); ++axis) {
    const int before = remap.before[axis];
    const int kept = Bounce(place[axis] - std::max(before, 0), remap.block[axis], mode);
    source = source * remap.input[axis] + std::max(-before, 0) + kept;
  }
  return source;
}

template <class T>
struct Pad {
  struct Params {
    CopyPlan plan;  // For the constant mode.
    Remap remap;    // For the others. Its block is the part of x that cropping leaves.
  };

#if RONDO_COMPILER
  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    RONDO_ASSIGN(const PadGeometry geometry, GeometryOf(node));
    WindowAxis reach = {.pixels = node.input(kUnpadded).shape[query.axis],
                        .stops = geometry.output[query.axis],
                        .pad_before = geometry.padded[query.axis] - geometry.cropped[query.axis]};
    reach.pad_after = reach.stops - reach.pixels - reach.pad_before;
    return AxisMap::Through(reach, query.axis);
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(2, 1));
    RONDO_TRY(ExpectSameEncoding(context, kValue, kUnpadded));
    RONDO_TRY(ExpectElements(context, kValue, 1));
    RONDO_ASSIGN(const PadGeometry geometry, GeometryOf(context));
    RONDO_TRY(CheckShape(geometry.output));
    if (context.attributes<PadAttributes>().mode != PadMode::kConstant &&
        geometry.kept.size() == 0 && geometry.output.size() > 0) {
      return InvalidFile("has no elements to pad with");
    }
    return context.SetOutput(0, context.input(kUnpadded).type, geometry.output);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    RONDO_ASSIGN(const PadGeometry geometry, GeometryOf(context));
    const auto& [cropped, kept, padded, output] = geometry;
    const Shape& x = context.input(kUnpadded).shape;
    const PadMode mode = context.attributes<PadAttributes>().mode;
    if (mode == PadMode::kConstant) {
      CopyPlanner planner(context);
      planner.Add(0, WindowOf(output, padded, kept), kUnpadded, WindowOf(x, cropped, kept));
      const int value = context.has_input(kValue) ? kValue : CopyPlan::kZero;
      for (const View& margin : WindowsAround(output, padded, kept)) {
        planner.Add(0, margin, value, RepeatedOver(margin.shape));
      }
      params.plan = planner.Finish();
      return {};
    }
    int axes = x.rank();
    while (axes > 0 && kept[axes - 1] == x[axes - 1] && output[axes - 1] == x[axes - 1]) --axes;
    PrepareRemap(context, axes, params.remap);
    for (int axis = 0; axis < axes; ++axis)
      params.remap.before.push_back(padded[axis] - cropped[axis]);
    params.remap.block = Dims::Of(kept);
    params.remap.variant = static_cast<int>(mode);
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& params = frame.params<Params>();
    if (params.remap.element_size > 0) return RunRemap(params.remap, BouncedSource, frame);
    RunCopies(params.plan, frame);
  }

  static void Backward(Frame& frame) {
    const auto& params = frame.params<Params>();
    if (params.remap.element_size > 0)
      return RunRemapBackward<T>(params.remap, BouncedSource, frame);
    RunCopiesBackward<T>(params.plan, frame);
  }
};

template <class T>
struct Tile : CopyingOp<T> {
#if RONDO_COMPILER
  static Result<AxisMap> MapAxis(const NodeView& /*node*/, const AxisQuery& query) {
    return AxisMap{AxisMap::kKept, query.axis};
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(2));
    Shape shape = context.input(0).shape;
    RONDO_ASSIGN(const std::vector<std::int64_t> multiples, CountedInts(context, 1, shape.rank()));
    // The copy has a loop per tiled axis, and one for each stretch of x's axes between them.
    int loops = 0;
    bool after_tiled_axis = true;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      const int multiple = SaturateToInt(multiples[axis]);
      if (multiple < 0) return InvalidFile("has the negative multiple %d", multiple);
      if (shape[axis] > 1) loops += std::exchange(after_tiled_axis, false) ? 1 : 0;
      if (multiple > 1) {
        ++loops;
        after_tiled_axis = true;
      }
      shape[axis] = SaturateToInt(std::int64_t{shape[axis]} * multiple);
    }
    if (loops > Shape::kMaxRank) return Unsupported("tiles too many axes at once");
    return context.SetOutput(0, context.input(0).type, shape);
  }

  static Status Prepare(PrepareContext& context, CopyPlan& plan) {
    const View from = WholeOf(context.input(0).shape);
    const View to = WholeOf(context.output(0).shape);
    if (to.shape.size() == 0 || (to.shape == from.shape && context.AliasInput(0, 0))) return {};
    LoopNest nest;
    for (int axis = to.shape.rank() - 1; axis >= 0; --axis) {
      const int size = from.shape[axis];
      nest.Enclose(size, {to.strides[axis], from.strides[axis]});
      nest.Enclose(to.shape[axis] / size, {size * to.strides[axis], 0});
    }
    CopyPlanner planner(context);
    planner.Add({.nest = nest});
    plan = planner.Finish();
    return {};
  }
#endif  // RONDO_COMPILER
};

}  // namespace

RONDO_DEFINE_OP(Pad, Pad);
RONDO_DEFINE_OP(Tile, Tile);

}  // namespace rondo
