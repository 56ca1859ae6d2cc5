#include "ops/elementwise/binary.h"

#include "kernels/vector.h"
#include "ops/common/element.h"

namespace rondo {

void CombineIntegers(IntegerResult (*function)(std::int64_t a, std::int64_t b), Frame& frame) {
  const auto& params = frame.params<BinaryParams>();
  const void* a = frame.input<void>(0);
  const void* b = frame.input<void>(1);
  void* y = frame.output<void>(0);
  Walk walk(params.nest, frame.calls());
  do {
    for (std::ptrdiff_t i = 0; i < walk.size(); ++i) {
      const IntegerResult result = function(LoadInteger(a, params.input_type, walk.at(1, i)),
                                            LoadInteger(b, params.input_type, walk.at(2, i)));
      if (!result) return frame.Fail(Fault::kDivisionByZero);
      StoreInteger(y, params.output_type, walk.at(0, i), *result);
    }
  } while (walk.Next());
}

template <class T>
void CombineInputs(kernels::Combination how, Frame& frame) {
  Walk walk(frame.params<BinaryParams>().nest, frame.calls(), 2);
  const auto plane = [&](int input) {
    return kernels::Matrix<T>{frame.input<T>(input) + walk.at(input + 1), walk.stride(input + 1, 1),
                              walk.stride(input + 1)};
  };
  do {
    kernels::Combine(how, static_cast<int>(walk.size(1)), static_cast<int>(walk.size()), plane(0),
                     plane(1), frame.output<T>(0) + walk.at(0));
  } while (walk.Next());
}

template <class T>
void AddLinearGradient(Frame& frame, int input, T slope, bool times_other) {
  T* gradient = frame.input_gradient<T>(input);
  if (gradient == nullptr) return;
  const int own = input + 1;  // Operands of the nest.
  const int other = 2 - input;
  Walk walk(frame.params<BinaryParams>().nest, frame.calls());
  const int count = static_cast<int>(walk.size());
  do {
    const T* dy = frame.output_gradient<T>(0) + walk.at(0);
    const T* factor = times_other ? frame.input<T>(other - 1) + walk.at(other) : &slope;
    const bool one_factor = !times_other || walk.stride(other) == 0;
    T* dx = gradient + walk.at(own);
    if (walk.stride(own) == 0) {
      *dx += one_factor ? *factor * kernels::Sum(dy, count) : kernels::Dot(dy, factor, count);
    } else if (one_factor) {
      kernels::AddScaled(dy, *factor, dx, count);
    } else {
      kernels::MultiplyAdd(dy, factor, dx, dx, count);
    }
  } while (walk.Next());
}

template void CombineInputs<float>(kernels::Combination, Frame&);
template void CombineInputs<double>(kernels::Combination, Frame&);
template void AddLinearGradient(Frame&, int, float, bool);
template void AddLinearGradient(Frame&, int, double, bool);

#if RONDO_COMPILER
Status InferBinary(InferContext& context, TypeSet types, bool compares) {
  RONDO_TRY(context.ExpectInputs(2));
  RONDO_TRY(ExpectTypeIn(context, 0, types));
  RONDO_TRY(context.ExpectType(1, context.input(0).type));
  RONDO_ASSIGN(const Shape shape, Broadcast(context.input(0).shape, context.input(1).shape));
  return context.SetOutput(0, compares ? DType::kBool : context.input(0).type, shape);
}

void PrepareBinary(PrepareContext& context, SlopesRead slopes_read, BinaryParams& params) {
  params.nest = BroadcastNest(context);
  params.input_type = context.input(0).type;
  params.output_type = context.output(0).type;
  for (int i = 0; i < 2; ++i) {
    if (slopes_read == SlopesRead::kBothInputs ||
        (slopes_read == SlopesRead::kOtherInput && context.needs_gradient(1 - i))) {
      context.KeepInput(i);
    }
  }
}
#endif  // RONDO_COMPILER

}  // namespace rondo
