// DYNAMIC_UPDATE_SLICE: x with a window replaced. The start is clamped so that the window fits.

#include <algorithm>
#include <cstring>

#include "ops/common/element.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"
#include "ops/movement/copy.h"

namespace rondo {
namespace {

enum : int { kOriginal, kUpdate, kStart };

struct UpdateParams {
  CopyPlan plan;  // For a constant start, out of place. The rest is for the other cases.
  Dims shape;
  Dims window;
  LoopNest nest;
  DType index_type;
  int element_size;
  int scratch;
};

Dims ClampedStart(const UpdateParams& params, const void* start) {
  Dims begin;
  for (int axis = 0; axis < params.shape.rank(); ++axis) {
    const int index = SaturateToInt(LoadInteger(start, params.index_type, axis));
    begin.push_back(std::clamp(index, 0, params.shape[axis] - params.window[axis]));
  }
  return begin;
}

std::ptrdiff_t WindowOffset(const UpdateParams& params, const Frame& frame) {
  const Dims begin = ClampedStart(params, frame.input<void>(kStart));
  std::ptrdiff_t offset = 0;
  for (int axis = 0; axis < begin.rank(); ++axis)
    offset = offset * params.shape[axis] + begin[axis];
  return offset;
}

template <class T>
struct UpdateSlice {
  using Params = UpdateParams;

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) { return {.data_inputs = 2}; }

  // The start may be anywhere along the axis.
  static Result<AxisMap> MapAxis(const NodeView& /*node*/, const AxisQuery& query) {
    return AxisMap{.kind = AxisMap::kKept, .axis = query.axis, .fixes_size = true};
  }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(3));
    const Shape& shape = context.input(kOriginal).shape;
    const Shape& window = context.input(kUpdate).shape;
    RONDO_TRY(ExpectSameEncoding(context, kUpdate, kOriginal));
    RONDO_TRY(ExpectTypeIn(context, kStart, kIndexTypes));
    RONDO_TRY(ExpectElements(context, kStart, shape.rank()));
    if (!std::equal(window.begin(), window.end(), shape.begin(), shape.end(),
                    [](int part, int whole) { return part <= whole; })) {
      return InvalidFile("an update of shape %s does not fit into %s", window.ToString().c_str(),
                         shape.ToString().c_str());
    }
    return context.SetOutput(0, context.input(kOriginal).type, shape);
  }

  static Work WorkOf(const NodeView& node) {
    return kElementWork * ElementsOf(node.input(kUpdate));  // A loop fills its sequence in place.
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    const Tensor& start = context.input(kStart);
    const Shape& shape = context.input(kOriginal).shape;
    const Shape& window = context.input(kUpdate).shape;
    params.shape = Dims::Of(shape);
    params.window = Dims::Of(window);
    params.index_type = start.type;
    params.element_size = static_cast<int>(SizeOf(context.input(kOriginal).type));
    // A loop that fills a sequence row by row would otherwise take time quadratic in its steps.
    const bool in_place = window.size() > 0 && context.OverwriteInput();
    if (!in_place && (start.is_constant() || window.size() == 0)) {
      CopyPlanner planner(context);
      if (window.size() == 0) {
        planner.Add(0, WholeOf(shape), kOriginal, WholeOf(shape));
      } else {
        const Shape begin = ClampedStart(params, start.data.data()).ToShape();
        planner.Add(0, WindowOf(shape, begin, window), kUpdate, WholeOf(window));
        for (const View& rest : WindowsAround(shape, begin, window))
          planner.Add(0, rest, kOriginal, rest);
      }
      params.plan = planner.Finish();
      return {};
    }
    params.nest = NestOf({window, StridesOf(shape)}, WholeOf(window));
    context.KeepInput(kStart);
    if (!in_place && context.needs_gradient(kOriginal)) {
      params.scratch = context.AddBuffer(BufferKind::kBackwardScratch, shape.size() * sizeof(T));
    }
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& params = frame.params<Params>();
    if (params.plan.copies.size > 0) return RunCopies(params.plan, frame);
    std::byte* y = frame.output<std::byte>(0);
    const auto* x = frame.input<std::byte>(kOriginal);
    if (x != y)
      std::memcpy(y, x, static_cast<std::size_t>(params.shape.size()) * params.element_size);
    CopyStrided(params.nest, 1, params.element_size, frame.input<std::byte>(kUpdate),
                y + WindowOffset(params, frame) * params.element_size);
  }

  static void Backward(Frame& frame) {
    const auto& params = frame.params<Params>();
    if (params.plan.copies.size > 0) return RunCopiesBackward<T>(params.plan, frame);
    const T* dy = frame.output_gradient<T>(0);
    const std::ptrdiff_t offset = WindowOffset(params, frame);
    if (T* update = frame.input_gradient<T>(kUpdate)) {
      AddStridedGradient(params.nest, 1, update, dy + offset);
    }
    T* dx = frame.input_gradient<T>(kOriginal);
    if (dx == nullptr) return;
    const std::size_t size = params.shape.size();
    const bool in_place = dx == dy;
    T* kept = in_place ? dx : frame.buffer<T>(params.scratch);
    if (!in_place) std::copy_n(dy, size, kept);
    Walk walk(params.nest, 1);
    do {
      for (std::ptrdiff_t i = 0; i < walk.size(); ++i) kept[offset + walk.at(0, i)] = 0;
    } while (walk.Next());
    if (in_place) return;
    for (std::size_t i = 0; i < size; ++i) dx[i] += kept[i];
  }
};

}  // namespace

RONDO_DEFINE_OP(UpdateSlice, UpdateSlice);

}  // namespace rondo
