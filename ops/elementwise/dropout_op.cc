// DROPOUT: each element of x is zeroed at the rate, or else divided by 1 - rate.

#include "ops/define_op.h"
#include "ops/elementwise/dropout.h"

namespace rondo {
namespace {

template <class T>
struct Dropout {
  enum : int { kX, kKey };

  struct Params {
    DropoutAttributes dropout;
    int size;
  };

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) { return {.tiny = Tiny::kPasses}; }

  static Status Infer(InferContext& context) {
    RONDO_TRY(context.ExpectInputs(2));
    RONDO_TRY(context.ExpectType(kX, DType::kFloat32));
    RONDO_TRY(context.ExpectType(kKey, DType::kInt32));
    RONDO_TRY(context.ExpectShape(kKey, {1}));
    const float rate = context.attributes<DropoutAttributes>().rate;
    if (!(rate >= 0 && rate < 1)) return InvalidFile("its rate must be at least 0 and below 1");
    return context.SetOutput(0, DType::kFloat32, context.input(kX).shape);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    params = {context.attributes<DropoutAttributes>(),
              static_cast<int>(context.input(kX).shape.size())};
    context.KeepInput(kKey);
    return {};
  }
#endif  // RONDO_COMPILER

  // Calls visit(element, its factor).
  template <class Visit>
  static void ForEachFactor(const Frame& frame, Visit visit) {
    const auto [dropout, size] = frame.params<Params>();
    const std::int32_t key = *frame.input<std::int32_t>(kKey);
    const float rate = key == kNoDropout ? 0 : dropout.rate;
    const T scale = 1 / (1 - T{rate});
    Random random(Random(static_cast<std::uint64_t>(key) << 32 | dropout.node).Next());
    for (int i = 0; i < size; ++i) visit(i, random.Uniform(0, 1) < rate ? T{0} : scale);
  }

  static void Forward(Frame& frame) {
    const T* const x = frame.input<T>(kX);
    T* const y = frame.output<T>(0);
    ForEachFactor(frame, [=](int i, T factor) { y[i] = factor * x[i]; });
  }

  static void Backward(Frame& frame) {
    const T* const dy = frame.output_gradient<T>(0);
    T* const dx = frame.input_gradient<T>(kX);
    ForEachFactor(frame, [=](int i, T factor) { dx[i] += factor * dy[i]; });
  }
};

}  // namespace

RONDO_DEFINE_OP(Dropout, Dropout);

}  // namespace rondo
