// Reductions over any set of axes, and the positions of extremes along one.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/vector.h"
#include "ops/common/element.h"
#include "ops/common/loop_nest.h"
#include "ops/common/validate.h"
#include "ops/define_op.h"

namespace rondo {
namespace {

// "All" is a product, and "any" a sum.
enum class Reducer : std::uint8_t { kSum, kMean, kProduct, kMax, kMin };

// Operand 0 of the nest is the output, and operand 1 the input.
struct Reduction {
  LoopNest nest;
  int outputs;  // Per call.
  int terms;    // Per output.
  Reducer reducer;
  DType type;
  int scratch;
};

// Calls visit(index in the output, index in the input).
template <class Visit>
void ForEachTerm(const Frame& frame, Visit visit) {
  const auto& reduction = frame.params<Reduction>();
  if (reduction.terms == 0) return;
  Walk walk(reduction.nest, frame.calls());
  const std::ptrdiff_t count = walk.size();
  do {
    for (std::ptrdiff_t i = 0; i < count; ++i) visit(walk.at(0, i), walk.at(1, i));
  } while (walk.Next());
}

std::ptrdiff_t OutputCount(const Frame& frame) {
  return std::ptrdiff_t{frame.params<Reduction>().outputs} * frame.calls();
}

// For integers and booleans.
void ReduceIntegers(Frame& frame) {
  const auto& reduction = frame.params<Reduction>();
  const Reducer reducer = reduction.reducer;
  const DType type = reduction.type;
  const bool multiplies = reducer == Reducer::kProduct;
  const std::int64_t identity = reducer == Reducer::kMax   ? LimitsOf(type).lowest
                                : reducer == Reducer::kMin ? LimitsOf(type).highest
                                : multiplies               ? 1
                                                           : 0;
  void* y = frame.output<void>(0);
  for (std::ptrdiff_t i = 0; i < OutputCount(frame); ++i) StoreInteger(y, type, i, identity);
  ForEachTerm(frame, [&](std::ptrdiff_t to, std::ptrdiff_t from) {
    const std::int64_t a = LoadInteger(y, type, to);
    const std::int64_t b = LoadInteger(frame.input<void>(0), type, from);
    StoreInteger(y, type, to,
                 reducer == Reducer::kMax   ? std::max(a, b)
                 : reducer == Reducer::kMin ? std::min(a, b)
                 : multiplies               ? WrappingMultiply(a, b)
                                            : WrappingAdd(a, b));
  });
  if (reducer != Reducer::kMean || reduction.terms == 0) return;
  for (std::ptrdiff_t i = 0; i < OutputCount(frame); ++i) {
    StoreInteger(y, type, i, LoadInteger(y, type, i) / reduction.terms);
  }
}

struct ReduceRule {
  using Params = Reduction;

#if RONDO_COMPILER
  static constexpr OpTraits Traits(OpCode op) {
    return {.family = Family::kReduction,
            .keeps_scale = op == OpCode::kReduceMax || op == OpCode::kReduceMin,
            .tiny = op == OpCode::kReduceProd ? Tiny::kMagnifies : Tiny::kPasses};
  }

  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    RONDO_ASSIGN(const unsigned axes, AxesOf(node, 1));
    const unsigned bit = 1U << query.axis;
    const int dropped =
        node.attributes<ReduceAttributes>().keep_dims ? 0 : std::popcount(axes & (bit - 1));
    return AxisMap::KeptIf((axes & bit) == 0, query.axis - dropped);
  }

  static Status Infer(InferContext& context) {
    const bool logical = context.op() == OpCode::kReduceAll || context.op() == OpCode::kReduceAny;
    RONDO_TRY(context.ExpectInputs(2));
    RONDO_TRY(ExpectTypeIn(context, 0, logical ? kBoolType : kNumberTypes));
    RONDO_ASSIGN(const unsigned axes, AxesOf(context, 1));
    const Shape& x = context.input(0).shape;
    Shape shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if ((axes >> axis & 1) == 0) {
        shape.push_back(x[axis]);
      } else if (context.attributes<ReduceAttributes>().keep_dims) {
        shape.push_back(1);
      }
    }
    return context.SetOutput(0, context.input(0).type, shape);
  }

  static Status Prepare(PrepareContext& context, Reduction& reduction) {
    RONDO_ASSIGN(const unsigned axes, AxesOf(context, 1));
    const Shape& x = context.input(0).shape;
    int outputs = 1;
    int terms = 1;
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      const bool reduced = (axes >> axis & 1) != 0;
      reduction.nest.Enclose(x[axis], {reduced ? 0 : outputs, outputs * terms});
      (reduced ? terms : outputs) *= x[axis];
    }
    if (TryTakeAllCalls(context)) reduction.nest.EncloseInCalls({outputs, outputs * terms});
    reduction.outputs = outputs;
    reduction.terms = terms;
    const OpCode op = context.op();
    reduction.reducer = op == OpCode::kMean                                     ? Reducer::kMean
                        : op == OpCode::kReduceMax                              ? Reducer::kMax
                        : op == OpCode::kReduceMin                              ? Reducer::kMin
                        : op == OpCode::kReduceProd || op == OpCode::kReduceAll ? Reducer::kProduct
                                                                                : Reducer::kSum;
    reduction.type = context.input(0).type;
    if (!IsReal(reduction.type)) context.UseForward<&ReduceIntegers>();
    return {};
  }

  // Room for `bytes` per output in the backward step, which also reads the input.
  static Status PrepareWithScratch(PrepareContext& context, Reduction& reduction,
                                   std::size_t bytes) {
    RONDO_TRY(Prepare(context, reduction));
    if (!context.has_backward()) return {};
    context.KeepInput(0);
    reduction.scratch =
        context.AddBuffer(BufferKind::kBackwardScratch,
                          SaturatingMultiply(reduction.outputs, bytes * context.max_calls()));
    return {};
  }
#endif  // RONDO_COMPILER
};

template <class T>
struct Logical : ReduceRule {
  static void Forward(Frame& frame) { ReduceIntegers(frame); }
};

// SUM and MEAN.
template <class T>
struct Total : ReduceRule {
  static T Divisor(const Reduction& reduction) {
    return static_cast<T>(reduction.reducer == Reducer::kMean ? reduction.terms : 1);
  }

  static void Forward(Frame& frame) {
    const auto& reduction = frame.params<Reduction>();
    const T* x = frame.input<T>(0);
    T* y = frame.output<T>(0);
    const std::ptrdiff_t outputs = OutputCount(frame);
    std::fill_n(y, outputs, T{0});
    if (reduction.terms == 1) {
      std::copy_n(x, outputs, y);
    } else if (reduction.terms > 1) {
      Walk walk(reduction.nest, frame.calls());
      const int count = static_cast<int>(walk.size());
      do {
        T* sums = y + walk.at(0);
        if (walk.stride(0) == 0) {
          *sums += kernels::Sum(x + walk.at(1), count);
        } else {
          kernels::Add(sums, x + walk.at(1), sums, count);
        }
      } while (walk.Next());
    }
    const T divisor = Divisor(reduction);
    for (std::ptrdiff_t i = 0; i < outputs; ++i) y[i] /= divisor;
  }

  static void Backward(Frame& frame) {
    const T* dy = frame.output_gradient<T>(0);
    T* dx = frame.input_gradient<T>(0);
    const T scale = 1 / Divisor(frame.params<Reduction>());
    ForEachTerm(frame, [&](std::ptrdiff_t to, std::ptrdiff_t from) { dx[from] += dy[to] * scale; });
  }
};

// NaN wins. Ties share the gradient equally.
template <class T>
struct Extremum : ReduceRule {
#if RONDO_COMPILER
  static Status Prepare(PrepareContext& context, Reduction& reduction) {
    context.KeepOutput(0);
    return PrepareWithScratch(context, reduction, sizeof(int));
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const T sign = frame.params<Reduction>().reducer == Reducer::kMax ? 1 : -1;
    const T* x = frame.input<T>(0);
    T* y = frame.output<T>(0);
    std::fill_n(y, OutputCount(frame), -sign * std::numeric_limits<T>::infinity());
    ForEachTerm(frame, [&](std::ptrdiff_t to, std::ptrdiff_t from) {
      if (sign * x[from] > sign * y[to] || std::isnan(x[from])) y[to] = x[from];
    });
  }

  static void Backward(Frame& frame) {
    const T* x = frame.input<T>(0);
    const T* y = frame.output<T>(0);
    const T* dy = frame.output_gradient<T>(0);
    T* dx = frame.input_gradient<T>(0);
    int* ties = frame.buffer<int>(frame.params<Reduction>().scratch);
    std::fill_n(ties, OutputCount(frame), 0);
    ForEachTerm(frame, [&](std::ptrdiff_t to, std::ptrdiff_t from) {
      if (x[from] == y[to]) ++ties[to];
    });
    ForEachTerm(frame, [&](std::ptrdiff_t to, std::ptrdiff_t from) {
      if (x[from] == y[to]) dx[from] += dy[to] / static_cast<T>(ties[to]);
    });
  }
};

template <class T>
struct ProductOf : ReduceRule {
  // Keeping the zeros apart lets the backward divide one factor out.
  struct Factors {
    T product = 1;
    int zeros = 0;
  };

#if RONDO_COMPILER
  static Status Prepare(PrepareContext& context, Reduction& reduction) {
    return PrepareWithScratch(context, reduction, sizeof(Factors));
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const T* x = frame.input<T>(0);
    T* y = frame.output<T>(0);
    std::fill_n(y, OutputCount(frame), T{1});
    ForEachTerm(frame, [&](std::ptrdiff_t to, std::ptrdiff_t from) { y[to] *= x[from]; });
  }

  static void Backward(Frame& frame) {
    const T* x = frame.input<T>(0);
    const T* dy = frame.output_gradient<T>(0);
    T* dx = frame.input_gradient<T>(0);
    auto* factors = frame.buffer<Factors>(frame.params<Reduction>().scratch);
    std::fill_n(factors, OutputCount(frame), Factors{});
    ForEachTerm(frame, [&](std::ptrdiff_t to, std::ptrdiff_t from) {
      if (x[from] == 0) {
        ++factors[to].zeros;
      } else {
        factors[to].product *= x[from];
      }
    });
    ForEachTerm(frame, [&](std::ptrdiff_t to, std::ptrdiff_t from) {
      const auto [product, zeros] = factors[to];
      if (zeros == 0) dx[from] += dy[to] * product / x[from];
      if (zeros == 1 && x[from] == 0) dx[from] += dy[to] * product;
    });
  }
};

// ARG_MAX and ARG_MIN, over x [outer, size, inner]. Codes have the order of what they stand for.
template <class T>
struct ArgExtreme {
  struct Params {
    int outer;
    int size;
    int inner;
    DType input_type;
    DType output_type;
    bool largest;
  };

#if RONDO_COMPILER
  static Result<AxisMap> MapAxis(const NodeView& node, const AxisQuery& query) {
    RONDO_ASSIGN(const int axis,
                 ResolveAxis(node.attributes<ArgAttributes>().axis, node.input(0).shape.rank()));
    return AxisMap::KeptIf(query.axis != axis, query.axis - (query.axis > axis ? 1 : 0));
  }

  static Status Infer(InferContext& context) {
    constexpr TypeSet kCodes =
        TypeBit(DType::kInt8) | TypeBit(DType::kUInt8) | TypeBit(DType::kInt16);
    const auto attributes = context.attributes<ArgAttributes>();
    RONDO_TRY(context.ExpectInputs(1));
    RONDO_TRY(ExpectTypeIn(context, 0, kNumberTypes | kBoolType | kCodes));
    RONDO_TRY(ExpectOutputTypeIn(attributes.type, kIndexTypes));
    const Shape& x = context.input(0).shape;
    RONDO_ASSIGN(const int axis, ResolveAxis(attributes.axis, x.rank()));
    if (x[axis] == 0) return InvalidFile("axis %d of %s is empty", axis, x.ToString().c_str());
    return context.SetOutput(0, attributes.type, WithoutAxis(x, axis));
  }

  static Status Prepare(PrepareContext& context, Params& params) {
    const Shape& x = context.input(0).shape;
    RONDO_ASSIGN(const int axis, ResolveAxis(context.attributes<ArgAttributes>().axis, x.rank()));
    params = {Product(x, 0, axis),
              x[axis],
              Product(x, axis + 1, x.rank()),
              context.input(0).type,
              context.output(0).type,
              context.op() == OpCode::kArgMax};
    context.TakeAllCalls();
    return {};
  }
#endif  // RONDO_COMPILER

  static void Forward(Frame& frame) {
    const auto& params = frame.params<Params>();
    const void* x = frame.input<void>(0);
    const auto exceeds = [&](std::ptrdiff_t a, std::ptrdiff_t b) {
      if (IsReal(params.input_type))
        return static_cast<const T*>(x)[a] > static_cast<const T*>(x)[b];
      return LoadInteger(x, params.input_type, a) > LoadInteger(x, params.input_type, b);
    };
    for (std::ptrdiff_t outer = 0; outer < std::ptrdiff_t{params.outer} * frame.calls(); ++outer) {
      for (int inner = 0; inner < params.inner; ++inner) {
        const auto at = [&](int i) { return (outer * params.size + i) * params.inner + inner; };
        int best = 0;
        for (int i = 1; i < params.size; ++i) {
          if (params.largest ? exceeds(at(i), at(best)) : exceeds(at(best), at(i))) best = i;
        }
        StoreInteger(frame.output<void>(0), params.output_type, outer * params.inner + inner, best);
      }
    }
  }
};

}  // namespace

RONDO_DEFINE_OP(ArgMax, ArgExtreme);
RONDO_DEFINE_OP(ArgMin, ArgExtreme);
RONDO_DEFINE_OP(Mean, Total);
RONDO_DEFINE_OP(ReduceAll, Logical);
RONDO_DEFINE_OP(ReduceAny, Logical);
RONDO_DEFINE_OP(ReduceMax, Extremum);
RONDO_DEFINE_OP(ReduceMin, Extremum);
RONDO_DEFINE_OP(ReduceProd, ProductOf);
RONDO_DEFINE_OP(Sum, Total);

}  // namespace rondo
