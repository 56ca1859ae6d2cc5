// The frame of an op on two broadcast inputs. A function F supplies:
//
//   kTypes              the input types that it takes
//   Real(a, b)          the result, a T or a bool, if kTypes has the real type
//   kCombination        in place of Real, the vector kernel that computes it
//   Integer(a, b)       the same for integers and booleans; nothing for a division by zero
//   Slopes(a, b)        the two partial derivatives, if the result is real
//   kSlopesRead         which inputs each derivative depends on

#ifndef RONDO_OPS_ELEMENTWISE_BINARY_H_
#define RONDO_OPS_ELEMENTWISE_BINARY_H_

#include <cstdint>
#include <optional>
#include <type_traits>

#include "kernels/broadcast.h"
#include "ops/common/element.h"
#include "ops/common/loop_nest.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"

namespace rondo {

using IntegerResult = std::optional<std::int64_t>;

template <class T>
struct BinarySlopes {
  T a;
  T b;
};

enum class SlopesRead : std::uint8_t {
  kNothing,
  kOtherInput,  // Each derivative is the other input, as in a product.
  kBothInputs,
};

struct BinaryParams {
  LoopNest nest;
  DType input_type;
  DType output_type;
};

#if RONDO_COMPILER
Status InferBinary(InferContext& context, TypeSet types, bool compares);
void PrepareBinary(PrepareContext& context, SlopesRead slopes_read, BinaryParams& params);
#endif  // RONDO_COMPILER

void CombineIntegers(IntegerResult (*function)(std::int64_t a, std::int64_t b), Frame& frame);
template <class T>
void CombineInputs(kernels::Combination how, Frame& frame);
// The backward of `slope` times one input, or with `times_other` of that times the other input.
template <class T>
void AddLinearGradient(Frame& frame, int input, T slope, bool times_other);

template <class T, class F>
struct Binary {
  using Params = BinaryParams;
  static constexpr bool kArithmetic = requires { F::kSlopesRead; };

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode /*op*/) {
    if constexpr (requires { F::kTraits; }) return F::kTraits;
    return {};
  }

  static Status Infer(InferContext& context) {
    return InferBinary(context, F::kTypes, !kArithmetic);
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    if constexpr (F::kTypes != kRealTypes) {
      if (!IsReal(context.input(0).type)) context.UseForward<&IntegerForward>();
    }
    if constexpr (kArithmetic) {
      PrepareBinary(context, F::kSlopesRead, params);
    } else {
      PrepareBinary(context, SlopesRead::kNothing, params);
    }
    return {};
  }
#endif  // RONDO_COMPILER

  static void IntegerForward(Frame& frame) { CombineIntegers(&F::Integer, frame); }

  static void Forward([[maybe_unused]] Frame& frame) {
    if constexpr (requires { F::kCombination; }) {
      CombineInputs<T>(F::kCombination, frame);
    } else if constexpr ((F::kTypes & kRealTypes) != 0) {
      const T* a = frame.input<T>(0);
      const T* b = frame.input<T>(1);
      auto* y = frame.output<decltype(F::Real(*a, *b))>(0);
      Walk walk(frame.params<Params>().nest, frame.calls());
      const std::ptrdiff_t count = walk.size();
      do {
        for (std::ptrdiff_t i = 0; i < count; ++i) {
          y[walk.at(0, i)] = F::Real(a[walk.at(1, i)], b[walk.at(2, i)]);
        }
      } while (walk.Next());
    }
  }
};

template <class T, class F>
struct Arithmetic : Binary<T, F> {
  static void Backward(Frame& frame) {
    if constexpr (F::kSlopesRead == SlopesRead::kBothInputs) {
      BackwardByElement(frame);
    } else {
      const BinarySlopes<T> slopes = F::Slopes(T{1}, T{1});
      AddLinearGradient(frame, 0, slopes.a, F::kSlopesRead == SlopesRead::kOtherInput);
      AddLinearGradient(frame, 1, slopes.b, F::kSlopesRead == SlopesRead::kOtherInput);
    }
  }

  static void BackwardByElement(Frame& frame) {
    const T* a = frame.input<T>(0);
    const T* b = frame.input<T>(1);
    const T* dy = frame.output_gradient<T>(0);
    T* da = frame.input_gradient<T>(0);
    T* db = frame.input_gradient<T>(1);
    Walk walk(frame.params<BinaryParams>().nest, frame.calls());
    const std::ptrdiff_t count = walk.size();
    do {
      for (std::ptrdiff_t i = 0; i < count; ++i) {
        const BinarySlopes<T> slopes = F::Slopes(a[walk.at(1, i)], b[walk.at(2, i)]);
        if (da != nullptr) da[walk.at(1, i)] += dy[walk.at(0, i)] * slopes.a;
        if (db != nullptr) db[walk.at(2, i)] += dy[walk.at(0, i)] * slopes.b;
      }
    } while (walk.Next());
  }
};

}  // namespace rondo

#endif  // RONDO_OPS_ELEMENTWISE_BINARY_H_
